//! Launches padding, flips, repeats and triangles.

use warpsmith_kernels::gather::{self, RemapParams};

use crate::problem::remap::Remapping;
use crate::tensor::{Reading, Writing};
use crate::{Grid, Result};

/// `y` is new and contiguous, and `remapping` stays inside `x`.
pub(crate) fn run(x: &Reading, remapping: &Remapping, y: &Writing) -> Result<()> {
    let (instances, (remap, origin)) = (gather::remap_instances(), remapping.rules());
    let instance = super::instance_for(instances, "W", x.dtype)?;
    let (len, mut launch) = (y.layout.len(), x.device.launch());
    let tensors = [x.on::<u8>(&mut launch).add(origin * x.dtype.size()), y.on(&mut launch)];
    let pack = instance.number("PACK").unwrap_or(1);
    let params = RemapParams::new(remap, tensors, len as u64, remapping.filler, pack);
    // SAFETY: every rule reads inside its axis, and each pack of `y` belongs to one thread.
    unsafe { launch.run_shipped(instance.kernel(), Grid::new(params.blocks()), &params) }
}
