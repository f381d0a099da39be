//! Matmul on the tensor cores of sm_80, with aligned operands that `cp.async` loads.

use warpsmith_device::{Float, Shared, bf16, f16, kernel};
use warpsmith_tile::{GlobalTile, SharedLayout, VectorCopy};

use super::Params;
use super::matrices::staged;
use super::mma_block::{self, OperandLoader};
use crate::gemm::multistage::Loader;

const THREADS: u32 = 256;
const STAGES: u32 = 4;
/// The depth of a step.
const STEP_BYTES: u32 = 64;

/// Eight warps, each with a square of `WARP` a side, on a tile of `M` by `N`.
#[kernel(
    threads = THREADS,
    min_blocks = 64 / WARP as u32,
    shared = STAGES * (M + N) * STEP_BYTES,
    tiers = [Sm80],
    for T in [f16, bf16],
    for (M, N, WARP) in [(128, 256, 64), (64, 128, 32)],
    for (LHS_MN, RHS_MN) in [(false, false), (false, true), (true, true)],
)]
pub fn mma_async<
    T: Float,
    const M: u32,
    const N: u32,
    const WARP: usize,
    const LHS_MN: bool,
    const RHS_MN: bool,
>(
    p: &Params<T>,
) {
    mma_block::run::<T, Copies<T, M, N, LHS_MN, RHS_MN>, WARP, WARP>(p);
}

/// As [`mma_async`], for K-major f32 that is rounded to TF32.
#[kernel(
    threads = THREADS,
    min_blocks = 64 / WARP as u32,
    shared = STAGES * (M + N) * STEP_BYTES,
    tiers = [Sm80],
    for (M, N, WARP) in [(128, 256, 64), (64, 128, 32)],
)]
pub fn mma_async_tf32<const M: u32, const N: u32, const WARP: usize>(p: &Params<f32>) {
    mma_block::run::<f32, Copies<f32, M, N, false, false>, WARP, WARP>(p);
}

struct Copies<T, const M: u32, const N: u32, const LHS_MN: bool, const RHS_MN: bool> {
    lhs: VectorCopy<T>,
    rhs: VectorCopy<T>,
    whole_steps: u32,
}

impl<T: Float, const M: u32, const N: u32, const LHS_MN: bool, const RHS_MN: bool> OperandLoader<T>
    for Copies<T, M, N, LHS_MN, RHS_MN>
{
    const LHS: SharedLayout<T> = staged(M, STEP_BYTES / size_of::<T>() as u32, LHS_MN);
    const RHS: SharedLayout<T> = staged(N, STEP_BYTES / size_of::<T>() as u32, RHS_MN);

    #[inline(always)]
    fn new(_: &Params<T>, [lhs, rhs]: &[GlobalTile<T>; 2]) -> Self {
        Copies {
            lhs: VectorCopy::new(lhs, Self::LHS, THREADS),
            rhs: VectorCopy::new(rhs, Self::RHS, THREADS),
            whole_steps: lhs.whole_tiles(Self::LHS.shape()).min(rhs.whole_tiles(Self::RHS.shape())),
        }
    }
}

impl<T: Float, const M: u32, const N: u32, const LHS_MN: bool, const RHS_MN: bool> Loader
    for Copies<T, M, N, LHS_MN, RHS_MN>
{
    const STAGES: u32 = STAGES;
    const STAGE_BYTES: u32 = Self::LHS.bytes() + Self::RHS.bytes();
    const ASYNCHRONOUS: bool = true;

    type Held = ();

    #[inline(always)]
    fn fetch(&mut self, _: u32, stage: Shared<u8>) {
        self.lhs.start(stage);
        self.rhs.start(stage.add(Self::LHS.bytes()));
        self.advance(Self::LHS.shape()[1]);
    }

    #[inline(always)]
    fn whole_steps(&self) -> u32 {
        // With two blocks to a multiprocessor, the loop for whole steps measures slower.
        if M == 128 { self.whole_steps } else { 0 }
    }

    #[inline(always)]
    fn fetch_whole(&mut self, _: u32, stage: Shared<u8>) {
        self.lhs.start_whole(stage);
        self.rhs.start_whole(stage.add(Self::LHS.bytes()));
        self.advance(Self::LHS.shape()[1]);
    }

    #[inline(always)]
    fn deposit(&self, (): &(), _: Shared<u8>) {}
}

impl<T: Float, const M: u32, const N: u32, const LHS_MN: bool, const RHS_MN: bool>
    Copies<T, M, N, LHS_MN, RHS_MN>
{
    #[inline(always)]
    fn advance(&mut self, depth: u32) {
        self.lhs.advance([0, depth]);
        self.rhs.advance([0, depth]);
    }
}
