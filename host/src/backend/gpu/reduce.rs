//! Launches one pass of a reduction.

use warpsmith_device::Global;
use warpsmith_kernels::reduce::{self, Max, Min, Params, Results, Sum};

use crate::plan::tiles::Tiles;
use crate::problem::reduce::{Fold, Goal, Partial};
use crate::{Float, Result};

/// `tiles` is the plan for `input`, and `output` has an element for each piece of each line.
pub(crate) fn pass<T: Float, U: Float>(
    input: &Partial<T>,
    tiles: &Tiles,
    goal: Goal,
    output: &mut Partial<U>,
) -> Result<()> {
    let mut launch = input.values.device().launch();
    let params = Params {
        source: tiles.source(launch.read(&input.values)?),
        earlier_indices: input
            .indices
            .as_ref()
            .map_or(Ok(Global::NULL), |indices| launch.read(indices))?,
        tiling: tiles.tiling,
        results: Results {
            values: launch.write(&mut output.values)?.cast(),
            dtype: U::DTYPE,
            divisor: goal.divisor.unwrap_or(0.0),
            indices: output
                .indices
                .as_mut()
                .map_or(Ok(Global::NULL), |indices| launch.write(indices))?,
        },
    };
    let kernel = match goal.fold {
        Fold::Sum => reduce::pass::<T, Sum>(),
        Fold::Max => reduce::pass::<T, Max>(),
        Fold::Min => reduce::pass::<T, Min>(),
    };
    // SAFETY: the tiles lie inside the input and fit their shared memory, and each piece of each
    // line belongs to one of them.
    unsafe { launch.run_shipped(kernel, tiles.grid, &params) }
}
