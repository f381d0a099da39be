//! The end of a split of K: adds the slices' sums, always in the same order.

use warpsmith_device::{Float, Global, bf16, f16, grid, kernel, thread};

use super::MatrixOutput;
use super::destination::MatrixRoute;
use crate::index::Divisor;

/// The parameters of [`sum_slices`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct SliceParams {
    /// Contiguous sums by slice, matrix, row and column, with rows padded to whole quads.
    pub partial: Global<[f32; 4]>,
    /// Where their totals go.
    pub output: MatrixOutput,
    /// The number of slices.
    pub slices: u32,
    /// Quads in a slice: one for each thread.
    pub quads: u32,
    /// Quads in a row.
    pub row_quads: Divisor,
    /// M.
    pub rows: Divisor,
    /// The size of the inner batch axis.
    pub inner_batch: Divisor,
}

impl SliceParams {
    /// Threads in a block.
    pub const THREADS: u32 = 128;
}

/// Each thread totals four neighbouring columns, with the loads of a `BATCH` of slices in flight. Many slices
/// mean few threads to hide the latency, and few slices many threads, which a short batch leaves room for.
#[kernel(
    threads = SliceParams::THREADS,
    min_blocks = if BATCH == 4 { 12 } else { 4 },
    for T in [f32, f16, bf16],
    for BATCH in [4, 16],
)]
pub fn sum_slices<T: Float, const BATCH: usize>(p: &SliceParams) {
    grid::release_next();
    let quad = thread::index_1d() as u32;
    if quad >= p.quads {
        return;
    }
    let (line, column) = p.row_quads.div_rem(quad);
    let (matrix, row) = p.rows.div_rem(line);
    let (outer, inner) = p.inner_batch.div_rem(matrix);
    grid::wait_for_previous();

    let (mut sums, mut at) = ([0.0; 4], p.partial.add(quad));
    for round in 0..p.slices.div_ceil(BATCH as u32) {
        let mut terms = [[0.0; 4]; BATCH];
        for i in 0..BATCH {
            if round * (BATCH as u32) + (i as u32) < p.slices {
                terms[i] = at.load();
            }
            at = at.add(p.quads);
        }
        for term in &terms {
            for i in 0..4 {
                sums[i] += term[i];
            }
        }
    }
    let route = MatrixRoute { batch: [outer, inner], first: [row, 4 * column], step: [0, 1] };
    p.output.epilogue(0).write::<T, 4>(0, route, p.output.columns - 4 * column, sums);
}
