//! Spreads a block's early loads over the time that the previous kernel has left.
//!
//! Asked for at once, megabytes of weights queue in front of that kernel's last loads and stores, and delay it by as
//! long as they take. At a little under the rate of memory they build no queue.

use warpsmith_device::{Mbarrier, Shared, thread};

/// Its barrier's first phase ends with the previous kernel.
pub(super) struct Trickle(Mbarrier);

impl Trickle {
    pub const BYTES: u32 = 8;

    /// The whole block calls it. A warp returns after its own number of `cycles`, which is 0 for the first, or when
    /// that one [ends](Self::end) it.
    #[inline(always)]
    pub fn join(memory: Shared<u8>, cycles: u32) -> Self {
        let ended = Mbarrier::at(memory.cast());
        if thread::thread_idx() == 0 {
            ended.init(1);
        }
        thread::sync_threads();
        ended.wait_at_most(0, cycles);
        Trickle(ended)
    }

    /// Follows the wait for the previous kernel.
    #[inline(always)]
    pub fn end(self) {
        if thread::thread_idx() == 0 {
            self.0.arrive();
        }
    }
}
