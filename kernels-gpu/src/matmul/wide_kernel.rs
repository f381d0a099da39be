//! Matmul on Hopper's tensor cores for a costly epilogue after a long depth.
//!
//! Only the widest tile keeps the tensor cores busy without waiting for L2, and its sums fill the
//! registers of both warpgroups. So half of them are finished at once, and half behind the next tile.

use core::marker::PhantomData;

use warpsmith_device::{
    Float, Mbarrier, Param, Shared, bf16, f16, kernel, opaque, tma, warp, wgmma,
};
use warpsmith_tile::WarpgroupTile;

use super::TmaParams;
use super::placement::WarpPlacement;
use super::schedule::Work;
use super::stage::Stage;
use crate::gemm::epilogue::Unfinished;
use crate::gemm::hopper::{self, Consumer, Pipeline};

/// The columns of [`wgmma_wide`]'s sums.
pub const WIDE_COLUMNS: u32 = 256;

const M: u32 = 128;
const N: usize = WIDE_COLUMNS as usize;
const WARPS: u32 = M / Consumer::WARP_ROWS;

/// Tiles of 128 by 256 sums, for halves that TMA can store. If `GATED`, the right half of them
/// multiplies the left. The last `HELD` columns of the results, half of them, wait for the next tile.
#[kernel(
    threads = Wide::<T, HELD, GATED>::THREADS,
    shared = Wide::<T, HELD, GATED>::SHARED_BYTES,
    tiers = [Sm90a],
    for T in [f16, bf16],
    for (HELD, GATED) in [(128, false), (64, true)],
)]
pub fn wgmma_wide<T: Float, const HELD: usize, const GATED: bool>(p: &TmaParams) {
    hopper::run(&Wide::<T, HELD, GATED>(p, PhantomData));
}

struct Wide<'a, T, const HELD: usize, const GATED: bool>(&'a TmaParams, PhantomData<T>);

struct TileAndPrevious<T, const HELD: usize, const GATED: bool> {
    tile: WarpgroupTile<N>,
    previous: Unfinished<T, HELD, GATED>,
}

impl<T: Float, const HELD: usize, const GATED: bool> Pipeline for Wide<'_, T, HELD, GATED> {
    const CONSUMERS: u32 = M / Consumer::GROUP_ROWS;
    const STAGE_BYTES: u32 = Self::STAGE.bytes();
    const SCRATCH_BYTES: u32 = WARPS * Unfinished::<T, HELD, GATED>::BYTES;
    const STAGES: u32 = Self::STAGE.count(1, Self::SCRATCH_BYTES);

    type Work = Work;
    type Sums = TileAndPrevious<T, HELD, GATED>;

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
        self.0.load::<T>(work, step, Self::STAGE, stage, full);
    }

    #[inline(always)]
    fn become_producer(&self) {
        wgmma::shrink_registers::<24>();
    }

    #[inline(always)]
    fn become_consumer(&self, consumer: Consumer) -> Self::Sums {
        wgmma::grow_registers::<240>();
        self.0.zero_unloaded::<T>(Self::STAGE, Self::STAGES, Consumer::among(Self::CONSUMERS));
        let previous = Unfinished::new(consumer.scratch, consumer.warp, WARPS);
        TileAndPrevious { tile: WarpgroupTile::ZERO, previous }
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

    /// A piece of the previous tile with each step, and then the fetch of this one's addends.
    #[inline(always)]
    fn meanwhile(&self, sums: &mut Self::Sums, consumer: Consumer, work: &Work, step: u32) {
        // A piece takes longer than the other warpgroup's step, so the two alternate if there is time.
        let alternates = work.steps >= 2 * Self::PIECES;
        let turns_over = step == (Self::PIECES << u32::from(alternates)).min(work.steps - 1);
        let has_turn =
            !alternates || (step + consumer.group_row() / Consumer::GROUP_ROWS).is_multiple_of(2);
        self.store_pieces(
            &mut sums.previous,
            if turns_over { Self::PIECES } else { u32::from(has_turn) },
        );
        if turns_over {
            self.expect(&sums.previous, &self.placement(consumer, work, 0));
        }
        warp::sync();
    }

    #[inline(always)]
    fn store(&self, sums: &mut Self::Sums, consumer: Consumer, work: &Work) {
        let (tile, previous) = (sums.tile.settled(), &mut sums.previous);
        previous.fill(tile, 0, self.placement(consumer, work, 0).corner());
        self.store_pieces(previous, Self::PIECES);
        let rest = self.placement(consumer, work, HELD as u32);
        self.expect(previous, &rest);
        previous.fill(tile, HELD, rest.corner());
    }

    #[inline(always)]
    fn finish(&self, sums: &mut Self::Sums, _: Consumer) {
        self.store_pieces(&mut sums.previous, Self::PIECES);
        tma::wait_stores::<0>();
    }
}

impl<T: Float, const HELD: usize, const GATED: bool> Wide<'_, T, HELD, GATED> {
    const STAGE: Stage = Stage::with_weights([M, N as u32], size_of::<T>(), 1, GATED);
    const PIECES: u32 = Unfinished::<T, HELD, GATED>::PIECES;

    #[inline(always)]
    fn placement(&self, consumer: Consumer, work: &Work, column: u32) -> WarpPlacement<'_, T> {
        // No registers are left for addresses that are worked out ahead of the main loop.
        let (row, batch) = (opaque(work.row), [opaque(work.batch[0]), opaque(work.batch[1])]);
        let work = Work { row, column: opaque(work.column), batch, ..*work };
        WarpPlacement::new(&self.0.output, &work, [consumer.warp_row(), column])
    }

    /// Starts fetching what is added to the sums of that place.
    #[inline(always)]
    fn expect(&self, previous: &Unfinished<T, HELD, GATED>, placement: &WarpPlacement<'_, T>) {
        if self.0.output.bias.is_present() {
            previous.expect_bias(&placement.bias(false));
        }
        if self.0.output.residual.is_present() {
            previous.expect_residual(
                Param::of(self.0, &self.0.residual_map),
                placement.residual_corner(),
            );
        }
    }

    #[inline(always)]
    fn store_pieces(&self, previous: &mut Unfinished<T, HELD, GATED>, pieces: u32) {
        previous.store(pieces, &self.0.output.epilogue(0), self.0.out_map());
    }
}
