//! The sixteen barriers of a block, and the one of a cluster.

use std::mem::take;
use std::ops::Range;

use super::collective::{Group, meet, require_uniform};
use super::fault::{Checked, fail, require};
use super::order::{Published, View};
use super::scheduler::{execute, sleep};
use super::state::{Cluster, Status, WARP};
use crate::Arch;

#[derive(Default)]
pub(super) struct NamedBarrier {
    expected: u32,
    arrived: u32,
    published: Published,
    waiting: Vec<Range<usize>>,
}

/// `bar.sync`, for `threads` threads or else the whole block.
#[track_caller]
pub(crate) fn sync(id: u32, threads: Option<u32>) {
    meet(Group::Warp, "barrier", &[id, threads.unwrap_or(0)], |cluster, lanes| {
        cluster.arrive_at_barrier(lanes, id, threads, true)
    });
}

/// `bar.arrive`.
#[track_caller]
pub(crate) fn arrive(id: u32, threads: u32) {
    meet(Group::Warp, "barrier arrival", &[id, threads], |cluster, lanes| {
        cluster.wake_all(lanes.clone());
        cluster.arrive_at_barrier(lanes, id, Some(threads), false)
    });
}

impl Cluster<'_> {
    /// The hardware counts whole warps.
    fn arrive_at_barrier(
        &mut self,
        lanes: Range<usize>,
        id: u32,
        threads: Option<u32>,
        wait: bool,
    ) -> Checked {
        require_uniform(self, lanes.clone(), 2)?;
        let block = self.launch.kernel.bounds.threads.next_multiple_of(WARP as u32);
        let expected = threads.unwrap_or(block);
        require!(id < 16, IllegalInstruction, "barrier {id}: a block has 16");
        require!(
            expected.is_multiple_of(WARP as u32) && (1..=block).contains(&expected),
            IllegalInstruction,
            "a barrier for {expected} threads, which is not whole warps of a block of {block}"
        );
        let mut barrier = take(&mut self.block().barriers[id as usize]);
        require!(
            barrier.arrived == 0 || barrier.expected == expected,
            IllegalInstruction,
            "barrier {id} is for {expected} threads here and for {} in another warp",
            barrier.expected
        );
        barrier.expected = expected;
        barrier.arrived += WARP as u32;
        lanes.clone().for_each(|lane| self.release(lane, &mut barrier.published));
        if wait {
            self.threads[lanes.clone()].iter_mut().for_each(|t| t.status = Status::Barrier(id));
            barrier.waiting.push(lanes);
        }
        if barrier.arrived < expected {
            self.block().barriers[id as usize] = barrier;
            return Ok(());
        }
        let view = barrier.published.view();
        for thread in barrier.waiting.into_iter().flatten() {
            self.threads[thread].view = view.clone();
            self.wake(thread);
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct ClusterBarrier {
    phase: u32,
    arrived: u32,
    published: Published,
    /// What the last complete phase published.
    completed: View,
}

impl ClusterBarrier {
    pub fn has_completed(&self) -> bool {
        self.phase > 0
    }
}

impl Cluster<'_> {
    fn release_to_cluster(&mut self) -> Checked {
        let mut published = take(&mut self.barrier.published);
        self.release(self.current, &mut published);
        self.barrier.published = published;
        self.require_tier(Arch::Sm90a, "a cluster barrier")
    }
}

/// `fence.mbarrier_init`: what this thread has written passes even a relaxed cluster barrier.
#[track_caller]
pub(crate) fn publish_to_cluster() {
    execute(|cluster| cluster.release_to_cluster());
}

/// `barrier.cluster.arrive`, relaxed unless `release`.
#[track_caller]
pub(crate) fn cluster_arrive(release: bool) {
    execute(|cluster| {
        cluster.require_tier(Arch::Sm90a, "a cluster barrier")?;
        if release {
            cluster.release_to_cluster()?;
        }
        let mut barrier = take(&mut cluster.barrier);
        let earlier = cluster.thread().cluster_phase.replace(barrier.phase);
        require!(
            earlier.is_none(),
            IllegalInstruction,
            "two cluster arrivals with no wait between"
        );
        barrier.arrived += 1;
        if barrier.arrived == cluster.launch.cluster * cluster.launch.kernel.bounds.threads {
            barrier.phase += 1;
            barrier.arrived = 0;
            barrier.completed = barrier.published.view();
            for thread in 0..cluster.threads.len() {
                if cluster.threads[thread].status == Status::ClusterBarrier {
                    cluster.wake(thread);
                }
            }
        }
        cluster.barrier = barrier;
        Ok(())
    });
}

/// `barrier.cluster.wait`.
#[track_caller]
pub(crate) fn cluster_wait() {
    let try_pass = |cluster: &mut Cluster<'_>| {
        let Some(phase) = cluster.thread().cluster_phase else {
            fail!(IllegalInstruction, "a cluster wait with no arrival before it");
        };
        if phase == cluster.barrier.phase {
            cluster.thread().status = Status::ClusterBarrier;
            return Ok(false);
        }
        cluster.thread().cluster_phase = None;
        cluster.acquire(cluster.current, &cluster.barrier.completed.clone());
        Ok(true)
    };
    while !execute(try_pass) {
        sleep();
    }
}
