//! Shared memory: its addresses, and the checks on every access to it.

use bytemuck::Pod;

use super::fault::{Checked, FaultKind, Violation, fail, require, violation};
use super::order::Agent;
use super::scheduler::execute;
use super::shadow::{Access, Hazard, Shadow, Stamp};
use super::state::Cluster;
use crate::Arch;

/// Where dynamic shared memory starts, as on Hopper. Addresses below it are out of bounds.
pub(crate) const BASE: u32 = 1024;

/// Above this bit, an address holds 0 for the thread's own block, or else a block's rank plus one.
const RANK_SHIFT: u32 = 24;

#[derive(Default)]
pub(super) struct SharedMemory {
    data: Vec<u8>,
    pub shadow: Shadow,
}

impl SharedMemory {
    pub fn reset(&mut self, bytes: u32) {
        self.data.resize(bytes as usize, 0);
        self.shadow.reset(bytes as usize);
    }

    pub fn bytes(&mut self, offset: usize, count: usize) -> &mut [u8] {
        &mut self.data[offset..][..count]
    }
}

/// A checked range of some block's shared memory.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub rank: usize,
    pub offset: usize,
    pub bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Read,
    /// By TMA or wgmma.
    AsyncRead,
    Write,
}

impl Cluster<'_> {
    /// Resolves an address of the running thread, checking bounds and alignment.
    #[inline]
    pub(super) fn span(&self, address: u32, bytes: usize, alignment: usize) -> Checked<Span> {
        let rank = match address >> RANK_SHIFT {
            0 => self.rank(),
            tag => tag as usize - 1,
        };
        let offset = (address % (1 << RANK_SHIFT)).wrapping_sub(BASE) as usize;
        let size = self.launch.shared_bytes as usize;
        let Some(block) = self.blocks.get(rank) else {
            fail!(OutOfBounds, "{address:#x} is not in the cluster's shared memory");
        };
        require!(
            offset + bytes <= size,
            OutOfBounds,
            "{bytes} bytes at offset {} of {size} bytes of shared memory",
            offset as i32
        );
        require!(
            offset & (alignment - 1) == 0,
            Misaligned,
            "shared offset {offset} is not a multiple of {alignment}"
        );
        require!(
            block.live_threads > 0,
            OutOfBounds,
            "block {:?} has exited, and its shared memory is gone",
            block.position
        );
        require!(
            rank == self.rank() || self.barrier.has_completed(),
            Race,
            "block {:?} may not have started: no cluster barrier has completed",
            block.position
        );
        Ok(Span { rank, offset, bytes })
    }

    /// Records that `agent` accesses `span` on behalf of `thread`, and lends out the bytes.
    #[inline]
    pub(super) fn access(
        &mut self,
        span: Span,
        mode: Mode,
        thread: usize,
        agent: Agent,
    ) -> Checked<&mut [u8]> {
        let Span { rank, offset, bytes } = span;
        let engines = self.first_engine();
        let access = Access {
            stamp: Stamp { agent, time: self.now, site: Some(self.threads[thread].site) },
            view: &self.threads[thread].view,
            own: [thread as Agent, self.warp_agent(thread)],
            threads: self.threads.len() as Agent,
        };
        let shadow = &mut self.blocks[rank].shared.shadow;
        let verdict = match mode {
            Mode::Read => shadow.read(offset, bytes, &access),
            Mode::AsyncRead => shadow.read_async(offset, bytes, &access, (&self.fenced, engines)),
            Mode::Write => shadow.write(offset, bytes, &access),
        };
        match verdict {
            Ok(()) => Ok(self.blocks[rank].shared.bytes(offset, bytes)),
            Err(hazard) => Err(self.explain(hazard, span, mode)),
        }
    }

    #[cold]
    fn explain(&self, hazard: Hazard, span: Span, mode: Mode) -> Box<Violation> {
        let verb = if mode == Mode::Write { "write" } else { "read" };
        let this = format!("the {verb} of {} bytes at shared offset {}", span.bytes, span.offset);
        let (relation, other) = match hazard {
            Hazard::Unwritten => {
                return violation(FaultKind::Uninitialized, format_args!("{this}"));
            }
            Hazard::AfterWrite(other) => ("is not ordered after the write", other),
            Hazard::AfterRead(other) => ("is not ordered after the read", other),
            Hazard::Unfenced(other) => ("needs a proxy fence after the write", other),
        };
        let site = other.site.map(|site| format!(" at {site}")).unwrap_or_default();
        let agent = self.describe(other.agent);
        violation(FaultKind::Race, format_args!("{this} {relation} by {agent}{site}"))
    }
}

/// Checks one thread's access, and returns where its bytes are until the next primitive.
#[inline(never)]
#[track_caller]
fn locate(address: u32, bytes: usize, mode: Mode) -> *mut u8 {
    execute(|cluster| {
        let (span, thread) = (cluster.span(address, bytes, bytes.min(16))?, cluster.current);
        Ok(cluster.access(span, mode, thread, thread as Agent)?.as_mut_ptr())
    })
}

/// `ld.shared`.
#[inline]
#[track_caller]
pub(crate) fn load<T: Pod>(address: u32) -> T {
    // SAFETY: `locate` returns that many initialised bytes.
    unsafe { locate(address, size_of::<T>(), Mode::Read).cast::<T>().read_unaligned() }
}

/// `st.shared`.
#[inline]
#[track_caller]
pub(crate) fn store<T: Pod>(address: u32, value: T) {
    // SAFETY: `locate` returns that many writable bytes.
    unsafe { locate(address, size_of::<T>(), Mode::Write).cast::<T>().write_unaligned(value) }
}

/// The same offset in the shared memory of block `rank`.
pub(super) fn in_block(address: u32, rank: u32) -> u32 {
    (address % (1 << RANK_SHIFT)) | ((rank + 1) << RANK_SHIFT)
}

/// `mapa`.
#[track_caller]
pub(crate) fn remote(rank: u32, address: u32) -> u32 {
    execute(|cluster| {
        cluster.require_tier(Arch::Sm90a, "mapa")?;
        let size = cluster.launch.cluster;
        require!(rank < size, OutOfBounds, "rank {rank} in a cluster of {size}");
        Ok(in_block(address, rank))
    })
}

/// `fence.proxy.async`: TMA and wgmma may now read every store that is ordered before this.
#[track_caller]
pub(crate) fn fence_proxy() {
    execute(|cluster| {
        cluster.require_tier(Arch::Sm90a, "fence.proxy.async")?;
        let mut fenced = std::mem::take(&mut cluster.fenced);
        cluster.release(cluster.current, &mut fenced);
        cluster.fenced = fenced;
        Ok(())
    });
}
