//! Launches the tiled transposition.

use bytemuck::Pod;
use warpsmith_device::with_word;
use warpsmith_kernels::transpose;

use crate::limits::GpuLimits;
use crate::plan::transpose::Transposition;
use crate::{Element, Grid, Result, Tensor, TensorMut};

/// `transposition` is the copy from `from` to `to`.
pub(crate) fn run<T: Element>(
    from: &Tensor<T>,
    transposition: &Transposition,
    gpu: &GpuLimits,
    to: &mut TensorMut<'_, T>,
) -> Result<()> {
    with_word!(T::DTYPE, W => run_on_words::<W, T>(from, transposition, gpu, to))
}

fn run_on_words<W: Pod, T: Element>(
    from: &Tensor<T>,
    copy: &Transposition,
    gpu: &GpuLimits,
    to: &mut TensorMut<'_, T>,
) -> Result<()> {
    let device = to.device().clone();
    let mut launch = device.launch();
    let (span, from, to) = (from.layout().span(), launch.read(from)?, launch.write(to)?);
    let (params, blocks, shared_bytes) = copy.tiled::<W>(from.cast(), span, to.cast(), gpu);
    let grid = Grid::new(blocks).shared(shared_bytes).overlap_previous();
    // SAFETY: the tiles cover both views once and fit their shared memory, and no two elements of a
    // mutable view share an address.
    unsafe { launch.run_shipped(transpose::tiles::<W>(), grid, &params) }
}
