//! Attention on Hopper, for halves with plain scores.
//!
//! One thread loads keys and values into a ring. Two warpgroups take 64 rows each, and start their
//! products in turn, so that one's softmax hides behind the other's products. Each also starts the
//! previous step's second product beside this step's first, and takes the softmax while it runs.

use core::marker::PhantomData;

use warpsmith_device::tma::{self, TensorMap};
use warpsmith_device::{
    Arch, Float, Param, Shared, bf16, cp_async, f16, grid, kernel, rolled, thread, warp, wgmma,
};
use warpsmith_tile::{
    Ring, RingReader, RingWriter, SharedLayout, SharedTile, Turns, WarpgroupTile,
};

use super::softmax::Softmax;
use super::work::{Params, Work};

/// The rows of a block.
pub const HOPPER_ROWS: u32 = 128;

const GROUP_WARPS: u32 = wgmma::THREADS / warp::SIZE;

/// The parameters of [`wgmma_attention`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct HopperParams {
    /// The keys and the values, as `[batch, heads, keys, columns]`, in tiles of a [`step_layout`].
    pub maps: [TensorMap; 2],
    /// The problem.
    pub common: Params,
}

/// How the keys, or the values, of a step lie in shared memory.
#[inline(always)]
pub const fn step_layout<T: Float>(keys: u32, head_size: u32) -> SharedLayout<T> {
    SharedLayout::new(keys, head_size)
}

/// For head sizes up to `HEAD`, in steps of `KEYS`.
#[kernel(
    threads = 3 * wgmma::THREADS,
    shared = Block::<T, HEAD, KEYS>::SHARED_BYTES,
    tiers = [Sm90a],
    for T in [f16, bf16],
    for (HEAD, KEYS) in [(64, 128), (96, 128), (128, 128), (256, 80)],
)]
pub fn wgmma_attention<T: Float, const HEAD: usize, const KEYS: usize>(p: &HopperParams) {
    grid::release_next();
    let (warp, ring) = (warp::uniform_index(), Block::<T, HEAD, KEYS>::ring());
    ring.open(1, 2 * GROUP_WARPS);
    grid::wait_for_previous();
    let block = Block::<T, HEAD, KEYS>(Work::of_block(&p.common, KEYS as u32), PhantomData);

    if warp < GROUP_WARPS {
        wgmma::shrink_registers::<24>();
        if warp == 0 && warp::elect() {
            block.produce(Param::of(p, &p.maps), ring.writer());
        }
    } else {
        wgmma::grow_registers::<240>();
        block.consume(warp - GROUP_WARPS, ring.reader());
    }
}

struct Block<'a, T, const HEAD: usize, const KEYS: usize>(Work<'a>, PhantomData<T>);

impl<T: Float, const HEAD: usize, const KEYS: usize> Block<'_, T, HEAD, KEYS> {
    const QUERIES: SharedLayout<T> = SharedLayout::new(HOPPER_ROWS, HEAD as u32);
    const STEP: SharedLayout<T> = step_layout(KEYS as u32, HEAD as u32);
    const STAGES: u32 = (Arch::Sm90a.max_shared_bytes() - Self::QUERIES.bytes())
        / (Self::STEP.bytes() + Ring::BARRIER_BYTES);
    const SHARED_BYTES: u32 =
        Self::QUERIES.bytes() + Self::STAGES * (Self::STEP.bytes() + Ring::BARRIER_BYTES);

    #[inline(always)]
    fn ring() -> Ring {
        let stages = Shared::base().add(Self::QUERIES.bytes());
        Ring::new(
            stages,
            Self::STAGES,
            Self::STEP.bytes(),
            stages.add(Self::STAGES * Self::STEP.bytes()),
        )
    }

    /// Loads in the order of use: each step's values come after the next step's keys.
    #[inline(always)]
    fn produce(&self, maps: Param<[TensorMap; 2]>, mut stages: RingWriter) {
        let (work, [keys, values]) = (&self.0, [maps.at(0), maps.at(1)]);
        let mut load = |map, step| {
            let (stage, full) = stages.wait_empty();
            full.arrive_expecting(Self::STEP.bytes());
            Self::STEP.at(stage).start_load(
                map,
                [0, work.first_key(step), work.key_head as i32, work.batch as i32],
                full,
            );
        };
        for step in rolled(work.steps.start..work.steps.end + 1) {
            if step < work.steps.end {
                load(keys, step);
            }
            if step > work.steps.start {
                load(values, step - 1);
            }
        }
    }

    #[inline(always)]
    fn consume(&self, warp: u32, mut stages: RingReader) {
        let (work, group) = (&self.0, warp / GROUP_WARPS);
        let (first_row, first_step) = (work.rows.start + 16 * warp, work.steps.start);
        let mut softmax = Softmax::<16>::new(work.p.scoring.gain());
        let mut out = WarpgroupTile::<HEAD>::ZERO;

        if !work.steps.is_empty() {
            let queries = self.load_queries(warp);
            let (turns, mut scores) = (Turns::join(group), WarpgroupTile::<KEYS>::ZERO);
            scores.start_product(&queries, &Self::STEP.at(stages.wait_full()).transposed(), false);
            work.hide_unseen(scores.wait(), first_row, first_step);
            stages.release();
            softmax.absorb::<T, KEYS>(scores.settled());
            let mut weights = scores.settled().narrow::<T>();

            for step in rolled(first_step + 1..work.steps.end) {
                let (keys, values) =
                    (Self::STEP.at(stages.wait_full()), Self::STEP.at(stages.wait_full()));
                turns.take(
                    #[inline(always)]
                    || {
                        scores.start_product(&queries, &keys.transposed(), false);
                        out.start_product(&weights, &values, true);
                    },
                );
                wgmma::wait::<1>();
                stages.release();
                let scores = scores.settled();
                work.hide_unseen(scores, first_row, step);
                let shrink = softmax.absorb::<T, KEYS>(scores);
                let out = out.wait();
                stages.release();
                out.map_rows(&shrink, |sum, shrink| sum * shrink);
                weights = scores.narrow();
            }
            out.start_product(&weights, &Self::STEP.at(stages.wait_full()), true);
            wgmma::wait::<0>();
            turns.leave();
        }
        work.finish::<T, 16, HEAD>(out.settled(), &softmax, [first_row, 0]);
    }

    /// Brings the rows of this warp's warpgroup to shared memory. They may be of several heads.
    #[inline(always)]
    fn load_queries(&self, warp: u32) -> SharedTile<T> {
        let (work, group, all) = (&self.0, warp / GROUP_WARPS, Self::QUERIES.at(Shared::base()));
        let row = |row| work.row_of(&work.p.q, work.rows.start + 16 * warp + row);
        all.rows(16 * warp, 16).start_gather(warp::SIZE, &work.p.q.form, 0, row);
        cp_async::commit();
        cp_async::wait::<0>();
        tma::fence_shared();
        // The turns have the barriers below 3.
        thread::barrier_sync(3 + group, wgmma::THREADS);
        all.rows(64 * group, 64)
    }
}
