//! Matmul on Hopper's tensor cores, for halves and TF32.

use core::marker::PhantomData;

use warpsmith_device::{Float, Mbarrier, Shared, bf16, f16, kernel, tma, warp, wgmma};
use warpsmith_tile::WarpgroupTile;

use super::TmaParams;
use super::placement::WarpPlacement;
use super::schedule::Work;
use super::stage::Stage;
use crate::gemm::epilogue::{BACKLOG_BYTES, Backlog};
use crate::gemm::hopper::{self, Consumer, Pipeline};

/// Tiles of `M` by `N`. Halves may be of either major; for f32 the rhs is K-major.
#[kernel(
    threads = Matmul::<T, M, N>::THREADS,
    min_blocks = Matmul::<T, M, N>::BLOCKS,
    shared = Matmul::<T, M, N>::SHARED_BYTES,
    tiers = [Sm90a],
    for T in [f32, f16, bf16],
    for (M, N) in [(128, 256), (128, 192), (128, 128), (64, 128), (64, 64)],
)]
pub fn wgmma<T: Float, const M: u32, const N: usize>(p: &TmaParams) {
    hopper::run(&Matmul::<T, M, N>(p, PhantomData));
}

/// More widths, with which the tiles of a linear layer fill the GPU more evenly. Both operands are
/// K-major, and the results leave only by tensor copies.
#[kernel(
    threads = Matmul::<T, M, N>::THREADS,
    shared = Matmul::<T, M, N>::SHARED_BYTES,
    tiers = [Sm90a],
    for T in [f16, bf16],
    for (M, N) in [
        (64, 80), (64, 96), (64, 112),
        (128, 80), (128, 96), (128, 112), (128, 144), (128, 160), (128, 176), (128, 224),
    ],
)]
pub fn wgmma_linear<T: Float, const M: u32, const N: usize>(p: &TmaParams) {
    hopper::run(&Matmul::<T, M, N>(p, PhantomData));
}

struct Matmul<'a, T, const M: u32, const N: usize>(&'a TmaParams, PhantomData<T>);

struct TileAndBacklog<T, const N: usize> {
    tile: WarpgroupTile<N>,
    backlog: Backlog<T, N>,
}

impl<T: Float, const M: u32, const N: usize> Pipeline for Matmul<'_, T, M, N> {
    const CONSUMERS: u32 = M / Consumer::GROUP_ROWS;
    const STAGE_BYTES: u32 = Self::STAGE.bytes();
    const SCRATCH_BYTES: u32 = M / Consumer::WARP_ROWS * BACKLOG_BYTES;
    const STAGES: u32 = Self::STAGE.count(Self::BLOCKS, Self::SCRATCH_BYTES);
    const ASYNCHRONOUS: bool = Self::HALVES;

    type Work = Work;
    type Sums = TileAndBacklog<T, N>;

    #[inline(always)]
    fn cluster_size(&self) -> u32 {
        self.0.cluster_size
    }

    #[inline(always)]
    fn work(&self, round: u32) -> Option<Work> {
        self.0.work(round, Self::STAGE)
    }

    #[inline(always)]
    fn steps(&self, work: &Work) -> u32 {
        work.steps
    }

    #[inline(always)]
    fn prepare_loads(&self, first: &Work) {
        self.0.prefetch::<T>(first, Self::STAGE, 0);
    }

    #[inline(always)]
    fn load(&self, work: &Work, step: u32, stage: Shared<u8>, full: Mbarrier) {
        full.arrive_expecting(self.0.load_bytes(Self::STAGE));
        self.0.load::<T>(work, work.first_step + step, Self::STAGE, stage, full);
    }

    #[inline(always)]
    fn become_producer(&self) {
        if Self::CONSUMERS > 1 {
            wgmma::shrink_registers::<40>();
        }
    }

    #[inline(always)]
    fn become_consumer(&self, _: Consumer) -> Self::Sums {
        if Self::CONSUMERS > 1 {
            wgmma::grow_registers::<232>();
        }
        self.0.zero_unloaded::<T>(Self::STAGE, Self::STAGES, Consumer::among(Self::CONSUMERS));
        TileAndBacklog { tile: WarpgroupTile::ZERO, backlog: Backlog::EMPTY }
    }

    #[inline(always)]
    fn multiply(
        &self,
        sums: &mut Self::Sums,
        consumer: Consumer,
        _: &Work,
        step: u32,
        stage: Shared<u8>,
    ) {
        Self::STAGE.multiply::<T, N>(&mut sums.tile, consumer, stage, self.0.majors(), step > 0);
    }

    #[inline(always)]
    fn meanwhile(&self, sums: &mut Self::Sums, consumer: Consumer, _: &Work, _: u32) {
        if Self::HALVES && !sums.backlog.is_empty() {
            sums.backlog.store_one(self.0.out_map(), own_scratch(consumer));
        }
        // Were the branch the last thing in the main loop, LLVM would split that loop and peel it.
        warp::sync();
    }

    #[inline(always)]
    fn store(&self, sums: &mut Self::Sums, consumer: Consumer, work: &Work) {
        let (tile, memory) = (sums.tile.settled(), own_scratch(consumer));
        // Two blocks leave registers for one of `sum_slices`, which can then start before they end.
        let placement = WarpPlacement::<T>::new(&self.0.output, work, [consumer.warp_row(), 0])
            .sparing_registers(Self::BLOCKS > 1);
        if Self::HALVES && (!Self::GENERAL || self.0.stores_tiles) {
            sums.backlog.store_all(self.0.out_map(), memory);
            placement.defer(tile, &mut sums.backlog);
        } else {
            placement.store(tile, memory);
            // If the threads met again only where the two branches do, ptxas would take the backlog,
            // and so the whole main loop, for divergent, and keep it off the uniform datapath.
            warp::sync();
            // Already so, but saying it frees the backlog's registers for the code above.
            sums.backlog = Backlog::EMPTY;
        }
    }

    #[inline(always)]
    fn finish(&self, sums: &mut Self::Sums, consumer: Consumer) {
        if Self::HALVES {
            sums.backlog.store_all(self.0.out_map(), own_scratch(consumer));
            tma::wait_stores::<0>();
        }
    }
}

impl<T: Float, const M: u32, const N: usize> Matmul<'_, T, M, N> {
    const HALVES: bool = size_of::<T>() == 2;
    /// Whether it takes any majors and any output.
    const GENERAL: bool = N.is_multiple_of(64);
    const STAGE: Stage = match Self::GENERAL {
        true => Stage::general([M, N as u32], size_of::<T>()),
        false => Stage::k_major([M, N as u32]),
    };
    /// Blocks on a multiprocessor. The smallest tile cannot keep one busy alone.
    const BLOCKS: u32 = if N == 64 { 2 } else { 1 };
}

#[inline(always)]
fn own_scratch(consumer: Consumer) -> Shared<u8> {
    consumer.scratch.add(consumer.warp * BACKLOG_BYTES)
}
