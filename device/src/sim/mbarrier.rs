//! mbarriers, and the asynchronous copies that complete on them.

use std::collections::VecDeque;
use std::mem::take;

use super::fault::{Checked, fail, require};
use super::order::{Agent, Published, Time, View};
use super::scheduler::{execute, sleep};
use super::shared::{BASE, Mode};
use super::state::{Block, Cluster, Status};
use crate::Arch;

/// What an mbarrier's eight bytes hold, so that a store over them is noticed.
const SIGNATURE: [u8; 8] = *b"mbarrier";

/// The range of the arrival and transaction counts.
const COUNT_LIMIT: i64 = 1 << 20;

#[derive(Default)]
pub(super) struct Mbarrier {
    offset: usize,
    /// The agent of the copies that complete here.
    engine: Agent,
    expected: u32,
    pending: u32,
    pending_bytes: i64,
    phase: u32,
    published: Published,
    /// What had been published when the last phase completed.
    completed: View,
    waiting: Vec<usize>,
}

/// Names an mbarrier within its cluster.
#[derive(Clone, Copy)]
pub(super) struct Handle {
    pub rank: usize,
    index: usize,
}

/// What a copy does to its mbarrier when it completes.
#[derive(Clone, Copy)]
pub(super) enum Signal {
    Bytes(u32),
    Arrival,
}

pub(super) struct Completion {
    barrier: Handle,
    signal: Signal,
    issued: Time,
    issuer: usize,
}

/// The copies in flight, oldest first.
pub(super) type Completions = VecDeque<Completion>;

impl Cluster<'_> {
    pub(super) fn find_mbarrier(&mut self, address: u32) -> Checked<Handle> {
        let (span, thread) = (self.span(address, 8, 8)?, self.current);
        let intact = *self.access(span, Mode::Read, thread, thread as Agent)? == SIGNATURE;
        let known = self.blocks[span.rank].mbarriers.iter().position(|b| b.offset == span.offset);
        match known {
            Some(index) if intact => Ok(Handle { rank: span.rank, index }),
            _ => fail!(Uninitialized, "shared offset {} holds data, not an mbarrier", span.offset),
        }
    }

    fn mbarrier(&mut self, handle: Handle) -> &mut Mbarrier {
        &mut self.blocks[handle.rank].mbarriers[handle.index]
    }

    /// The agent with which to stamp the writes of a copy that completes on `barrier`.
    pub(super) fn copy_engine(&mut self, barrier: Handle) -> Agent {
        self.mbarrier(barrier).engine
    }

    /// Queues the completion of the copy whose writes have just been stamped.
    pub(super) fn complete_later(&mut self, barrier: Handle, signal: Signal) {
        let (issued, issuer) = (self.tick(), self.current);
        self.completions.push_back(Completion { barrier, signal, issued, issuer });
    }

    /// Returns whether there was a copy in flight.
    pub(super) fn complete_oldest_copy(&mut self) -> Checked<bool> {
        let Some(Completion { barrier, signal, issued, issuer }) = self.completions.pop_front()
        else {
            return Ok(false);
        };
        self.current = issuer;
        let state = self.mbarrier(barrier);
        state.published.add(state.engine, issued);
        match signal {
            Signal::Bytes(bytes) => self.update(barrier, 0, -i64::from(bytes))?,
            Signal::Arrival => self.update(barrier, 1, 0)?,
        }
        Ok(true)
    }

    pub(super) fn require_no_incoming_copy(&self) -> Checked {
        let incoming = |copy: &Completion| {
            copy.barrier.rank == self.rank() && matches!(copy.signal, Signal::Bytes(_))
        };
        require!(
            !self.completions.iter().any(incoming),
            Race,
            "the block exits while a bulk copy into its shared memory is in flight"
        );
        Ok(())
    }

    /// Counts arrivals and bytes, and completes the phase if nothing is left to wait for.
    fn update(&mut self, handle: Handle, arrivals: u32, bytes: i64) -> Checked {
        let barrier = self.mbarrier(handle);
        require!(
            arrivals <= barrier.pending,
            IllegalInstruction,
            "the mbarrier at offset {} has had all {} arrivals of its phase already",
            barrier.offset,
            barrier.expected
        );
        barrier.pending -= arrivals;
        barrier.pending_bytes += bytes;
        let bytes = barrier.pending_bytes;
        require!(
            bytes.abs() < COUNT_LIMIT,
            IllegalInstruction,
            "an mbarrier expects {bytes} bytes"
        );
        if barrier.pending == 0 && bytes == 0 {
            barrier.phase += 1;
            barrier.pending = barrier.expected;
            barrier.completed = barrier.published.view();
            take(&mut barrier.waiting).into_iter().for_each(|thread| self.wake(thread));
        }
        Ok(())
    }
}

