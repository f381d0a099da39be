//! Launches softmax and the norms.

use warpsmith_device::{Global, Kernel};
use warpsmith_kernels::normalize::{
    self, Affine, ClusterParams, LinesParams, MergeParams, Norm, Normalizer, Params, Phase,
    Softmax, Summary,
};
use warpsmith_kernels::staged::EXCHANGE_BYTES;

use super::elementwise;
use crate::backend::view::View;
use crate::limits::GpuLimits;
use crate::plan::normalize::{Residence, merge_teams, plan, table_pitch};
use crate::plan::patch::Placement;
use crate::problem::axes::Lines;
use crate::problem::elementwise::Operation;
use crate::problem::normalize::Normalization;
use crate::{Float, Grid, Result, Tensor};

/// Normalises the `lines` of `x` into `y`, a contiguous tensor of the same shape.
pub(crate) fn run<T: Float>(
    x: &Tensor<T>,
    lines: &Lines,
    how: &Normalization<T>,
    gpu: &GpuLimits,
    y: &mut Tensor<T>,
) -> Result<()> {
    let (kernel, clustered_kernel, merge_kernel) = match how.is_softmax {
        false => kernels::<T, Norm>(),
        true => kernels::<T, Softmax>(),
    };
    let placement = Placement::at::<T>(x.address());
    let (residence, tiles) = &*plan(lines, placement, gpu);
    let pitch = table_pitch(lines, placement, tiles);
    let copies =
        |table: &Option<Tensor<T>>| table.as_ref().map(|table| copies(table, pitch)).transpose();
    let (weight, bias) = (copies(&how.weight)?, copies(&how.bias)?);

    let mut launch = x.device().launch();
    let mut read =
        |table: Option<Tensor<T>>| table.map_or(Ok(Global::NULL), |table| launch.read(&table));
    let affine = Affine { weight: read(weight)?, bias: read(bias)?, pitch: pitch as u32 };
    let common = Params {
        source: tiles.source(launch.read(x)?),
        y: launch.write(y)?,
        y_patch: tiles.contiguous_patch,
        tiling: tiles.tiling,
        affine,
        options: how.options,
    };
    let phase = |phase, summaries| LinesParams { common, phase, summaries };
    let (grid, pieces) = (tiles.grid, tiles.pieces);

    // SAFETY: the tiles cover `x` and `y` once and fit their shared memory, the tables are as long
    // as a line, and each piece has room for its summary.
    unsafe {
        match residence {
            Residence::Block => {
                launch.run_shipped(kernel, grid, &phase(Phase::Whole, Global::NULL))
            }
            Residence::Cluster => {
                let summaries = tiles.shared_bytes.div_ceil(size_of::<Summary>() as u32);
                let shared_bytes =
                    (summaries + tiles.tiling.inner.tile) as usize * size_of::<Summary>();
                let grid = grid.shared(shared_bytes).cluster(pieces as u32);
                launch.run_shipped(clustered_kernel, grid, &ClusterParams { common, summaries })
            }
            Residence::Memory => {
                let (summaries, teams) =
                    (launch.scratch(lines.count() * pieces)?, merge_teams(pieces));
                let (cut, options) = (tiles.tiling.along, common.options);
                let merge =
                    MergeParams { summaries, lines: lines.count() as u64, cut, teams, options };
                let merge_grid = Grid::new(lines.count().div_ceil(teams.count() as usize))
                    .shared(EXCHANGE_BYTES);
                launch.run_shipped(kernel, grid, &phase(Phase::Summarize, summaries))?;
                launch.run_shipped(merge_kernel, merge_grid, &merge)?;
                launch.run_shipped(kernel, grid, &phase(Phase::Apply, summaries))
            }
        }
    }
}

fn kernels<T: Float, Op: Normalizer + 'static>()
-> (Kernel<LinesParams<T>>, Kernel<ClusterParams<T>>, Kernel<MergeParams>) {
    (normalize::lines::<T, Op>(), normalize::clustered::<T, Op>(), normalize::merge::<Op>())
}

/// A copy of `table` at each alignment, `pitch` apart; or `table` itself for a pitch of 0.
fn copies<T: Float>(table: &Tensor<T>, pitch: usize) -> Result<Tensor<T>> {
    if pitch == 0 {
        return Ok(table.clone());
    }
    // SAFETY: the kernels do not read the gaps between the copies.
    let mut copies =
        unsafe { Tensor::uninit(table.device(), [Placement::at::<T>(0).vector(), pitch]) }?;
    let to = copies.narrow_mut(1, 0, table.len())?;
    let from = View::to_read(&table.broadcast_to(to.shape())?);
    // SAFETY: the views have one shape and one type, and the output is new.
    unsafe { elementwise::run(table.device(), Operation::Copy, &[View::to_write(to), from]) }?;
    Ok(copies)
}
