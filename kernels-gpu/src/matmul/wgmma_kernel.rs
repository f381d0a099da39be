//! Matmul on Hopper's tensor cores, for halves and TF32.

use core::marker::PhantomData;

use warpsmith_device::tma::{self, Swizzle, TensorMap};
use warpsmith_device::wgmma::{self, Accumulator};
use warpsmith_device::{Arch, DType, Float, Mbarrier, Param, Shared, bf16, f16, kernel, warp};

use super::TmaParams;
use super::epilogue::Patch;
use super::schedule::Work;
use super::tile_store::{Backlog, STAGING_BYTES};
use super::tma_operands::{GROUP_ROWS, LINE_BYTES, SLICES, descriptor};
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

struct Sums<const N: usize> {
    tile: Accumulator<N>,
    backlog: Backlog<N>,
}

impl<T: Float, const M: u32, const N: usize> Pipeline for Matmul<'_, T, M, N> {
    const CONSUMERS: u32 = M / GROUP_ROWS;
    const STAGE_BYTES: u32 = (M + N as u32) * LINE_BYTES;
    const SCRATCH_BYTES: u32 = M / Patch::ROWS * STAGING_BYTES;
    const STAGES: u32 = {
        // Every block after the first costs the multiprocessor another reserved kilobyte.
        let block = (Arch::Sm90a.max_shared_bytes() + 1024) / Self::BLOCKS - 1024;
        (block - Self::SCRATCH_BYTES) / (Self::STAGE_BYTES + 16)
    };
    const ASYNCHRONOUS: bool = Self::HALVES;

    type Work = Work;
    type Sums = Sums<N>;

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
    fn become_consumer(&self) -> Sums<N> {
        if Self::CONSUMERS > 1 {
            wgmma::grow_registers::<232>();
        }
        self.0.zero_unloaded::<T>(Self::TILE, Self::STAGES);
        Sums { tile: Accumulator::ZERO, backlog: Backlog::EMPTY }
    }

    #[inline(always)]
    fn multiply(
        &self,
        sums: &mut Sums<N>,
        consumer: Consumer,
        _: &Work,
        step: u32,
        stage: Shared<u8>,
    ) {
        let lhs = stage.add(consumer.warpgroup() * GROUP_ROWS * LINE_BYTES);
        let (rhs, tile, keep) = (stage.add(M * LINE_BYTES), &mut sums.tile, step > 0);
        match (Self::HALVES, self.0.lhs.mn_major, self.0.rhs.mn_major) {
            (true, true, true) => multiply_staged::<T, N, true, true>(tile, lhs, rhs, keep),
            (true, true, false) => multiply_staged::<T, N, true, false>(tile, lhs, rhs, keep),
            (true, false, true) => multiply_staged::<T, N, false, true>(tile, lhs, rhs, keep),
            (false, true, _) => multiply_turned(tile, consumer.warp, stage, rhs, keep),
            _ => multiply_staged::<T, N, false, false>(tile, lhs, rhs, keep),
        }
    }

    #[inline(always)]
    fn meanwhile(&self, sums: &mut Sums<N>, consumer: Consumer) {
        if Self::HALVES && !sums.backlog.is_empty() {
            sums.backlog.store_one(self.out_map(), staging(consumer));
        }
    }

    #[inline(always)]
    fn store(&self, sums: &mut Sums<N>, consumer: Consumer, work: &Work) {
        let (epilogue, fragments) = (&self.0.epilogue, sums.tile.fragments());
        let work = Work { row: work.row + consumer.warp * Patch::ROWS, ..*work };
        if Self::HALVES && self.0.stores_tiles {
            sums.backlog.store_all(self.out_map(), staging(consumer));
            if !epilogue.is_plain() {
                epilogue.finish_linear::<T>(work.column, fragments);
            }
            sums.backlog.fill::<T>(fragments, &work, epilogue.rows, epilogue.columns);
        } else {
            epilogue.store_fragments::<T>(&work, fragments, Patch(staging(consumer).cast()));
            // If the lanes met again only where the two branches do, ptxas would take the backlog,
            // and so the whole main loop, for divergent, and keep it off the uniform datapath.
            warp::sync();
            // Already so, but saying it frees the backlog's registers for the code above.
            sums.backlog = Backlog::EMPTY;
        }
    }

    #[inline(always)]
    fn finish(&self, sums: &mut Sums<N>, consumer: Consumer) {
        if Self::HALVES {
            sums.backlog.store_all(self.out_map(), staging(consumer));
            tma::wait_stores::<0>();
        }
    }
}

impl<'a, T: Float, const M: u32, const N: usize> Matmul<'a, T, M, N> {
    const TILE: [u32; 2] = [M, N as u32];
    const HALVES: bool = !matches!(T::DTYPE, DType::F32);
    /// Blocks on a multiprocessor. The smallest tile cannot keep one busy alone.
    const BLOCKS: u32 = if N == 64 { 2 } else { 1 };

    #[inline(always)]
    fn out_map(&self) -> Param<'a, TensorMap> {
        Param::of(self.0, &self.0.out_map)
    }
}

#[inline(always)]
fn staging(consumer: Consumer) -> Shared<u8> {
    consumer.scratch.add(consumer.warp * STAGING_BYTES)
}

/// One step, with both operands read from shared memory. TF32 waits for it.
#[inline(always)]
fn multiply_staged<T: Float, const N: usize, const LHS_MN: bool, const RHS_MN: bool>(
    tile: &mut Accumulator<N>,
    lhs: Shared<u8>,
    rhs: Shared<u8>,
    keep: bool,
) {
    wgmma::fence();
    for slice in 0..SLICES {
        let (a, b) = (descriptor::<LHS_MN>(lhs, slice), descriptor::<RHS_MN>(rhs, slice));
        tile.multiply::<T, LHS_MN, RHS_MN>(a, b, keep || slice > 0);
    }
    wgmma::commit();
    if T::DTYPE == DType::F32 {
        wgmma::wait::<0>();
    }
}

/// One TF32 step with an MN-major lhs. `wgmma` cannot transpose 32-bit elements, but it takes its
/// lhs from registers too, and those can be filled in any order.
#[inline(always)]
fn multiply_turned<const N: usize>(
    tile: &mut Accumulator<N>,
    warp: u32,
    lhs: Shared<u8>,
    rhs: Shared<u8>,
    keep: bool,
) {
    let (row, depth) = (warp * 16 + warp::lane() / 4, warp::lane() % 4);
    let panel = lhs.add(row / 32 * 32 * LINE_BYTES);
    // Odd lanes read their two depths in the other order, which avoids bank conflicts.
    let swapped = depth % 2 == 1;
    let first =
        Swizzle::Bytes128.apply((depth + 4 * u32::from(swapped)) * LINE_BYTES + row % 32 * 4);
    let (eight_rows, four_deep) = (32, Swizzle::Bytes128.apply(4 * LINE_BYTES));
    let mut fragments = [[0u32; 4]; SLICES as usize];
    for slice in 0..SLICES {
        let read =
            |flip: u32| panel.add(first ^ flip).add(slice * 8 * LINE_BYTES).cast::<u32>().load();
        let (a, b, c, d) =
            (read(0), read(eight_rows), read(four_deep), read(four_deep ^ eight_rows));
        fragments[slice as usize] = if swapped { [c, d, a, b] } else { [a, b, c, d] };
    }
    wgmma::fence();
    for slice in 0..SLICES {
        let b = descriptor::<false>(rhs, slice);
        tile.multiply_registers::<f32, false>(fragments[slice as usize], b, keep || slice > 0);
    }
    wgmma::commit();
    wgmma::wait::<0>();
}
