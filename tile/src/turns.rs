//! Warpgroups that use the tensor cores in turn.

use warpsmith_device::{thread, wgmma};

/// Lets warpgroups start their products one after the other, so that each does its other work while
/// another's products run. All take the same number of turns. Warpgroup `g` waits at barrier `1 + g`.
pub struct Turns {
    group: u32,
    next: u32,
}

impl Turns {
    /// At a barrier, the warpgroup that passes the turn meets the one that takes it.
    const THREADS: u32 = 2 * wgmma::THREADS;

    /// Joins as warpgroup 0, which goes first, or 1.
    #[inline(always)]
    #[track_caller]
    pub fn join(group: u32) -> Self {
        Self::join_among(group, 2)
    }

    /// Joins as one of two or more `groups`, of which warpgroup 0 goes first.
    #[inline(always)]
    #[track_caller]
    pub fn join_among(group: u32, groups: u32) -> Self {
        let turns =
            Turns { group, next: if groups == 2 { 1 - group } else { (group + 1) % groups } };
        if group == groups - 1 {
            turns.pass();
        }
        turns
    }

    /// Waits for this warpgroup's turn, lets `start` start products, and passes the turn on.
    #[inline(always)]
    #[track_caller]
    pub fn take(&self, start: impl FnOnce()) {
        self.wait();
        start();
        self.pass();
    }

    /// The start of [`take`](Self::take), for a turn that ends in the middle of a loop.
    #[inline(always)]
    #[track_caller]
    pub fn wait(&self) {
        thread::barrier_sync(1 + self.group, Self::THREADS);
    }

    /// Ends the turns, leaving no barrier half full.
    #[inline(always)]
    #[track_caller]
    pub fn leave(self) {
        if self.group == 0 {
            thread::barrier_sync(1, Self::THREADS);
        }
    }

    /// The end of [`take`](Self::take).
    #[inline(always)]
    #[track_caller]
    pub fn pass(&self) {
        thread::barrier_arrive(1 + self.next, Self::THREADS);
    }
}
