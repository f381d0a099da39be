//! The threads that write a tile out together.

use warpsmith_device::{thread, warp};

/// Whole warps that pass their sums to each other through shared memory. Their tiles are stacked.
#[derive(Clone, Copy)]
pub struct Writers {
    /// This thread's index among them.
    pub member: u32,
    /// The number of threads.
    pub threads: u32,
}

impl Writers {
    /// This thread's warp, on its own.
    #[inline(always)]
    pub fn warp() -> Self {
        Writers { member: warp::lane(), threads: warp::SIZE }
    }

    /// This thread's warp among them.
    #[inline(always)]
    pub fn own_warp(&self) -> u32 {
        self.member / warp::SIZE
    }

    /// Waits for all of them. A block has at most one set of several warps.
    #[inline(always)]
    pub fn sync(&self) {
        if self.threads == warp::SIZE {
            warp::sync()
        } else {
            thread::barrier_sync(1, self.threads)
        }
    }
}
