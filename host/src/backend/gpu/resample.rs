//! Launches pooling and interpolation.

use warpsmith_kernels::resample::{self, ResampleParams, Resampling, THREADS};

use crate::tensor::{Reading, Writing};
use crate::{Grid, Result};

/// `y` is contiguous, with its axes in the order that `how` counts the outputs in.
pub(crate) fn run(x: &Reading, how: Resampling, y: &Writing) -> Result<()> {
    let kernel = super::instance_for(&resample::resample_instances(), "T", x.dtype)?.kernel();
    let (len, mut launch) = (y.layout.len(), x.device.launch());
    let params =
        ResampleParams { how, x: x.on(&mut launch), y: y.on(&mut launch), len: len as u64 };
    // SAFETY: every window is cut to its plane, and each element of `y` belongs to one thread.
    unsafe { launch.run_shipped(kernel, Grid::new(len.div_ceil(THREADS as usize)), &params) }
}
