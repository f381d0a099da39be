//! What the `mma.sync` kernels share: how a warp reads a stage, and the block's whole course.

use core::marker::PhantomData;

use warpsmith_device::tma::Swizzle;
use warpsmith_device::{Float, Shared, grid, thread, warp};

use super::Params;
use super::epilogue::Patch;
use super::schedule::Work;
use crate::gemm::multistage::{self, Loader, Product};
use crate::gemm::{MmaOperands, MmaTile, Side};

/// How a kernel lays out a stage: the lhs, then the rhs.
///
/// A K-major operand has a swizzled line for each row. An MN-major one, of halves, has panels of 64
/// rows, each with a swizzled line for each element of depth.
pub(super) trait Staging: Loader {
    /// The swizzle of K-major lines, whose width is the depth of a step.
    const LINES: Swizzle;
    /// Whether each operand is staged MN-major.
    const MN_MAJOR: [bool; 2];
}

/// Threads in a block with a tile of `rows` by `columns`, of which a warp has `m` by `n` blocks.
pub(super) const fn threads(rows: u32, columns: u32, m: usize, n: usize) -> u32 {
    rows / (16 * m as u32) * (columns / (16 * n as u32)) * warp::SIZE
}

/// Multiplies this block's tile of `ROWS` by `COLUMNS`, and stores it.
#[inline(always)]
pub(super) fn run<
    T: Float,
    L: Staging,
    const ROWS: u32,
    const COLUMNS: u32,
    const M: usize,
    const N: usize,
>(
    p: &Params<T>,
    loader: impl Fn(&Work) -> L,
) {
    grid::release_next();
    let work = p.schedule.work(thread::block_idx_x(), ROWS, COLUMNS);
    let (warp, warps_across) = (thread::thread_idx() / warp::SIZE, COLUMNS / (16 * N as u32));
    let (row, column) = (warp / warps_across * 16 * M as u32, warp % warps_across * 16 * N as u32);
    let mut product = WarpProduct::<T, L, M, N> {
        tile: MmaTile::ZERO,
        row,
        rhs_row: ROWS + column,
        staging: PhantomData,
    };
    let mut loader = loader(&work);
    grid::wait_for_previous();
    multistage::run(&mut loader, &mut product, work.steps);

    let (work, patch) =
        (Work { row: work.row + row, column: work.column + column, ..work }, Patch::of_warp(warp));
    let spill =
        |i: usize, j: usize| patch.write_fragments(product.tile.0[i][2 * j..].as_flattened());
    p.epilogue.store_patches::<T>(&work, [M, N / 2], patch, spill);
}

struct WarpProduct<T, L, const M: usize, const N: usize> {
    tile: MmaTile<M, N>,
    /// The warp's first row of each operand, counting from the start of the stage.
    row: u32,
    rhs_row: u32,
    staging: PhantomData<(T, L)>,
}

impl<T: Float, L: Staging, const M: usize, const N: usize> Product for WarpProduct<T, L, M, N> {
    const SLICES: u32 = L::LINES.row_bytes() / 32;

    type Operands = MmaOperands<M, N>;

    #[inline(always)]
    fn read(&self, stage: Shared<u8>, slice: u32) -> MmaOperands<M, N> {
        let lhs = |block| stage.add(offset::<L>(Side::Lhs, self.row, block, slice));
        let rhs = |block| stage.add(offset::<L>(Side::Rhs, self.rhs_row, block, slice));
        MmaOperands::read(L::MN_MAJOR, lhs, rhs)
    }

    #[inline(always)]
    fn multiply(&mut self, operands: &MmaOperands<M, N>) {
        self.tile.multiply::<T>(operands);
    }
}

/// Where this lane points for one slice of the `block`th 16 rows after `first_row`.
///
/// A swizzle is an exclusive or, so the lane's own part is swizzled once, outside the main loop,
/// and the rest is a constant to add or to flip.
#[inline(always)]
fn offset<L: Staging>(side: Side, first_row: u32, block: u32, slice: u32) -> u32 {
    let ((row_half, depth_half), line) = (side.quadrant(), warp::lane() % 8);
    let row_bytes = L::LINES.row_bytes();
    if L::MN_MAJOR[side as usize] {
        let own = Swizzle::Bytes128
            .apply((8 * depth_half + line) * 128 + first_row % 64 * 2 + 16 * row_half);
        ((first_row / 64 * 64 * row_bytes + own) ^ (32 * block)) + slice * 16 * 128
    } else {
        let own = L::LINES.apply((first_row + 8 * row_half + line) * row_bytes + 16 * depth_half);
        (own ^ (32 * slice)) + block * 16 * row_bytes
    }
}
