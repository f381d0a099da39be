//! Clusters: blocks that run together and reach each other's shared memory. Needs sm_90a.

use crate::Shared;
use bytemuck::Pod;

/// This block's index in its cluster.
#[inline(always)]
#[track_caller]
pub fn rank() -> u32 {
    primitive!(
        ptx = ptx_pure!(reg32: u32, "mov.u32 {}, %cluster_ctarank;"),
        sim = crate::sim::thread::cluster_rank()
    )
}

/// Arrives at the cluster's barrier, releasing this thread's writes. Whole warps call it.
#[inline(always)]
#[track_caller]
pub fn arrive() {
    primitive!(
        ptx = ptx!("barrier.cluster.arrive.aligned;"),
        sim = crate::sim::barrier::cluster_arrive(true)
    )
}

/// As [`arrive`], without the cost of releasing anything but initialised mbarriers.
#[inline(always)]
#[track_caller]
pub fn arrive_relaxed() {
    primitive!(
        ptx = ptx!("barrier.cluster.arrive.relaxed.aligned;"),
        sim = crate::sim::barrier::cluster_arrive(false)
    )
}

/// Waits until every thread of the cluster has arrived. Whole warps call it.
#[inline(always)]
#[track_caller]
pub fn wait() {
    primitive!(
        ptx = ptx!("barrier.cluster.wait.aligned;"),
        sim = crate::sim::barrier::cluster_wait()
    )
}

/// Waits for every thread of the cluster, and orders their memory accesses.
#[inline(always)]
#[track_caller]
pub fn sync() {
    arrive();
    wait();
}

/// Reads `at` in the shared memory of block `rank`, which must not have exited.
#[inline(always)]
#[track_caller]
pub fn load<T: Pod>(rank: u32, at: Shared<T>) -> T {
    primitive!(
        ptx = ptx_load!("ld.shared::cluster", T, reg32, remote(rank, at.address())),
        sim = crate::sim::shared::load(crate::sim::shared::remote(rank, at.address())),
    )
}

/// Writes `at` in the shared memory of block `rank`, which must have started and not exited.
#[inline(always)]
#[track_caller]
pub fn store<T: Pod>(rank: u32, at: Shared<T>, value: T) {
    primitive!(
        ptx = ptx_store!("st.shared::cluster", T, reg32, remote(rank, at.address()), value),
        sim = crate::sim::shared::store(crate::sim::shared::remote(rank, at.address()), value),
    )
}

/// The address at which this block sees `address` of block `rank`.
#[cfg(target_arch = "nvptx64")]
#[inline(always)]
pub(crate) fn remote(rank: u32, address: u32) -> u32 {
    // SAFETY: address arithmetic on registers.
    unsafe {
        ptx_pure!(reg32: u32, "mapa.shared::cluster.u32 {}, {}, {};", in(reg32) address, in(reg32) rank)
    }
}
