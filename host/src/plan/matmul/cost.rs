//! The estimated time of a plan, in cycles of an H100.
//!
//! The constants here and in [`Kernel`](super::Kernel) are a least-squares fit to the times of every
//! plan on a few hundred random shapes. On other GPUs only their ratios matter.

use super::outline::{Outline, Store};
use super::{Packing, Plan, Unit};
use crate::limits::GpuLimits;

/// Bytes in a cycle for each multiprocessor: from memory, in a repacking, and of partial sums.
const MEMORY_RATE: f32 = 12.0;
const REPACK_RATE: f32 = 12.5;
const PARTIAL_RATE: f32 = 10.1;

/// The part of an operand that comes from memory again when many clusters read it.
const REREAD: f32 = 0.23;

/// What a repacking, a sum of slices and each of those slices add.
const REPACK: f32 = 1680.0;
const SUM: f32 = 2170.0;
const SLICE: f32 = 50.0;

/// What a cluster launch adds, for tiles of 64 rows and for taller ones.
const CLUSTER: [f32; 2] = [1500.0, 1000.0];

/// A warp's store of 16x32 sums: by TMA, straight from its registers, and through shared memory.
const TILED_STORE: f32 = 150.0;
const PAIRED_STORE: f32 = 440.0;
const PATCH_STORE: f32 = 830.0;

/// One line through TMA; and the factors if it starts inside a cache line, if it starts inside a
/// 32-byte sector, and if a cluster shares it.
const LINE: f32 = 2.0;
const SPLIT_LINES: f32 = 1.3;
const SPLIT_SECTORS: f32 = 2.07;
const SHARED: f32 = 0.43;

/// The factor on a step of the FMA kernel that cannot load vectors.
const SCALAR_LOADS: f32 = 1.45;

pub(super) fn cycles(problem: &Outline, plan: &Plan, gpu: &GpuLimits) -> f32 {
    let (kernel, multiprocessors) = (&plan.kernel, gpu.multiprocessors as f32);
    let operand_bytes =
        [0, 1].map(|side| problem.sides[side].elements as f32 * problem.dtype.size() as f32);
    let outputs =
        problem.rows().map(|rows| rows as f32).iter().product::<f32>() * problem.matrices as f32;
    let slices = plan.slices() as f32;

    let blocks = plan.blocks(problem.matrices).div_ceil(gpu.multiprocessors.into());
    let (rounds, blocks) = (blocks.div_ceil(kernel.resident.into()) as f32, blocks as f32);
    let step = soft_max(blocks * step_busy(problem, plan), rounds * kernel.step_alone);
    let overhead = kernel.tile_overhead + store(problem, plan);
    let tiles = plan.slice_steps as f32 * step + rounds * overhead;
    let written = if slices > 1.0 { 0.0 } else { outputs * problem.dtype.size() as f32 };
    let read =
        |side: usize| operand_bytes[side] * (1.0 + REREAD - REREAD / plan.tiles[1 - side] as f32);
    let last_stores = overhead * blocks.min(kernel.resident as f32);
    let memory = (read(0) + read(1) + written) / (MEMORY_RATE * multiprocessors) + last_stores;
    let mut cycles = kernel.launch + soft_max(tiles * tiles, memory * memory).sqrt();

    if plan.cluster > 1 {
        cycles += CLUSTER[usize::from(kernel.tile[0] > 64)];
    }
    if plan.packing != [Packing::InPlace; 2] {
        let moved = |side: usize| match plan.packing[side] {
            Packing::InPlace => 0.0,
            Packing::Aligned { .. } => 2.0 * operand_bytes[side],
            Packing::Split => 3.0 * operand_bytes[side],
        };
        cycles += REPACK + (moved(0) + moved(1)) / (REPACK_RATE * multiprocessors);
    }
    if slices > 1.0 {
        cycles += SUM + slices * (SLICE + 4.0 * outputs / (PARTIAL_RATE * multiprocessors));
    }
    cycles
}

/// The time of two activities that overlap, but not perfectly.
fn soft_max(a: f32, b: f32) -> f32 {
    (f64::from(a).powi(4) + f64::from(b).powi(4)).sqrt().sqrt() as f32
}

/// How long one block's step occupies its multiprocessor.
fn step_busy(problem: &Outline, plan: &Plan) -> f32 {
    let (kernel, rows) = (&plan.kernel, problem.rows());
    let loads_vectors =
        |side: usize| problem.sides[side].aligned && rows[side] >= kernel.tile[side];
    let lines = |side: usize| {
        let factor = match problem.sides[side].pitch_alignment {
            _ if plan.packing[side] != Packing::InPlace => 1.0,
            ..=16 => SPLIT_SECTORS,
            32 | 64 => SPLIT_LINES,
            _ => 1.0,
        };
        rows[side].min(kernel.tile[side]) as f32 * factor
    };
    let copies = || LINE * (lines(0) + lines(1) * if plan.cluster > 1 { SHARED } else { 1.0 });
    match kernel.unit {
        Unit::Wgmma => soft_max(kernel.step_busy, copies()),
        Unit::WgmmaSplit => soft_max(kernel.step_busy, 2.0 * copies()),
        Unit::Fma if !(loads_vectors(0) && loads_vectors(1)) => kernel.step_busy * SCALAR_LOADS,
        _ => kernel.step_busy,
    }
}

/// How long the busiest warp takes to store its part of a tile.
fn store(problem: &Outline, plan: &Plan) -> f32 {
    let (kernel, [m, n]) = (&plan.kernel, problem.rows());
    let (down, across) = (m.min(kernel.tile[0]).div_ceil(16), n.min(kernel.tile[1]).div_ceil(32));
    if kernel.unit == Unit::Dot {
        return 0.0;
    }
    if !kernel.is_persistent() {
        let warps = if kernel.unit == Unit::Fma { 4 } else { 8 };
        return (down * across).min(kernel.tile[0] * kernel.tile[1] / (16 * 32 * warps)) as f32
            * PATCH_STORE;
    }
    let each = match plan.slices() {
        1 if problem.store() == Store::Tiles => TILED_STORE,
        1 if problem.store() == Store::Pairs => PAIRED_STORE,
        2.. if n.is_multiple_of(2) && !problem.column_major => PAIRED_STORE,
        _ => PATCH_STORE,
    };
    across as f32 * each
}
