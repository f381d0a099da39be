//! Launches the kernels that decode blocks of weights.

use warpsmith_device::Global;
use warpsmith_device::dispatch::FloatType;
use warpsmith_kernels::index::{Divisor, Strided, WideDivisor, merged_axes};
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

/// The distance between the rows of `y`, if they are evenly spaced and of aligned vectors.
pub(crate) fn pitch(y: &Writing) -> Option<usize> {
    let outer = y.layout.rank() - 1;
    let mut axes = merged_axes(&y.shape()[..outer], [&y.layout.strides()[..outer]]);
    let pitch = axes.next().map_or(0, |(_, [stride])| stride);
    (axes.next().is_none() && y.is_in_packs(16 / y.dtype.size())).then_some(pitch)
}

/// `y` has a [`pitch`].
pub(crate) fn convert(Conversion { weights, indices }: &Conversion, y: &Writing) -> Result<()> {
    let (runs, mut launch) = (y.layout.len() / RUN, y.device.launch());
    let params = DequantizeParams {
        blocks: blocks(&mut launch, weights)?,
        indices: optional_indices(&mut launch, indices.as_ref(), weights.shape()[0], Flaw::Row)?,
        y: floats(&mut launch, y),
        pitch: pitch(y).expect("the caller has checked it") as u64,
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
        None => (Floats { first: Global::NULL, float: FloatType::F32 }, y.layout.strides()),
    });
    let (rows, depth, outer) = (y.layout.len() / columns, weights.row_len(), y.layout.rank() - 1);
    let lines = if up.is_some() { 2 * columns } else { columns };
    let plan = plan(weights.format(), x.dtype, [rows, lines, depth], gpu);
    let strides = [y.layout.strides(), bias.1, residual.1];
    let by_row = Strided::new(&y.shape()[..outer], strides.map(|strides| &strides[..outer]));
    let params = ProductParams {
        x: floats(&mut launch, x),
        rows: rows as u32,
        depth: depth as u32,
        passes: Divisor::new(plan.passes as u32),
        slices: Divisor::new(plan.slices),
        partial: match plan.slices {
            1 => Global::NULL,
            slices => launch.scratch(
                slices as usize * rows * (lines / columns) * columns.next_multiple_of(4),
            )?,
        },
        splits: plan.splits,
        turns: plan.turns,
        weights: [blocks(&mut launch, weights)?, blocks(&mut launch, up.unwrap_or(weights))?],
        columns: columns as u32,
        is_gated: up.is_some(),
        scale,
        activation,
        tensors: [floats(&mut launch, y), bias.0, residual.0],
        row_offsets: std::array::from_fn(|row| {
            if row < rows { by_row.offsets(row as u64) } else { [0; 3] }
        }),
        column_strides: strides.map(|strides| strides[outer] as u64),
    };
    let grid = Grid::new(plan.blocks).shared(plan.shared_bytes).overlap_previous();
    // SAFETY: the sizes are those of the tensors, and each element of `y` or of a slice belongs to one thread.
    // Before it waits, a kernel reads only the weights, which no kernel writes.
    unsafe {
        launch.run_shipped(plan.instance.kernel(), grid, &params)?;
        if plan.slices > 1 {
            let grid =
                Grid::new_3d([columns.div_ceil(4 * THREADS as usize), rows, 1]).overlap_previous();
            launch.run_shipped(quantized::join_slices(), grid, &params)?;
        }
    }
    Ok(())
}

/// Heads are copied in aligned vectors, so those of a view bring the bytes that lead them.
fn blocks(launch: &mut Launch<'_>, weights: &QuantizedTensor) -> Result<Blocks> {
    let [codes, heads] = weights.planes();
    let lead = heads.offset() % 16;
    let with_lead = heads.as_strided([lead + heads.len()], [1], heads.offset() - lead)?;
    Ok(Blocks { codes: launch.read(codes)?, heads: launch.read(&with_lead)?.add(lead as u32) })
}

fn floats<Borrow>(launch: &mut Launch<'_>, tensor: &Erased<'_, Borrow>) -> Floats {
    Floats {
        first: tensor.on(launch),
        float: tensor.dtype.float_type().expect("a `Tensor` of a `Float`"),
    }
}
