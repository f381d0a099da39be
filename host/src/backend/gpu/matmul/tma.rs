//! Describes a matmul's tensors to TMA.

use warpsmith_device::dispatch::FloatType;
use warpsmith_device::tma::{CachePolicy, Swizzle, TensorMap, TensorMapSpec, TmaElement};
use warpsmith_kernels::index::Divisor;
use warpsmith_kernels::matmul::{
    MatrixOutput, SLAB, STORE_TILE, Schedule, TmaOperand, TmaParams, UNFINISHED_TILE,
};

use crate::limits::GpuLimits;
use crate::plan::matmul::{Algorithm, Gate, MatrixView, Plan, Problem, Supply};
use crate::{Float, Launch, Result};

pub(super) fn params<T: Float>(
    launch: &Launch<'_>,
    problem: &Problem,
    plan: &Plan,
    schedule: Schedule,
    gpu: &GpuLimits,
) -> Result<TmaParams> {
    let (element, depth) = match T::FLOAT_TYPE {
        // Each step of 32 has its leading parts, and then its trailing ones.
        FloatType::F32 if plan.variant.algorithm == Algorithm::WgmmaSplit => {
            (TmaElement::Bits32, 2 * problem.depth.next_multiple_of(32))
        }
        FloatType::F32 => (TmaElement::Tf32, problem.depth),
        FloatType::F16 | FloatType::BF16 => (TmaElement::Bits16, problem.depth),
    };
    let map = |view: &MatrixView, sizes, tile| {
        launch.tensor_map(&spec(view, element, sizes, problem.batch, tile))
    };
    let operand = |side: usize, sharing_blocks: u32| {
        let (MatrixView { matrices, mn_major, .. }, tile) =
            (problem.operands[side], plan.variant.tile[side]);
        let sizes = [problem.rows()[side], depth];
        TmaOperand::new::<T>(matrices.batch_strides, mn_major, sizes, tile, sharing_blocks)
    };
    let ([m, n], lhs, rhs) = (problem.rows(), operand(0, 1), operand(1, plan.cluster));
    let (out, out_tile) = match plan.variant.algorithm {
        Algorithm::WgmmaFused => (problem.tiled_output(), SLAB),
        Algorithm::WgmmaWide => (problem.tiled_output(), UNFINISHED_TILE),
        Algorithm::WgmmaWave => (None, STORE_TILE),
        _ => (problem.tiled_output().filter(|_| problem.epilogue.is_linear()), STORE_TILE),
    };
    let residual = problem.tiled_residual().filter(|_| plan.variant.algorithm.fuses_all());
    let optional_map = |view: Option<MatrixView>, tile| {
        view.map_or(Ok(TensorMap::default()), |view| map(&view, [m, n], tile))
    };
    let up_map = |Gate { side, distance }| {
        let mut up = problem.operands[side];
        up.matrices.data = up.matrices.data.add(distance);
        map(&up, [[m, n][side], depth], [lhs, rhs][side].tile::<T>())
    };
    Ok(TmaParams {
        lhs_map: map(&problem.operands[0], [m, depth], lhs.tile::<T>())?,
        rhs_map: map(&problem.operands[1], [n, depth], rhs.tile::<T>())?,
        up_map: problem.gate.map_or(Ok(TensorMap::default()), up_map)?,
        out_map: optional_map(out, out_tile)?,
        residual_map: optional_map(residual, out_tile)?,
        output: MatrixOutput { stores_pairs: problem.has_paired_output(), ..problem.epilogue },
        schedule,
        lhs,
        rhs,
        cluster_size: plan.cluster,
        depth_blocks: Divisor::new(plan.depth_blocks),
        lhs_is_settled: problem.settled == Some(0) && plan.supply[0] == Supply::InPlace,
        early_steps: plan.early_steps(problem, gpu),
        stores_tiles: out.is_some(),
        cache_policy: match plan.streams(problem, gpu) {
            true => CachePolicy::EvictFirst,
            false => CachePolicy::Normal,
        },
        bias_is_per_row: problem.has_bias_per_row(),
        rectifies: problem.rectifies,
    })
}

/// A view as four axes: along a line, across the lines, and the inner and outer batch axis.
fn spec(
    view: &MatrixView,
    element: TmaElement,
    [rows, depth]: [u32; 2],
    batch: [u32; 2],
    tile: [u32; 2],
) -> TensorMapSpec {
    let (line, lines) = if view.mn_major { (rows, depth) } else { (depth, rows) };
    let ([outer, inner], pitch) = (view.batch(batch), view.pitch());
    // The driver wants a real stride even on an axis of size 1.
    let [outer_stride, inner_stride] =
        view.matrices.batch_strides.map(|stride| if stride == 0 { pitch } else { stride });
    TensorMapSpec::new(
        view.matrices.data.address(),
        element,
        [line, lines, inner, outer].map(u64::from),
        [1, pitch, inner_stride, outer_stride].map(|stride| stride * element.size() as u64),
        [tile[0], tile[1], 1, 1],
        if tile[0] as usize * element.size() == 64 { Swizzle::Bytes64 } else { Swizzle::Bytes128 },
    )
}
