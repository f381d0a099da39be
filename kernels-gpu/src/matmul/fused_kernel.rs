//! Matmul on Hopper's tensor cores, with the whole epilogue behind the next tile's products.
//!
//! Two warpgroups take whole tiles in turn: while one multiplies, the other finishes its sums. One thread
//! loads the operands for both, and another, the courier of an [`Outbox`], moves residuals and results.

use core::marker::PhantomData;

use warpsmith_device::{Float, Param, Shared, bf16, f16, grid, kernel, rolled, tma, warp, wgmma};
use warpsmith_tile::{Ring, RingReader, RingWriter, Turns, WarpgroupTile};

use super::TmaParams;
use super::placement::WarpPlacement;
use super::schedule::Work;
use super::stage::Stage;
use crate::gemm::epilogue::Outbox;
use crate::gemm::hopper::{Consumer, WARPS_IN_GROUP};

/// Tiles of 128 by `N`, for halves that TMA can store.
#[kernel(
    threads = 3 * wgmma::THREADS,
    shared = Fused::<T, N, N>::SHARED_BYTES,
    tiers = [Sm90a],
    for T in [f16, bf16],
    for N in [80, 96, 128, 160, 192],
)]
pub fn wgmma_fused<T: Float, const N: usize>(p: &TmaParams) {
    Fused::<T, N, N>(p, PhantomData).run();
}

/// As [`wgmma_fused`], where the right half of the sums multiplies the left.
#[kernel(
    threads = 3 * wgmma::THREADS,
    shared = Fused::<T, N, RESULTS>::SHARED_BYTES,
    tiers = [Sm90a],
    for T in [f16, bf16],
    for (N, RESULTS) in [(128, 64)],
)]
pub fn wgmma_fused_gated<T: Float, const N: usize, const RESULTS: usize>(p: &TmaParams) {
    Fused::<T, N, RESULTS>(p, PhantomData).run();
}

struct Fused<'a, T, const N: usize, const RESULTS: usize>(&'a TmaParams, PhantomData<T>);

