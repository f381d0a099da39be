//! Where a thread is in the launch, and the barriers of its block.

use crate::Arch;
#[cfg(target_arch = "nvptx64")]
use core::arch::nvptx;

macro_rules! coordinates {
    ($($(#[$doc:meta])* $name:ident = $register:ident, $sim:expr;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        #[track_caller]
        pub fn $name() -> u32 {
            primitive!(ptx = nvptx::$register() as u32, sim = $sim)
        }
    )*};
}

coordinates! {
    /// This thread's index in its block.
    thread_idx = _thread_idx_x, crate::sim::thread::index();
    /// The number of threads in a block.
    block_dim = _block_dim_x, crate::sim::thread::block_size();
    /// This block's index along the grid's first axis.
    block_idx_x = _block_idx_x, crate::sim::thread::block_position()[0];
    /// This block's index along the grid's second axis.
    block_idx_y = _block_idx_y, crate::sim::thread::block_position()[1];
    /// This block's index along the grid's third axis.
    block_idx_z = _block_idx_z, crate::sim::thread::block_position()[2];
    /// The number of blocks along the grid's first axis.
    grid_dim_x = _grid_dim_x, crate::sim::thread::grid_size()[0];
    /// The number of blocks along the grid's second axis.
    grid_dim_y = _grid_dim_y, crate::sim::thread::grid_size()[1];
    /// The number of blocks along the grid's third axis.
    grid_dim_z = _grid_dim_z, crate::sim::thread::grid_size()[2];
}

/// This thread's index among all threads along the grid's first axis.
#[inline(always)]
#[track_caller]
pub fn index_1d() -> u64 {
    u64::from(block_idx_x()) * u64::from(block_dim()) + u64::from(thread_idx())
}

/// The tier that the running kernel was compiled for: a constant on the GPU. Unlike `cfg!(tier)`,
/// it is also right in the simulator.
#[inline(always)]
#[track_caller]
pub fn tier() -> Arch {
    primitive!(
        ptx = cfg_select! {
            tier = "sm_75" => Arch::Sm75,
            tier = "sm_80" => Arch::Sm80,
            _ => Arch::Sm90a,
        },
        sim = crate::sim::thread::tier(),
    )
}

/// Waits for every thread of the block, and orders their memory accesses. This is barrier 0.
#[inline(always)]
#[track_caller]
pub fn sync_threads() {
    primitive!(ptx = ptx!("bar.sync 0;"), sim = crate::sim::barrier::sync(0, None))
}

/// Waits at barrier `id` (1 to 15) until `threads` threads, in whole warps, have reached it.
#[inline(always)]
#[track_caller]
pub fn barrier_sync(id: u32, threads: u32) {
    primitive!(
        ptx = ptx!("bar.sync {}, {};", in(reg32) id, in(reg32) threads),
        sim = crate::sim::barrier::sync(id, Some(threads)),
    )
}

/// Counts towards [`barrier_sync`] without waiting.
#[inline(always)]
#[track_caller]
pub fn barrier_arrive(id: u32, threads: u32) {
    primitive!(
        ptx = ptx!("bar.arrive {}, {};", in(reg32) id, in(reg32) threads),
        sim = crate::sim::barrier::arrive(id, threads),
    )
}
