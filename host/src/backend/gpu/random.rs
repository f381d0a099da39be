//! Launches the random kernels.

use warpsmith_device::{Arch, Float, Global};
use warpsmith_kernels::random::{
    self, Distribution, JOINT_BLOCKS, NoiseParams, SampleParams, Sampling, THREADS,
};

use crate::limits::GpuLimits;
use crate::problem::Flaw;
use crate::tensor::{Reading, Writing};
use crate::{Grid, Result};

/// `y` is new, and holds `T`.
pub(crate) fn noise<T: Float>(
    state: &Reading,
    distribution: Distribution,
    y: &Writing,
) -> Result<()> {
    let (len, mut launch) = (y.layout.len(), y.device.launch());
    let params = NoiseParams {
        state: state.on(&mut launch),
        distribution,
        y: y.on(&mut launch),
        len: len as u64,
    };
    // SAFETY: each four elements of `y` belong to one thread.
    unsafe {
        launch.run_shipped(
            random::noise::<T>(),
            Grid::new(len.div_ceil(4 * THREADS as usize)),
            &params,
        )
    }
}

/// `logits` of `T` and their `names` are contiguous, with a row for each element of `y`.
pub(crate) fn sample<T: Float>(
    state: &Reading,
    logits: &Reading,
    names: Option<&Reading>,
    how: Sampling,
    gpu: &GpuLimits,
    y: &Writing,
) -> Result<()> {
    /// An estimate of the shortest row that repays a cluster's barriers.
    const FEWEST_SHARED_TOKENS: u32 = 1 << 14;
    let (rows, mut launch) = (y.layout.len(), y.device.launch());
    let params = SampleParams {
        state: state.on(&mut launch),
        logits: logits.on(&mut launch),
        tokens: (logits.layout.len() / rows) as u32,
        names: names.map_or(Global::NULL, |names| names.on(&mut launch)),
        how,
        y: y.on(&mut launch),
        report: y.device.backend().report_slot(Flaw::Logits)?,
    };
    let is_worth_sharing =
        params.tokens >= FEWEST_SHARED_TOKENS && 2 * rows <= gpu.multiprocessors as usize;
    let (kernel, grid) = match gpu.arch == Arch::Sm90a && is_worth_sharing {
        true => (
            random::sample_jointly::<T>(),
            Grid::new(rows * JOINT_BLOCKS as usize).cluster(JOINT_BLOCKS),
        ),
        false => (random::sample::<T>(), Grid::new(rows)),
    };
    // SAFETY: a block, or a cluster, reads its own row and writes its own token.
    unsafe { launch.run_shipped(kernel, grid, &params) }
}
