//! `cp.async`. A copy's destination may not be touched from its issue until something waits for it.

use std::collections::VecDeque;

use super::fault::{Site, require};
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
    /// Each with the number of its group, oldest first.
    in_flight: VecDeque<(u32, Span, Site)>,
    committed_groups: u32,
}

impl Cluster<'_> {
    /// Turns the running thread's copies of the groups before `end` into writes by `agent`.
    fn land_copies(&mut self, end: u32, agent: Agent) {
        let in_flight = &mut self.threads[self.current].copies.in_flight;
        while let Some((_, span, site)) = in_flight.pop_front_if(|(group, ..)| *group < end) {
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
            cluster.check_global(source, valid, bytes, false)?;
            // SAFETY: the source was checked, and `valid` is at most 16.
            unsafe { (source as *const u8).copy_to(data.as_mut_ptr(), valid) };
        }
        let target = cluster.access(span, Mode::Write, cluster.current, IN_FLIGHT)?;
        target.copy_from_slice(&data[..bytes]);
        let thread = cluster.thread();
        thread.copies.in_flight.push_back((thread.copies.committed_groups, span, thread.site));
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