impl Block {
    pub(super) fn describe_mbarrier(&self, address: u32) -> String {
        let offset = (address - BASE) as usize;
        let barrier = self.mbarriers.iter().find(|barrier| barrier.offset == offset);
        let state = barrier.map(|Mbarrier { phase, pending, pending_bytes, .. }| {
            format!(" (phase {phase} lacks {pending} arrivals and {pending_bytes} bytes)")
        });
        format!("the mbarrier at offset {offset}{}", state.unwrap_or_default())
    }
}

/// `mbarrier.init`.
#[track_caller]
pub(crate) fn init(address: u32, arrivals: u32) {
    execute(|cluster| {
        cluster.require_tier(Arch::Sm90a, "an mbarrier")?;
        let in_range = (1..COUNT_LIMIT).contains(&arrivals.into());
        require!(in_range, IllegalInstruction, "an mbarrier for {arrivals} arrivals");
        let (span, thread) = (cluster.span(address, 8, 8)?, cluster.current);
        cluster.access(span, Mode::Write, thread, thread as Agent)?.copy_from_slice(&SIGNATURE);
        let fresh = Mbarrier {
            offset: span.offset,
            engine: cluster.new_engine("an asynchronous copy"),
            expected: arrivals,
            pending: arrivals,
            ..Mbarrier::default()
        };
        let barriers = &mut cluster.blocks[span.rank].mbarriers;
        match barriers.iter_mut().find(|barrier| barrier.offset == span.offset) {
            Some(old) => *old = fresh,
            None => barriers.push(fresh),
        }
        Ok(())
    });
}

/// `mbarrier.arrive`, after `expect_tx` of `bytes`. The mbarrier may be in another block.
#[track_caller]
pub(crate) fn arrive(address: u32, bytes: u32) {
    execute(|cluster| {
        let handle = cluster.find_mbarrier(address)?;
        let mut published = take(&mut cluster.mbarrier(handle).published);
        cluster.release(cluster.current, &mut published);
        cluster.mbarrier(handle).published = published;
        cluster.update(handle, 1, bytes.into())
    });
}

/// `mbarrier.try_wait.parity` in a loop: waits while the current phase has this parity.
#[track_caller]
pub(crate) fn wait(address: u32, parity: u32) {
    let try_pass = |cluster: &mut Cluster<'_>| {
        let (handle, thread) = (cluster.find_mbarrier(address)?, cluster.current);
        require!(parity < 2, IllegalInstruction, "a parity of {parity}");
        require!(handle.rank == cluster.rank(), IllegalInstruction, "a wait on a remote mbarrier");
        let barrier = cluster.mbarrier(handle);
        if barrier.phase % 2 == parity {
            barrier.waiting.push(thread);
            let address = barrier.offset as u32 + BASE;
            cluster.thread().status = Status::Mbarrier { address, parity };
            return Ok(false);
        }
        let completed = barrier.completed.clone();
        cluster.acquire(thread, &completed);
        Ok(true)
    };
    while !execute(try_pass) {
        sleep();
    }
}
