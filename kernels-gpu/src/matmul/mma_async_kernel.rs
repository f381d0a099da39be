//! Matmul on the tensor cores of sm_80, with aligned operands that `cp.async` loads.

use warpsmith_device::tma::Swizzle;
use warpsmith_device::{Float, Global, Shared, bf16, cp_async, f16, kernel, thread};

use super::mma_product::{self, Staging};
use super::schedule::Work;
use super::{Matrices, Params};
use crate::gemm::multistage::Loader;

const THREADS: u32 = 256;
const STAGES: u32 = 4;
const LINES: Swizzle = Swizzle::Bytes64;
/// The block copies this many rows of an operand at once, 16 bytes a thread.
const PANEL_ROWS: u32 = THREADS * 16 / LINES.row_bytes();

const fn stage_bytes(blocks: usize) -> u32 {
    96 * blocks as u32 * LINES.row_bytes()
}

/// Eight warps, each with a square of `BLOCKS` 16x16 blocks a side, on a tile of `M` by `N`.
#[kernel(
    threads = THREADS,
    min_blocks = 4 / BLOCKS as u32,
    shared = STAGES * stage_bytes(BLOCKS),
    tiers = [Sm80],
    for T in [f16, bf16],
    for (M, N, BLOCKS) in [(128, 256, 4), (64, 128, 2)],
    for (LHS_MN, RHS_MN) in [(false, false), (false, true), (true, true)],
)]
pub fn mma_async<
    T: Float,
    const M: u32,
    const N: u32,
    const BLOCKS: usize,
    const LHS_MN: bool,
    const RHS_MN: bool,
>(
    p: &Params<T>,
) {
    mma_product::run::<T, _, M, N, BLOCKS, BLOCKS>(p, |work| {
        Copies::<T, M, N, LHS_MN, RHS_MN>::new(p, work)
    });
}

/// As [`mma_async`], for K-major f32 that is rounded to TF32.
#[kernel(
    threads = THREADS,
    min_blocks = 4 / BLOCKS as u32,
    shared = STAGES * stage_bytes(BLOCKS),
    tiers = [Sm80],
    for (M, N, BLOCKS) in [(128, 256, 4), (64, 128, 2)],
)]
pub fn mma_async_tf32<const M: u32, const N: u32, const BLOCKS: usize>(p: &Params<f32>) {
    mma_product::run::<f32, _, M, N, BLOCKS, BLOCKS>(p, |work| {
        Copies::<f32, M, N, false, false>::new(p, work)
    });
}

struct Copies<T, const M: u32, const N: u32, const LHS_MN: bool, const RHS_MN: bool> {
    lhs: Cursor<T, M, LHS_MN>,
    rhs: Cursor<T, N, RHS_MN>,
}

impl<T, const M: u32, const N: u32, const LHS_MN: bool, const RHS_MN: bool>
    Copies<T, M, N, LHS_MN, RHS_MN>
{
    #[inline(always)]
    fn new(p: &Params<T>, work: &Work) -> Self {
        Copies {
            lhs: Cursor::new(&p.lhs, work, work.row, p.epilogue.rows, p.depth),
            rhs: Cursor::new(&p.rhs, work, work.column, p.epilogue.columns, p.depth),
        }
    }
}

impl<T, const M: u32, const N: u32, const LHS_MN: bool, const RHS_MN: bool> Loader
    for Copies<T, M, N, LHS_MN, RHS_MN>
{
    const STAGES: u32 = STAGES;
    const STAGE_BYTES: u32 = (M + N) * LINES.row_bytes();
    const ASYNCHRONOUS: bool = true;

    type Held = ();

    #[inline(always)]
    fn fetch(&mut self, _: u32, stage: Shared<u8>) {
        self.lhs.copy_step(stage);
        self.rhs.copy_step(stage.add(M * LINES.row_bytes()));
    }

    #[inline(always)]
    fn deposit(&self, (): &(), _: Shared<u8>) {}
}

impl<T, const M: u32, const N: u32, const LHS_MN: bool, const RHS_MN: bool> Staging
    for Copies<T, M, N, LHS_MN, RHS_MN>
{
    const LINES: Swizzle = LINES;
    const MN_MAJOR: [bool; 2] = [LHS_MN, RHS_MN];
}

/// One thread's 16 bytes of each panel of an operand, moving along K.
struct Cursor<T, const ROWS: u32, const MN_MAJOR: bool> {
    from: Global<T>,
    panel_stride: u64,
    step_stride: u64,
    to: u32,
    /// What is left of the operand from `from` on, in elements.
    rows_left: i32,
    depth_left: i32,
}

impl<T, const ROWS: u32, const MN_MAJOR: bool> Cursor<T, ROWS, MN_MAJOR> {
    const VECTOR: u32 = 16 / size_of::<T>() as u32;
    const STEP: u32 = LINES.row_bytes() / size_of::<T>() as u32;

    #[inline(always)]
    fn new(operand: &Matrices<T>, work: &Work, first_row: u32, rows: u32, depth: u32) -> Self {
        let (thread, lines) =
            (thread::thread_idx(), if MN_MAJOR { Swizzle::Bytes128 } else { LINES });
        let vectors = lines.row_bytes() / 16;
        let (line, along) = (thread / vectors, thread % vectors * Self::VECTOR);
        let (row, k) = if MN_MAJOR { (along, line) } else { (line, along) };
        let (row, k) = (first_row + row, work.first_step * Self::STEP + k);
        Cursor {
            from: operand.at(work.batch, row, k),
            panel_stride: if MN_MAJOR { PANEL_ROWS.into() } else { operand.step(PANEL_ROWS, 0) },
            step_stride: if MN_MAJOR { operand.step(0, Self::STEP) } else { Self::STEP.into() },
            to: lines.apply(16 * thread),
            rows_left: rows as i32 - row as i32,
            depth_left: depth as i32 - k as i32,
        }
    }

    #[inline(always)]
    fn copy_step(&mut self, operand: Shared<u8>) {
        for panel in 0..ROWS / PANEL_ROWS {
            let rows_left = self.rows_left - (panel * PANEL_ROWS) as i32;
            let (along, lines) =
                if MN_MAJOR { (rows_left, self.depth_left) } else { (self.depth_left, rows_left) };
            let valid = if lines > 0 { along.clamp(0, Self::VECTOR as i32) as u32 } else { 0 };
            let to = operand.add(self.to + panel * 16 * THREADS).cast();
            let from = self.from.add(u64::from(panel) * self.panel_stride);
            cp_async::copy::<T, 16>(to, from, valid * size_of::<T>() as u32);
        }
        self.from = self.from.add(self.step_stride);
        self.depth_left -= Self::STEP as i32;
    }
}
