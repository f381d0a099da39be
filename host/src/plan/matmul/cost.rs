//! The estimated time of a plan, in cycles of an H100.

use super::{Packing, Plan, Problem};
use crate::backend::GpuLimits;

/// What each kernel after the first adds, beside its work.
const LAUNCH: f32 = 2500.0;
/// Bytes in a cycle for each multiprocessor: from memory, and through a copy that stays in L2.
const MEMORY_RATE: f32 = 12.5;
const COPY_RATE: f32 = 14.0;
/// Cycles for each sum that leaves a block through shared memory and ordinary stores.
const PATCH_CYCLES: f32 = 0.12;

pub(super) fn cycles(problem: &Problem, plan: &Plan, gpu: &GpuLimits) -> f32 {
    let (kernel, multiprocessors) = (&plan.kernel, gpu.multiprocessors as f32);
    let element_bytes = problem.dtype.size() as f32;
    let [m, n] = problem.rows().map(|rows| rows as f32);
    let outputs = m * n * problem.matrices() as f32;
    let (steps, slices) = (plan.slice_steps as f32, plan.slices() as f32);

    let mut tile_overhead = kernel.tile_overhead as f32;
    if slices > 1.0 || !kernel.is_persistent() || problem.tiled_output().is_none() {
        let scatter = if problem.epilogue.column_major && slices == 1.0 { 1.5 } else { 1.0 };
        tile_overhead +=
            m.min(kernel.tile[0] as f32) * n.min(kernel.tile[1] as f32) * PATCH_CYCLES * scatter;
    }
    let blocks = (plan.blocks(problem) as f32 / multiprocessors).ceil();
    let rounds = (blocks / kernel.resident as f32).ceil();
    let busy = blocks * steps * kernel.step_busy as f32 + rounds * tile_overhead;
    let waiting = rounds * (steps * kernel.step_alone as f32 + tile_overhead);
    let operand_bytes = [0, 1].map(|side| problem.elements(side) as f32 * element_bytes);
    let memory =
        (operand_bytes[0] + operand_bytes[1]) / (MEMORY_RATE * multiprocessors) + tile_overhead;
    let mut cycles = busy.max(waiting).max(memory) + 0.02 * busy;

    if plan.packing != [Packing::InPlace; 2] {
        let copies = |side: usize| match plan.packing[side] {
            Packing::InPlace => 0.0,
            Packing::Aligned { .. } => 2.0 * operand_bytes[side],
            Packing::Split => 3.0 * operand_bytes[side],
        };
        cycles += LAUNCH + (copies(0) + copies(1)) / (COPY_RATE * multiprocessors);
    }
    if slices > 1.0 {
        cycles += LAUNCH + 50.0 * slices + 4.0 * outputs * slices / (COPY_RATE * multiprocessors);
    }
    cycles
}
