//! Where the running thread is in the launch.

use super::scheduler::{execute, with_cluster};
use crate::Arch;

pub(crate) fn index() -> u32 {
    with_cluster(|cluster| cluster.thread().index)
}

pub(crate) fn tier() -> Arch {
    with_cluster(|cluster| cluster.tier)
}

pub(crate) fn block_size() -> u32 {
    with_cluster(|cluster| cluster.launch.kernel.bounds.threads)
}

pub(crate) fn block_position() -> [u32; 3] {
    with_cluster(|cluster| cluster.block().position)
}

pub(crate) fn grid_size() -> [u32; 3] {
    with_cluster(|cluster| cluster.launch.grid)
}

#[track_caller]
pub(crate) fn cluster_rank() -> u32 {
    require_hopper("%cluster_ctarank");
    with_cluster(|cluster| cluster.thread().rank)
}

/// An instruction of sm_90a that changes nothing here.
#[track_caller]
pub(crate) fn require_hopper(instruction: &str) {
    execute(|cluster| cluster.require_tier(Arch::Sm90a, instruction));
}
