//! f32 matmul on Hopper's tensor cores, as three TF32 products.
//!
//! With `a = A + a'` and `b = B + b'`, it adds `a'B + Ab' + AB`; the fourth term is under 2^-22 of
//! the last. Tensor cores truncate as they add, a bias that would grow with K, so each step starts
//! from zero and joins the total through an ordinary, rounded addition.

use warpsmith_device::wgmma::{self, Accumulator};
use warpsmith_device::{Mbarrier, Shared, kernel};

use super::TmaParams;
use super::epilogue::Patch;
use super::schedule::Work;
use super::tma_operands::{GROUP_ROWS, LINE_BYTES, SLICES, descriptor};
use crate::gemm::hopper::{self, Consumer, Pipeline};

const M: u32 = 128;
const N: usize = 128;
const TILE: [u32; 2] = [M, N as u32];
/// A stage is the leading parts of both operands, then the trailing ones.
const PART_BYTES: u32 = (M + N as u32) * LINE_BYTES;

/// Tiles of 128x128, from operands that `repack_split` wrote.
#[kernel(threads = Split::THREADS, shared = Split::SHARED_BYTES, tiers = [Sm90a])]
pub fn wgmma_split(p: &TmaParams) {
    hopper::run(&Split(p));
}

struct Split<'a>(&'a TmaParams);

struct Sums {
    step: Accumulator<N>,
    total: [[f32; 4]; N / 8],
}

impl Pipeline for Split<'_> {
    const CONSUMERS: u32 = M / GROUP_ROWS;
    const STAGES: u32 = 3;
    const STAGE_BYTES: u32 = 2 * PART_BYTES;
    const SCRATCH_BYTES: u32 = M / Patch::ROWS * Patch::BYTES;
    const ASYNCHRONOUS: bool = false;

    type Work = Work;
    type Sums = Sums;

    #[inline(always)]
    fn cluster_size(&self) -> u32 {
        self.0.cluster_size
    }

    #[inline(always)]
    fn work(&self, round: u32) -> Option<Work> {
        self.0.work(round, TILE)
    }

    #[inline(always)]
    fn steps(&self, work: &Work) -> u32 {
        work.steps
    }

    #[inline(always)]
    fn load(&self, work: &Work, step: u32, stage: Shared<u8>, full: Mbarrier) {
        full.arrive_expecting(2 * self.0.load_bytes(TILE));
        for part in 0..2 {
            let line = 2 * (work.first_step + step) + part;
            self.0.load::<f32>(work, line, TILE, stage.add(part * PART_BYTES), full);
        }
    }

    #[inline(always)]
    fn become_producer(&self) {
        wgmma::shrink_registers::<40>();
    }

    #[inline(always)]
    fn become_consumer(&self) -> Sums {
        wgmma::grow_registers::<232>();
        self.0.zero_unloaded::<f32>(TILE, 2 * Self::STAGES);
        Sums { step: Accumulator::ZERO, total: [[0.0; 4]; N / 8] }
    }

    #[inline(always)]
    fn multiply(&self, sums: &mut Sums, consumer: Consumer, _: &Work, _: u32, stage: Shared<u8>) {
        let lhs = stage.add(consumer.warpgroup() * GROUP_ROWS * LINE_BYTES);
        let rhs = stage.add(M * LINE_BYTES);
        wgmma::fence();
        // The small terms go first, while the sum is small and truncating it costs nothing.
        for (term, &(lhs_part, rhs_part)) in
            [(PART_BYTES, 0), (0, PART_BYTES), (0, 0)].iter().enumerate()
        {
            for slice in 0..SLICES {
                let a = descriptor::<false>(lhs, slice).advance(lhs_part);
                let b = descriptor::<false>(rhs, slice).advance(rhs_part);
                sums.step.multiply::<f32, false, false>(a, b, term > 0 || slice > 0);
            }
        }
        wgmma::commit();
        wgmma::wait::<0>();
    }

    #[inline(always)]
    fn meanwhile(&self, sums: &mut Sums, _: Consumer) {
        let (total, step) = (sums.total.as_flattened_mut(), sums.step.fragments().as_flattened());
        for i in 0..N / 2 {
            total[i] += step[i];
        }
    }

    #[inline(always)]
    fn store(&self, sums: &mut Sums, consumer: Consumer, work: &Work) {
        let work = Work { row: work.row + consumer.warp * Patch::ROWS, ..*work };
        let patch = Patch(consumer.scratch.add(consumer.warp * Patch::BYTES).cast());
        self.0.epilogue.store_fragments::<f32>(&work, &sums.total, patch);
        sums.total = [[0.0; 4]; N / 8];
    }
}
