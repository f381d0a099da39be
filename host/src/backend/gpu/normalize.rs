//! Launches softmax and the norms.

use warpsmith_device::Global;
use warpsmith_kernels::normalize::{
    self, Affine, MergeParams, Norm, Normalizer, Options, Params, Softmax,
};
use warpsmith_kernels::tile::EXCHANGE_BYTES;

use crate::backend::GpuLimits;
use crate::ops::normalize::Normalization;
use crate::plan::axes::Lines;
use crate::plan::normalize::{Residence, merge_teams, plan};
use crate::plan::tiles::Placement;
use crate::{Float, Grid, Result, Tensor};

/// Normalises the `lines` of `x` into `y`, a contiguous tensor of the same shape.
pub(crate) fn run<T: Float>(
    x: &Tensor<T>,
    lines: &Lines,
    how: &Normalization<T>,
    gpu: &GpuLimits,
    y: &mut Tensor<T>,
) -> Result<()> {
    match how.norm {
        Some(_) => run_as::<T, Norm>(x, lines, how, gpu, y),
        None => run_as::<T, Softmax>(x, lines, how, gpu, y),
    }
}

fn run_as<T: Float, Op: Normalizer + 'static>(
    x: &Tensor<T>,
    lines: &Lines,
    how: &Normalization<T>,
    gpu: &GpuLimits,
    y: &mut Tensor<T>,
) -> Result<()> {
    let (residence, tiles) = plan(lines, Placement::of(x), gpu);
    let mut launch = x.device().launch();
    let mut table =
        |table: &Option<Tensor<T>>| table.as_ref().map_or(Ok(Global::NULL), |t| launch.read(t));
    let affine = Affine { weight: table(&how.weight)?, bias: table(&how.bias)? };
    let params = Params {
        source: tiles.source(launch.read(x)?),
        y: launch.write(y)?,
        y_patch: tiles.contiguous_patch(),
        tiling: tiles.tiling,
        summaries: match residence {
            Residence::Block => Global::NULL,
            _ => launch.scratch(lines.count() * tiles.pieces())?,
        },
        affine,
        options: how.norm.unwrap_or(Options { eps: 0.0, centered: false }),
    };
    let grid = Grid::new(tiles.blocks).shared(tiles.shared_bytes);

    // SAFETY: the tiles cover `x` and `y` once and fit their shared memory, the tables are as long
    // as a line, and each piece has a summary, which is written before a barrier or launch ends.
    unsafe {
        match residence {
            Residence::Block => launch.run(normalize::whole::<T, Op>(), grid, &params),
            Residence::Cluster => launch.run(
                normalize::clustered::<T, Op>(),
                grid.cluster(tiles.pieces() as u32),
                &params,
            ),
            Residence::Memory => {
                let Params { summaries, options, tiling, .. } = params;
                let teams = merge_teams(tiles.pieces());
                let merge = MergeParams {
                    summaries,
                    lines: lines.count() as u64,
                    cut: tiling.along,
                    teams,
                    options,
                };
                let merge_grid = Grid::new(lines.count().div_ceil(teams.count() as usize))
                    .shared(EXCHANGE_BYTES);
                launch.run(normalize::summarize::<T, Op>(), grid, &params)?;
                launch.run(normalize::merge::<Op>(), merge_grid, &merge)?;
                launch.run(normalize::apply::<T, Op>(), grid, &params)
            }
        }
    }
}
