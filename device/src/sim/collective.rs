//! Instructions that all threads of a warp or a warpgroup execute together.
//!
//! Each thread leaves its operands in its mailbox and sleeps. The last to arrive executes the
//! instruction for all of them and leaves each one's result in its mailbox.

use std::ops::Range;

use super::fault::{Checked, Site, require};
use super::scheduler::{execute, sleep, with_cluster};
use super::state::{Cluster, Status, WARP, WARPGROUP};

/// One thread's operands, then its results. The largest is that of `mma`: A, B and C.
pub(super) type Mailbox = [u32; 10];

/// The threads of one group that have arrived so far.
#[derive(Default)]
pub(super) struct Rendezvous {
    arrived: usize,
    first: Option<(&'static str, Site)>,
}

/// Who executes an instruction together.
#[derive(Clone, Copy)]
pub(super) enum Group {
    Warp,
    Warpgroup,
}

impl Cluster<'_> {
    /// The running thread's group, and where it meets.
    #[inline]
    fn members(&mut self, group: Group) -> Checked<(Range<usize>, &mut Rendezvous)> {
        let (current, index) = (self.current, self.thread().index as usize);
        match group {
            Group::Warp => {
                let first = current - index % WARP;
                let rest_of_block =
                    self.launch.kernel.bounds.threads as usize - (index - index % WARP);
                Ok((first..first + rest_of_block.min(WARP), &mut self.warps[current / WARP]))
            }
            Group::Warpgroup => {
                let first = current - index % WARPGROUP;
                Ok((first..first + WARPGROUP, &mut self.warpgroup()?.rendezvous))
            }
        }
    }

    pub(super) fn wake_all(&mut self, threads: Range<usize>) {
        threads.for_each(|thread| self.wake(thread));
    }
}

/// Sleeps until woken. The last thread to arrive runs `instruction`, which wakes the group.
#[inline]
#[track_caller]
pub(super) fn meet(
    group: Group,
    name: &'static str,
    operands: &[u32],
    instruction: impl FnOnce(&mut Cluster<'_>, Range<usize>) -> Checked,
) {
    execute(|cluster| {
        let thread = cluster.thread();
        thread.mailbox[..operands.len()].copy_from_slice(operands);
        thread.status = Status::Collective(name);
        let site = thread.site;
        let (members, rendezvous) = cluster.members(group)?;
        let (other, other_site) = *rendezvous.first.get_or_insert((name, site));
        require!(
            (std::ptr::eq(site, other_site) || site == other_site)
                && (std::ptr::eq(name, other) || name == other),
            Divergence,
            "this {name} meets a {other} at {other_site} in another thread of its group"
        );
        rendezvous.arrived += 1;
        if rendezvous.arrived < members.len() {
            return Ok(());
        }
        *rendezvous = Rendezvous::default();
        instruction(cluster, members)
    });
    sleep();
}

/// Runs `instruction` once for the group and returns the thread's mailbox.
#[inline]
#[track_caller]
pub(super) fn exchange(
    group: Group,
    name: &'static str,
    operands: &[u32],
    instruction: impl FnOnce(&mut Cluster<'_>, Range<usize>) -> Checked,
) -> Mailbox {
    meet(group, name, operands, |cluster, members| {
        instruction(cluster, members.clone())?;
        cluster.wake_all(members);
        Ok(())
    });
    with_cluster(|cluster| cluster.thread().mailbox)
}

/// Checks that the first `words` of the members' operands are the same.
pub(super) fn require_uniform(
    cluster: &Cluster<'_>,
    members: Range<usize>,
    words: usize,
) -> Checked {
    let threads = &cluster.threads[members];
    let expected = &threads[0].mailbox[..words];
    for thread in threads {
        require!(
            thread.mailbox[..words].iter().eq(expected),
            Divergence,
            "threads {} and {} give different operands where all must give the same",
            threads[0].index,
            thread.index
        );
    }
    Ok(())
}
