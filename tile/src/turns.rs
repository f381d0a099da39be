//! Two warpgroups that use the tensor cores in turn.

use warpsmith_device::{thread, wgmma};

/// Lets two warpgroups start their products alternately, so that each does its other work while the
/// other's products run. Both take the same number of turns. It uses barriers 1 and 2.
pub struct Turns {
    group: u32,
}

impl Turns {
    const THREADS: u32 = 2 * wgmma::THREADS;

    /// Joins as warpgroup 0, which goes first, or 1.
    #[inline(always)]
    #[track_caller]
    pub fn join(group: u32) -> Self {
        let turns = Turns { group };
        if group == 1 {
            turns.pass();
        }
        turns
    }

    /// Waits for this warpgroup's turn, lets `start` start products, and passes the turn on.
    #[inline(always)]
    #[track_caller]
    pub fn take(&self, start: impl FnOnce()) {
        thread::barrier_sync(1 + self.group, Self::THREADS);
        start();
        self.pass();
    }

    /// Ends the turns, leaving no barrier half full.
    #[inline(always)]
    #[track_caller]
    pub fn leave(self) {
        if self.group == 0 {
            thread::barrier_sync(1, Self::THREADS);
        }
    }

    #[inline(always)]
    #[track_caller]
    fn pass(&self) {
        thread::barrier_arrive(2 - self.group, Self::THREADS);
    }
}
