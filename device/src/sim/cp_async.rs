//! `cp.async`. A copy's destination may not be touched from its issue until something waits for it.

use std::collections::VecDeque;
use std::ops::Range;

use super::fault::{Site, require};
use super::history::Use;
use super::mbarrier::Signal;
use super::order::Agent;
use super::scheduler::execute;
use super::shadow::Stamp;
use super::shared::{Mode, Span};
use super::state::{Cluster, IN_FLIGHT};
use crate::Arch;

/// One thread's copies in flight.
#[derive(Default)]
pub(super) struct Copies {
    /// Oldest first.
    in_flight: VecDeque<InFlight>,
    committed_groups: u32,
}

struct InFlight {
    group: u32,
    source: Range<u64>,
    span: Span,
    site: Site,
}

impl Cluster<'_> {
    /// Turns the running thread's copies of the groups before `end` into accesses by `agent`.
    fn land_copies(&mut self, end: u32, agent: Agent) {
        while let Some(InFlight { source, span, site, .. }) =
            self.thread().copies.in_flight.pop_front_if(|copy| copy.group < end)
        {
            self.land_global(&source, agent);
            let stamp = Stamp { agent, time: self.now, site: Some(site) };
            self.blocks[span.rank].shared.shadow.land(span.offset, span.bytes, stamp);
        }
    }
}

/// Copies `valid` bytes and fills the rest of `bytes` with zeros.
#[track_caller]
pub(crate) fn copy(destination: u32, source: u64, bytes: u32, valid: u32) {
    let (bytes, valid) = (bytes as usize, valid as usize);
    execute(|cluster| {
        cluster.require_tier(Arch::Sm80, "cp.async")?;
        require!(valid <= bytes, IllegalInstruction, "cp.async reads {valid} of {bytes} bytes");
        let span = cluster.span(destination, bytes, bytes)?;
        let mut data = [0; 16];
        if valid > 0 {
            cluster.read_global(source, valid, bytes, Use::AsyncCopy, IN_FLIGHT)?;
            // SAFETY: the source was checked, and `valid` is at most 16.
            unsafe { (source as *const u8).copy_to(data.as_mut_ptr(), valid) };
        }
        let target = cluster.access(span, Mode::Write, cluster.current, IN_FLIGHT)?;
        target.copy_from_slice(&data[..bytes]);
        let thread = cluster.thread();
        let (group, site) = (thread.copies.committed_groups, thread.site);
        let source = source..source + valid as u64;
        thread.copies.in_flight.push_back(InFlight { group, source, span, site });
        Ok(())
    });
}

/// `cp.async.commit_group`.
#[track_caller]
pub(crate) fn commit() {
    execute(|cluster| {
        cluster.thread().copies.committed_groups += 1;
        cluster.require_tier(Arch::Sm80, "cp.async")
    });
}

/// `cp.async.wait_group`: all but the `pending` latest groups complete.
#[track_caller]
pub(crate) fn wait(pending: u32) {
    execute(|cluster| {
        let end = cluster.thread().copies.committed_groups.saturating_sub(pending);
        cluster.land_copies(end, cluster.current as Agent);
        Ok(())
    });
}

/// `cp.async.mbarrier.arrive.noinc`: an arrival once the thread's copies so far have completed.
#[track_caller]
pub(crate) fn arrive_on_completion(barrier: u32) {
    execute(|cluster| {
        let barrier = cluster.find_mbarrier(barrier)?;
        let engine = cluster.copy_engine(barrier);
        cluster.land_copies(u32::MAX, engine);
        cluster.complete_later(barrier, Signal::Arrival);
        Ok(())
    });
}