impl<T: Float, const N: usize, const RESULTS: usize> Fused<'_, T, N, RESULTS> {
    const STAGE: Stage = Stage::with_weights([128, N as u32], size_of::<T>(), 1, N > RESULTS);
    const OUTBOX_BYTES: u32 = Outbox::<T, RESULTS>::BYTES;
    const STAGES: u32 = Self::STAGE.count(1, Self::OUTBOX_BYTES);
    const RING_BYTES: u32 = Self::STAGES * Self::STAGE.bytes();
    const SHARED_BYTES: u32 =
        Self::RING_BYTES + Self::OUTBOX_BYTES + Self::STAGES * Ring::BARRIER_BYTES;

    #[inline(always)]
    fn run(&self) {
        grid::release_next();
        let (warp, after_ring) = (warp::uniform_index(), Shared::base().add(Self::RING_BYTES));
        let outbox = Outbox::open(after_ring);
        let barriers = after_ring.add(Self::OUTBOX_BYTES);
        let ring = Ring::new(Shared::base(), Self::STAGES, Self::STAGE.bytes(), barriers)
            .across_cluster(self.0.cluster_size);
        ring.open(1, WARPS_IN_GROUP);

        if warp < WARPS_IN_GROUP {
            wgmma::shrink_registers::<24>();
            if warp == 0 && warp::elect() {
                self.load(ring.writer());
            } else if warp == 1 && warp::elect() {
                self.carry(outbox);
            }
        } else {
            wgmma::grow_registers::<240>();
            self.consume(ring.reader(), outbox, warp - WARPS_IN_GROUP);
        }
    }

    #[inline(always)]
    fn work(&self, round: u32) -> Option<Work> {
        self.0.work(round, Self::STAGE)
    }

    #[inline(always)]
    fn placement(&self, work: &Work) -> WarpPlacement<'_, T> {
        WarpPlacement::new(&self.0.output, work, [0, 0])
    }

    #[inline(always)]
    fn load(&self, mut stages: RingWriter) {
        let (p, mut round, mut next) = (self.0, 0, self.work(0));
        if let Some(first) = &next {
            p.prefetch::<T>(first, Self::STAGE, 0);
        }
        grid::wait_for_previous();
        while let Some(work) = next {
            for step in 0..work.steps {
                let (stage, full) = stages.wait_empty();
                full.arrive_expecting(p.load_bytes(Self::STAGE));
                p.load::<T>(&work, step, Self::STAGE, stage, full);
            }
            round += 1;
            next = self.work(round);
        }
        stages.close();
    }

    /// Slab by slab, ships a tile's results and offers their place to the next tile.
    #[inline(always)]
    fn carry(&self, outbox: Outbox<T, RESULTS>) {
        let p = self.0;
        let residual = p.output.residual.is_present().then(|| Param::of(p, &p.residual_map));
        let (mut round, mut previous, mut next) = (0, None, self.work(0));
        grid::wait_for_previous();
        while previous.is_some() || next.is_some() {
            for slab in rolled(0..Outbox::<T, RESULTS>::SLABS) {
                if let Some(corner) = previous {
                    outbox.ship(round - 1, slab, p.out_map(), corner);
                }
                if let Some(work) = &next {
                    tma::wait_stores::<0>();
                    outbox.offer(round, slab, residual, self.placement(work).residual_corner());
                }
            }
            round += 1;
            (previous, next) = (next.map(|work| self.placement(&work).corner()), self.work(round));
        }
        tma::wait_stores::<0>();
    }

    /// `warp` counts those of both warpgroups.
    #[inline(always)]
    fn consume(&self, mut stages: RingReader, outbox: Outbox<T, RESULTS>, warp: u32) {
        let (p, group) = (self.0, warp / WARPS_IN_GROUP);
        p.zero_unloaded::<T>(Self::STAGE, Self::STAGES, Consumer::among(2));
        grid::wait_for_previous();
        let (turns, mut round) = (Turns::join(group), group);
        while let Some(work) = self.work(round) {
            if p.output.bias.is_present() {
                let bias = self.placement(&work).bias(p.bias_is_per_row);
                outbox.expect_bias(warp, &bias, p.bias_is_per_row);
            }
            // All tiles have as many steps, for the depth is never split.
            stages.skip(if round > 0 { work.steps } else { 0 });
            let mut halves = [WarpgroupTile::<N>::ZERO, WarpgroupTile::ZERO];
            turns.take(
                #[inline(always)]
                || self.multiply(&mut halves, &mut stages, work.steps),
            );
            wgmma::wait::<0>();
            stages.release();
            let [upper, lower] = &mut halves;
            outbox.finish(
                round,
                warp,
                [upper.settled(), lower.settled()],
                &p.epilogue(),
                p.bias_is_per_row,
            );
            round += 2;
        }
        if group == 1 && self.work(round - 1).is_some() {
            turns.take(|| ());
        }
        turns.leave();
    }

    /// Starts all the products of a tile, and leaves the last step's in flight.
    #[inline(always)]
    fn multiply(&self, halves: &mut [WarpgroupTile<N>; 2], stages: &mut RingReader, steps: u32) {
        // There is a step, but unless the compiler knows that, ptxas serialises the products.
        for step in rolled(0..steps.max(1)) {
            let stage = stages.wait_full();
            let mut start = |rhs_is_mn_major| {
                let (lhs, rhs) = Self::STAGE.factors::<T>(stage, [false, rhs_is_mn_major]);
                WarpgroupTile::start_stacked_product(halves, &lhs, &rhs, step > 0);
            };
            // The majors are part of the instruction.
            if Self::STAGE.turnable[1] && self.0.majors()[1] {
                start(true)
            } else {
                start(false)
            }
            wgmma::wait::<1>();
            if step > 0 {
                stages.release();
            }
            // Were the branch the last thing in the loop, LLVM would split that loop and peel it.
            warp::sync();
        }
    }
}
