//! Launches the tiled transposition.

use bytemuck::Pod;
use warpsmith_device::Global;
use warpsmith_kernels::transpose;

use crate::plan::transpose::Transposition;
use crate::{Element, Grid, Launch, Result, Tensor, TensorMut};

/// `transposition` is the copy from `from` to `to`.
pub(crate) fn run<T: Element>(
    from: &Tensor<T>,
    transposition: &Transposition,
    to: &mut TensorMut<'_, T>,
) -> Result<()> {
    let device = to.device().clone();
    let mut launch = device.launch();
    let (span, from, to) = (from.layout().span(), launch.read(from)?, launch.write(to)?);
    match size_of::<T>() {
        2 => run_on_words::<u16>(&mut launch, transposition, from.cast(), span, to.cast()),
        4 => run_on_words::<u32>(&mut launch, transposition, from.cast(), span, to.cast()),
        _ => run_on_words::<u64>(&mut launch, transposition, from.cast(), span, to.cast()),
    }
}

fn run_on_words<W: Pod>(
    launch: &mut Launch<'_>,
    transposition: &Transposition,
    from: Global<W>,
    span: usize,
    to: Global<W>,
) -> Result<()> {
    let (params, blocks, shared_bytes) = transposition.tiled(from, span, to);
    let grid = Grid::new(blocks).shared(shared_bytes).overlap_previous();
    // SAFETY: the tiles cover both views once and fit their shared memory, and no two elements of a
    // mutable view share an address.
    unsafe { launch.run(transpose::tiles::<W>(), grid, &params) }
}
