//! Matmul on the tensor cores, with operands of any strides and alignment.
//!
//! Threads load single elements, with a warp's lanes along the operand's contiguous axis, and stage
//! them K-major. This suits problems too small or too thin to repay a repacking pass, and sm_75.

use warpsmith_device::tma::Swizzle;
use warpsmith_device::{Float, Global, Shared, bf16, f16, kernel, thread};

use super::matrices::from_word;
use super::mma_product::{self, Staging, threads};
use super::schedule::Work;
use super::{Matrices, Params};
use crate::gemm::multistage::Loader;

const LINES: Swizzle = Swizzle::Bytes128;
const STAGES: u32 = 2;
/// No tile gives a thread more elements of an operand.
const MAX_HELD: usize = 32;

const fn shared_bytes(rows: u32, columns: u32) -> u32 {
    STAGES * (rows + columns) * LINES.row_bytes()
}

/// Tiles of 64x64, of which each warp has 16x32. f32 is rounded to TF32.
#[kernel(
    threads = threads(64, 64, 1, 2),
    min_blocks = 2,
    shared = shared_bytes(64, 64),
    tiers = [Sm80, Sm90a],
    for T in [f32, f16, bf16],
    )]
pub fn mma_gather<T: Float>(p: &Params<T>) {
    mma_product::run::<T, _, 64, 64, 1, 2>(p, |work| Gather::<T, 64, 64, 1>::new(p, work));
}

/// As [`mma_gather`] for sm_75, where it also serves large problems; a warp has `16 * BLOCKS` rows.
#[kernel(
    threads = threads(M, N, BLOCKS, 2),
    shared = shared_bytes(M, N),
    tiers = [Sm75],
    for (M, N, BLOCKS) in [(128, 128, 4), (64, 64, 1)],
)]
pub fn mma_gather_turing<const M: u32, const N: u32, const BLOCKS: usize>(p: &Params<f16>) {
    mma_product::run::<f16, _, M, N, BLOCKS, 2>(p, |work| {
        Gather::<f16, M, N, BLOCKS>::new(p, work)
    });
}

struct Gather<T, const M: u32, const N: u32, const BLOCKS: usize> {
    lhs: Cursor<T>,
    rhs: Cursor<T>,
}

impl<T: Float, const M: u32, const N: u32, const BLOCKS: usize> Gather<T, M, N, BLOCKS> {
    const LHS_HELD: u32 = M * Cursor::<T>::STEP / threads(M, N, BLOCKS, 2);
    const RHS_HELD: u32 = N * Cursor::<T>::STEP / threads(M, N, BLOCKS, 2);

    #[inline(always)]
    fn new(p: &Params<T>, work: &Work) -> Self {
        let lhs = Cursor::place(p.mn_major[0], M, Self::LHS_HELD);
        let rhs = Cursor::place(p.mn_major[1], N, Self::RHS_HELD);
        Gather {
            lhs: lhs.on(&p.lhs, work, work.row, p.epilogue.rows, p.depth),
            rhs: rhs.on(&p.rhs, work, work.column, p.epilogue.columns, p.depth),
        }
    }
}

impl<T: Float, const M: u32, const N: u32, const BLOCKS: usize> Loader for Gather<T, M, N, BLOCKS> {
    const STAGES: u32 = STAGES;
    const STAGE_BYTES: u32 = (M + N) * LINES.row_bytes();
    const ASYNCHRONOUS: bool = false;

    type Held = [[u32; MAX_HELD]; 2];

    #[inline(always)]
    fn fetch(&mut self, _: u32, _: Shared<u8>) -> Self::Held {
        [self.lhs.load_step(Self::LHS_HELD), self.rhs.load_step(Self::RHS_HELD)]
    }

    #[inline(always)]
    fn deposit(&self, held: &Self::Held, stage: Shared<u8>) {
        self.lhs.deposit(&held[0][..Self::LHS_HELD as usize], stage);
        self.rhs.deposit(&held[1][..Self::RHS_HELD as usize], stage.add(M * LINES.row_bytes()));
    }
}

impl<T: Float, const M: u32, const N: u32, const BLOCKS: usize> Staging
    for Gather<T, M, N, BLOCKS>
{
    const LINES: Swizzle = LINES;
    const MN_MAJOR: [bool; 2] = [false; 2];
}

/// One thread's run of an operand, moving along K. The run goes across the contiguous axis: along
/// K in an MN-major operand, and down the rows in a K-major one.
struct Cursor<T> {
    mn_major: bool,
    /// Where the run starts in the stage.
    row: u32,
    k: u32,
    from: Global<T>,
    run_stride: u64,
    step_stride: u64,
    /// What is left of the operand from `from` on.
    rows_left: i32,
    depth_left: i32,
}

impl<T: Float> Cursor<T> {
    const STEP: u32 = LINES.row_bytes() / size_of::<T>() as u32;

    /// This thread's run of `len` in a stage of `rows`, on no operand yet.
    #[inline(always)]
    fn place(mn_major: bool, rows: u32, len: u32) -> Self {
        let thread = thread::thread_idx();
        let (row, k) = match mn_major {
            true => (thread % rows, thread / rows * len),
            false => (thread / Self::STEP * len, thread % Self::STEP),
        };
        Cursor {
            mn_major,
            row,
            k,
            from: Global::NULL,
            run_stride: 0,
            step_stride: 0,
            rows_left: 0,
            depth_left: 0,
        }
    }

    #[inline(always)]
    fn on(self, operand: &Matrices<T>, work: &Work, first_row: u32, rows: u32, depth: u32) -> Self {
        let (row, k) = (first_row + self.row, work.first_step * Self::STEP + self.k);
        Cursor {
            from: operand.at(work.batch, row, k),
            run_stride: if self.mn_major { operand.column_stride } else { operand.row_stride },
            step_stride: operand.step(0, Self::STEP),
            rows_left: rows as i32 - row as i32,
            depth_left: depth as i32 - k as i32,
            ..self
        }
    }

    #[inline(always)]
    fn load_step(&mut self, len: u32) -> [u32; MAX_HELD] {
        let (run, other) = if self.mn_major {
            (self.depth_left, self.rows_left)
        } else {
            (self.rows_left, self.depth_left)
        };
        let valid = if other > 0 { run } else { 0 };
        let (mut held, mut from) = ([0; MAX_HELD], self.from);
        for i in 0..len {
            held[i as usize] = from.load_word_if((i as i32) < valid);
            from = from.add(self.run_stride);
        }
        self.from = self.from.add(self.step_stride);
        self.depth_left -= Self::STEP as i32;
        held
    }

    #[inline(always)]
    fn deposit(&self, held: &[u32], operand: Shared<u8>) {
        let first = LINES.apply(self.row * LINES.row_bytes() + self.k * size_of::<T>() as u32);
        if self.mn_major {
            let word = |i: usize| {
                if size_of::<T>() == 2 { held[2 * i] | held[2 * i + 1] << 16 } else { held[i] }
            };
            for vector in 0..held.len() * size_of::<T>() / 16 {
                let words: [u32; 4] = core::array::from_fn(|i| word(4 * vector + i));
                operand.add(first ^ (16 * vector as u32)).cast().store(words);
            }
        } else {
            // The run starts on a multiple of 8 rows, where the swizzle starts again.
            for (i, &value) in held.iter().enumerate() {
                let row = operand.add((first ^ (i as u32 % 8 * 16)) + i as u32 * LINES.row_bytes());
                row.cast().store(from_word::<T>(value));
            }
        }
    }
}
