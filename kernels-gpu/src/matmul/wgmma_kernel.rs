//! Matmul on Hopper's tensor cores, for halves and TF32.

use core::marker::PhantomData;

use warpsmith_device::tma::{self, TensorMap};
use warpsmith_device::{Arch, Float, Mbarrier, Param, Shared, bf16, f16, kernel, warp, wgmma};
use warpsmith_tile::{OperandTile, Ring, WarpgroupTile};

use super::TmaParams;
use super::placement::WarpPlacement;
use super::schedule::Work;
use super::tma_operands::{LINE_BYTES, factors};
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

struct Matmul<'a, T, const M: u32, const N: usize>(&'a TmaParams, PhantomData<T>);

struct TileAndBacklog<T, const N: usize> {
    tile: WarpgroupTile<N>,
    backlog: Backlog<T, N>,
}

impl<T: Float, const M: u32, const N: usize> Pipeline for Matmul<'_, T, M, N> {
    const CONSUMERS: u32 = M / Consumer::GROUP_ROWS;
    const STAGE_BYTES: u32 = (M + N as u32) * LINE_BYTES;
    const SCRATCH_BYTES: u32 = M / Consumer::WARP_ROWS * BACKLOG_BYTES;
    const STAGES: u32 = {
        // Every block after the first costs the multiprocessor another reserved kilobyte.
        let block = (Arch::Sm90a.max_shared_bytes() + 1024) / Self::BLOCKS - 1024;
        (block - Self::SCRATCH_BYTES) / (Self::STAGE_BYTES + Ring::BARRIER_BYTES)
    };
    const ASYNCHRONOUS: bool = Self::HALVES;

    type Work = Work;
    type Sums = TileAndBacklog<T, N>;

    #[inline(always)]
    fn cluster_size(&self) -> u32 {
        self.0.cluster_size
    }

    #[inline(always)]
    fn work(&self, round: u32) -> Option<Work> {
        self.0.work(round, Self::TILE)
    }

    #[inline(always)]
    fn steps(&self, work: &Work) -> u32 {
        work.steps
    }

    #[inline(always)]
    fn prepare_loads(&self) {
        self.0.prefetch_maps();
    }

    #[inline(always)]
    fn load(&self, work: &Work, step: u32, stage: Shared<u8>, full: Mbarrier) {
        full.arrive_expecting(self.0.load_bytes(Self::TILE));
        self.0.load::<T>(work, work.first_step + step, Self::TILE, stage, full);
    }

    #[inline(always)]
    fn become_producer(&self) {
        if Self::CONSUMERS > 1 {
            wgmma::shrink_registers::<40>();
        }
    }

    #[inline(always)]
    fn become_consumer(&self) -> Self::Sums {
        if Self::CONSUMERS > 1 {
            wgmma::grow_registers::<232>();
        }
        self.0.zero_unloaded::<T>(Self::TILE, Self::STAGES);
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
        let (tile, keep) = (&mut sums.tile, step > 0);
        // The majors are part of the instruction, so each pair has its own copy of the step.
        match (self.0.lhs.mn_major, Self::HALVES && self.0.rhs.mn_major) {
            (false, false) => Self::step(tile, consumer, stage, [false, false], keep),
            (false, true) => Self::step(tile, consumer, stage, [false, true], keep),
            (true, false) => Self::step(tile, consumer, stage, [true, false], keep),
            (true, true) => Self::step(tile, consumer, stage, [true, true], keep),
        }
    }

    #[inline(always)]
    fn meanwhile(&self, sums: &mut Self::Sums, consumer: Consumer) {
        if Self::HALVES && !sums.backlog.is_empty() {
            sums.backlog.store_one(self.out_map(), own_scratch(consumer));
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
        if Self::HALVES && self.0.stores_tiles {
            sums.backlog.store_all(self.out_map(), memory);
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
            sums.backlog.store_all(self.out_map(), own_scratch(consumer));
            tma::wait_stores::<0>();
        }
    }
}

impl<'a, T: Float, const M: u32, const N: usize> Matmul<'a, T, M, N> {
    const TILE: [u32; 2] = [M, N as u32];
    const HALVES: bool = size_of::<T>() == 2;
    /// Blocks on a multiprocessor. The smallest tile cannot keep one busy alone.
    const BLOCKS: u32 = if N == 64 { 2 } else { 1 };

    #[inline(always)]
    fn out_map(&self) -> Param<'a, TensorMap> {
        Param::of(self.0, &self.0.out_map)
    }

    /// Starts one step's products. TF32 waits for them.
    #[inline(always)]
    fn step(
        tile: &mut WarpgroupTile<N>,
        consumer: Consumer,
        stage: Shared<u8>,
        mn_major: [bool; 2],
        keep: bool,
    ) {
        let (lhs, rhs) = factors::<T>(stage, Self::TILE, mn_major);
        if Self::HALVES || !mn_major[0] {
            let first_row = if Self::CONSUMERS > 1 { consumer.group_row() } else { 0 };
            tile.start_product(&lhs.rows(first_row, Consumer::GROUP_ROWS), &rhs, keep);
        } else {
            // `wgmma` cannot transpose 32-bit elements, but it takes its lhs from registers too.
            let own_rows = lhs.rows(consumer.warp_row(), Consumer::WARP_ROWS);
            tile.start_product(&OperandTile::<T, 16, 32>::load(&own_rows), &rhs, keep);
        }
        if !Self::HALVES {
            wgmma::wait::<0>();
        }
    }
}

#[inline(always)]
fn own_scratch(consumer: Consumer) -> Shared<u8> {
    consumer.scratch.add(consumer.warp * BACKLOG_BYTES)
}
