//! The shape of a launch.

use warpsmith_device::{Arch, KernelInfo};

use crate::limits::GpuLimits;
use crate::{Error, Result};

/// How many blocks a kernel runs, and with what launch options. The size of a block comes from the
/// kernel's declaration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Grid {
    blocks: [u32; 3],
    shared: Option<u32>,
    cluster: u32,
    overlaps_previous: bool,
}

/// A [`Grid`] that has been checked against a kernel and a GPU.
#[derive(Clone, Copy)]
pub(crate) struct Geometry {
    pub tier: Arch,
    pub blocks: [u32; 3],
    pub threads: u32,
    pub shared: u32,
    pub cluster: u32,
    pub overlaps_previous: bool,
}

impl Grid {
    /// The most blocks along x, y and z.
    pub const MAX_BLOCKS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

    /// The largest cluster that every GPU with clusters can schedule.
    pub(crate) const MAX_CLUSTER: u32 = 8;

    /// `blocks` blocks along x. A launch of none does nothing; one of too many is an error.
    pub fn new(blocks: impl TryInto<u32>) -> Self {
        Self::new_3d([saturate(blocks), 1, 1])
    }

    /// Blocks along x, y and z.
    pub fn new_3d(blocks: [impl TryInto<u32>; 3]) -> Self {
        Self { blocks: blocks.map(saturate), shared: None, cluster: 1, overlaps_previous: false }
    }

    /// Gives each block `bytes` of shared memory, in place of what the kernel declares.
    pub fn shared(self, bytes: impl TryInto<u32>) -> Self {
        Self { shared: Some(saturate(bytes)), ..self }
    }

    /// Groups the blocks along x into clusters of `blocks` (sm_90a only).
    pub fn cluster(self, blocks: u32) -> Self {
        Self { cluster: blocks, ..self }
    }

    /// Lets the kernel start while the previous one on the stream is still finishing (programmatic
    /// dependent launch). Its sm_90a version must call `grid::wait_for_previous` before it touches
    /// memory that earlier kernels may be using; versions of lower tiers are launched as usual.
    pub fn overlap_previous(self) -> Self {
        Self { overlaps_previous: true, ..self }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.blocks.contains(&0)
    }

    /// Picks the kernel's highest tier that the GPU runs, and refuses what the driver would.
    pub(crate) fn resolve(&self, kernel: &KernelInfo, gpu: &GpuLimits) -> Result<Geometry> {
        let refuse =
            |cause: String| Err(Error::invalid("launch", format!("{}: {cause}", kernel.name)));
        let Self { blocks, cluster, .. } = *self;
        let shared = self.shared.unwrap_or(kernel.bounds.shared);
        let Some(tier) = kernel.tiers.iter().copied().filter(|&tier| tier <= gpu.arch).max() else {
            return refuse(format!(
                "it is built for {:?}, and the GPU runs {}",
                kernel.tiers, gpu.arch
            ));
        };
        if blocks.iter().zip(Self::MAX_BLOCKS).any(|(&count, limit)| count > limit) {
            return refuse(format!("a grid of {blocks:?} blocks exceeds {:?}", Self::MAX_BLOCKS));
        }
        if shared > gpu.shared_bytes {
            return refuse(format!("{shared} bytes of shared memory exceed {}", gpu.shared_bytes));
        }
        if cluster != 1 && gpu.arch < Arch::Sm90a {
            return refuse(format!("clusters need sm_90a, and the GPU runs {}", gpu.arch));
        }
        if !(1..=Self::MAX_CLUSTER).contains(&cluster) || !blocks[0].is_multiple_of(cluster) {
            return refuse(format!(
                "a cluster is 1 to {} blocks and divides the grid, unlike {cluster} in {}",
                Self::MAX_CLUSTER,
                blocks[0]
            ));
        }
        let overlaps_previous = self.overlaps_previous && tier == Arch::Sm90a;
        Ok(Geometry {
            tier,
            blocks,
            threads: kernel.bounds.threads,
            shared,
            cluster,
            overlaps_previous,
        })
    }
}

/// No limit is as high as `u32::MAX`, so a count that does not fit is refused with the others.
fn saturate(count: impl TryInto<u32>) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
