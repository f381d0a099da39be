//! Launches the kernels that decode blocks of weights.

use warpsmith_device::Global;
use warpsmith_kernels::index::{Divisor, Strided, WideDivisor};
use warpsmith_kernels::quantized::{
    self, Blocks, DequantizeParams, Floats, ProductParams, RUN, THREADS,
};

use super::gather::optional_indices;
use crate::limits::GpuLimits;
use crate::plan::quantized::plan;
use crate::problem::Flaw;
use crate::problem::matmul::Epilogue;
use crate::problem::quantized::{Conversion, ThinProduct};
use crate::tensor::{Erased, Writing};
use crate::{Grid, Launch, QuantizedTensor, Result};

/// The rows of `y` are aligned packs.
pub(crate) fn convert(Conversion { weights, indices }: &Conversion, y: &Writing) -> Result<()> {
    let (outer, runs, mut launch) = (y.layout.rank() - 1, y.layout.len() / RUN, y.device.launch());
    let strides = &y.layout.strides()[..outer];
    let index_strides = indices.as_ref().map_or(strides, |indices| indices.layout.strides());
    let params = DequantizeParams {
        blocks: blocks(&mut launch, weights),
        indices: optional_indices(&mut launch, indices.as_ref(), weights.shape()[0], Flaw::Row)?,
        y: floats(&mut launch, y),
        rows: Strided::new(&y.shape()[..outer], [strides, index_strides]),
        across: WideDivisor::new((weights.row_len() / RUN) as u64),
        runs: runs as u64,
    };
    let kernel = quantized::dequantize_instances()[weights.format() as usize].kernel();
    // SAFETY: an index is checked before it is used, and each run of `y` belongs to one thread.
    unsafe { launch.run_shipped(kernel, Grid::new(runs.div_ceil(THREADS as usize)), &params) }
}

pub(crate) fn multiply(product: &ThinProduct, gpu: &GpuLimits, y: &Writing) -> Result<()> {
    let &ThinProduct { ref x, weights, up, epilogue } = product;
    let &Epilogue { scale, ref bias, activation, ref residual } = epilogue;
    let (columns, mut launch) = (weights.shape()[0], y.device.launch());
    let addends = [bias, residual].map(|addend| addend.as_ref().map(|tensor| tensor.reading()));
    let [bias, residual] = addends.each_ref().map(|addend| match addend {
        Some(addend) => (floats(&mut launch, addend), addend.layout.strides()),
        None => (Floats { first: Global::from_address(0), dtype: y.dtype }, y.layout.strides()),
    });
    let (rows, depth, outer) = (y.layout.len() / columns, weights.row_len(), y.layout.rank() - 1);
    let lines = if up.is_some() { 2 * columns } else { columns };
    let plan = plan(weights.format(), x.dtype, [rows, lines, depth], gpu);
    let strides = [y.layout.strides(), bias.1, residual.1];
    let params = ProductParams {
        x: floats(&mut launch, x),
        rows: rows as u32,
        depth: depth as u32,
        passes: Divisor::new(plan.passes as u32),
        splits: plan.splits,
        weights: [weights, up.unwrap_or(weights)].map(|weights| blocks(&mut launch, weights)),
        columns: columns as u32,
        is_gated: up.is_some(),
        scale,
        activation,
        tensors: [floats(&mut launch, y), bias.0, residual.0],
        row_offsets: Strided::new(&y.shape()[..outer], strides.map(|strides| &strides[..outer])),
        column_strides: strides.map(|strides| strides[outer] as u64),
    };
    let grid = Grid::new(plan.blocks).shared(plan.shared_bytes).overlap_previous();
    // SAFETY: the sizes are those of the tensors, each element of `y` belongs to one thread, and the
    // kernel only prefetches before it waits.
    unsafe { launch.run_shipped(plan.instance.kernel(), grid, &params) }
}

fn blocks(launch: &mut Launch<'_>, weights: &QuantizedTensor) -> Blocks {
    let [codes, heads] = weights.planes().each_ref().map(|plane| plane.reading().on(launch));
    Blocks { codes, heads }
}

fn floats<Borrow>(launch: &mut Launch<'_>, tensor: &Erased<'_, Borrow>) -> Floats {
    Floats { first: tensor.on(launch), dtype: tensor.dtype }
}
