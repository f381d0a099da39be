//! Launches the kernel that a plan names.

use warpsmith_kernels::matmul::{NormedParams, Params, Schedule};

use super::tma;
use crate::limits::GpuLimits;
use crate::plan::matmul::{Plan, Problem, Supply};
use crate::problem::matmul::RowNorm;
use crate::{Float, Grid, Launch, Result};

/// Multiplies operands that are supplied as `plan` says, and whose pointers come from `launch`.
pub(super) fn run<T: Float>(
    launch: &mut Launch<'_>,
    problem: &Problem,
    plan: &Plan,
    schedule: Schedule,
    gpu: &GpuLimits,
) -> Result<()> {
    let (grid, instance) = (grid(problem, plan, &schedule, gpu), &plan.variant.instance);
    if plan.variant.stage.is_some() {
        let params = tma::params::<T>(launch, problem, plan, schedule, gpu)?;
        // SAFETY: the maps and the epilogue clip every access to these views. Where tiles
        // overlap they write the same bits, and nothing reads them.
        return unsafe { launch.run_shipped(instance.kernel(), grid, &params) };
    }
    // SAFETY: the kernel stays inside M, N and K of these views, and its tiles do not overlap.
    unsafe { launch.run_shipped(instance.kernel(), grid, &params::<T>(problem, plan, schedule)) }
}

/// As [`run`], for a plan whose kernel first takes the `norm` of the lhs.
pub(super) fn run_normed<T: Float>(
    launch: &mut Launch<'_>,
    problem: &Problem,
    norm: &RowNorm<'_>,
    plan: &Plan,
    schedule: Schedule,
    gpu: &GpuLimits,
) -> Result<()> {
    let grid = grid(problem, plan, &schedule, gpu);
    let params = NormedParams::<T> {
        product: params(problem, plan, schedule),
        weight: norm.weight.on(launch),
        eps: norm.eps,
    };
    // SAFETY: as for the plain kernel. The plan keeps K to what shared memory holds, and the weight has K elements.
    unsafe { launch.run_shipped(plan.variant.instance.kernel(), grid, &params) }
}

fn grid(problem: &Problem, plan: &Plan, schedule: &Schedule, gpu: &GpuLimits) -> Grid {
    let grid = Grid::new(plan.grid(schedule, gpu)).cluster(plan.cluster_blocks());
    if plan.overlaps_previous(problem, gpu) { grid.overlap_previous() } else { grid }
}

fn params<T: Float>(problem: &Problem, plan: &Plan, schedule: Schedule) -> Params<T> {
    let Problem { operands, epilogue, depth, .. } = *problem;
    Params {
        lhs: operands[0].matrices.cast(),
        rhs: operands[1].matrices.cast(),
        output: epilogue,
        schedule,
        depth,
        mn_major: operands.map(|operand| operand.mn_major),
        stores_vectors: problem.tiled_output().is_some() && epilogue.is_linear(),
        rhs_is_settled: problem.settled == Some(1) && plan.supply[1] == Supply::InPlace,
        up_distance: problem.gate.map_or(0, |gate| gate.distance),
        aligned: operands.map(|operand| operand.aligned),
    }
}
