//! Matmul on the tensor cores, with operands of any strides and alignment.
//!
//! Threads load single elements, side by side along the operand's contiguous axis, and stage them
//! K-major. This suits problems too small or too thin to repay a repacking pass, and sm_75.

use warpsmith_device::{Float, Shared, bf16, f16, kernel};
use warpsmith_tile::{ElementCopy, Fetched, GlobalTile, SharedLayout};

use super::Params;
use super::mma_block::{self, OperandLoader, threads};
use crate::gemm::multistage::Loader;

const STAGES: u32 = 2;
/// The depth of a step.
const STEP_BYTES: u32 = 128;
const WARP_COLUMNS: usize = 32;

const fn shared_bytes(rows: u32, columns: u32) -> u32 {
    STAGES * (rows + columns) * STEP_BYTES
}

/// Tiles of 64x64, of which each warp has 16x32. f32 is rounded to TF32.
#[kernel(
    threads = threads(64, 64, 16, WARP_COLUMNS),
    min_blocks = 2,
    shared = shared_bytes(64, 64),
    tiers = [Sm80, Sm90a],
    for T in [f32, f16, bf16],
)]
pub fn mma_gather<T: Float>(p: &Params<T>) {
    mma_block::run::<T, Gather<T, 64, 64, 16>, 16, WARP_COLUMNS>(p);
}

/// As [`mma_gather`] for sm_75, where it also serves large problems.
#[kernel(
    threads = threads(M, N, WARP_ROWS, WARP_COLUMNS),
    shared = shared_bytes(M, N),
    tiers = [Sm75],
    for (M, N, WARP_ROWS) in [(128, 128, 64), (64, 64, 16)],
)]
pub fn mma_gather_turing<const M: u32, const N: u32, const WARP_ROWS: usize>(p: &Params<f16>) {
    mma_block::run::<f16, Gather<f16, M, N, WARP_ROWS>, WARP_ROWS, WARP_COLUMNS>(p);
}

struct Gather<T, const M: u32, const N: u32, const WARP_ROWS: usize> {
    lhs: ElementCopy<T>,
    rhs: ElementCopy<T>,
}

impl<T: Float, const M: u32, const N: u32, const WARP_ROWS: usize> OperandLoader<T>
    for Gather<T, M, N, WARP_ROWS>
{
    const LHS: SharedLayout<T> = SharedLayout::new(M, STEP_BYTES / size_of::<T>() as u32);
    const RHS: SharedLayout<T> = SharedLayout::new(N, STEP_BYTES / size_of::<T>() as u32);

    #[inline(always)]
    fn new(p: &Params<T>, [lhs, rhs]: &[GlobalTile<T>; 2]) -> Self {
        let threads = threads(M, N, WARP_ROWS, WARP_COLUMNS);
        Gather {
            lhs: ElementCopy::new(lhs, p.mn_major[0], Self::LHS, threads),
            rhs: ElementCopy::new(rhs, p.mn_major[1], Self::RHS, threads),
        }
    }
}

impl<T: Float, const M: u32, const N: u32, const WARP_ROWS: usize> Loader
    for Gather<T, M, N, WARP_ROWS>
{
    const STAGES: u32 = STAGES;
    const STAGE_BYTES: u32 = Self::LHS.bytes() + Self::RHS.bytes();
    const ASYNCHRONOUS: bool = false;

    type Held = [Fetched; 2];

    #[inline(always)]
    fn fetch(&mut self, _: u32, _: Shared<u8>) -> Self::Held {
        let held = [self.lhs.fetch(), self.rhs.fetch()];
        self.lhs.advance([0, Self::LHS.shape()[1]]);
        self.rhs.advance([0, Self::RHS.shape()[1]]);
        held
    }

    #[inline(always)]
    fn deposit(&self, [lhs, rhs]: &Self::Held, stage: Shared<u8>) {
        self.lhs.deposit(lhs, stage);
        self.rhs.deposit(rhs, stage.add(Self::LHS.bytes()));
    }
}
