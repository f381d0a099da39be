//! Attention on Hopper, for halves with plain scores.
//!
//! A block stays for many tiles of rows. One thread loads keys and values into a ring, and two warps
//! queries into another, so a tile's loads hide behind the tile before. The other warpgroups take 64
//! rows each, and start their products in turn, so that one's softmax hides behind another's products.
//! Each also starts the previous step's second product beside this step's first, and takes the softmax
//! while it runs.

use core::marker::PhantomData;
use core::mem::replace;

use warpsmith_device::tma::{self, TensorMap};
use warpsmith_device::{
    Arch, Float, Param, Shared, bf16, cp_async, f16, grid, kernel, rolled, warm_parameters, warp,
    wgmma,
};
use warpsmith_tile::{
    OperandTile, Ring, RingReader, RingWriter, SharedLayout, Turns, WarpgroupTile,
};

use super::results::Results;
use super::softmax::Softmax;
use super::work::{Params, Work};

/// The rows of a warpgroup.
pub const GROUP_ROWS: u32 = 64;

const GROUP_WARPS: u32 = wgmma::THREADS / warp::SIZE;
const QUERY_WARPS: u32 = GROUP_ROWS / warp::SIZE;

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

/// For head sizes up to `HEAD`, in steps of `KEYS`, by `GROUPS` warpgroups.
#[kernel(
    threads = (1 + GROUPS) * wgmma::THREADS,
    shared = Block::<T, HEAD, KEYS, GROUPS>::SHARED_BYTES,
    tiers = [Sm90a],
    for T in [f16, bf16],
    for (HEAD, KEYS, GROUPS) in [
        (64, 80, 2), (64, 128, 2), (64, 128, 3), (96, 128, 2), (128, 128, 2), (128, 176, 2), (256, 80, 2),
    ],
)]
pub fn wgmma_attention<T: Float, const HEAD: usize, const KEYS: usize, const GROUPS: u32>(
    p: &HopperParams,
) {
    grid::release_next();
    let (warp, block) =
        (warp::uniform_index(), Block::<T, HEAD, KEYS, GROUPS>(&p.common, PhantomData));
    let [queries, steps] = block.open_rings();
    warm_parameters(p);

    if warp < GROUP_WARPS {
        match GROUPS {
            2 if HEAD > 128 => wgmma::shrink_registers::<24>(),
            2 => wgmma::shrink_registers::<40>(),
            _ => wgmma::shrink_registers::<32>(),
        }
        if warp < QUERY_WARPS {
            block.load_queries(warp, queries.writer());
        } else if warp == QUERY_WARPS && warp::elect() {
            block.load_steps(Param::of(p, &p.maps), steps.writer());
        }
    } else {
        match GROUPS {
            2 if HEAD > 128 => wgmma::grow_registers::<240>(),
            2 => wgmma::grow_registers::<232>(),
            _ => wgmma::grow_registers::<160>(),
        }
        block.consume(warp - GROUP_WARPS, queries.reader(), steps.reader());
    }
}

struct Block<'a, T, const HEAD: usize, const KEYS: usize, const GROUPS: u32>(
    &'a Params,
    PhantomData<T>,
);

impl<T: Float, const HEAD: usize, const KEYS: usize, const GROUPS: u32>
    Block<'_, T, HEAD, KEYS, GROUPS>
{
    const QUERIES: SharedLayout<T> = SharedLayout::new(GROUPS * GROUP_ROWS, HEAD as u32);
    const STEP: SharedLayout<T> = step_layout(KEYS as u32, HEAD as u32);

    /// For the stages of both rings. The rest is for their barriers.
    const ROOM: u32 = Arch::Sm90a.max_shared_bytes() - 1024;
    /// A second tile of queries, if that leaves room for the keys and values of two steps.
    const QUERY_STAGES: u32 =
        1 + (2 * Self::QUERIES.bytes() + 4 * Self::STEP.bytes() <= Self::ROOM) as u32;
    const QUERY_BYTES: u32 = Self::QUERY_STAGES * Self::QUERIES.bytes();
    const STEP_STAGES: u32 = (Self::ROOM - Self::QUERY_BYTES) / Self::STEP.bytes();
    const SHARED_BYTES: u32 =
        Self::ROOM + (Self::QUERY_STAGES + Self::STEP_STAGES) * Ring::BARRIER_BYTES;

    #[inline(always)]
    fn open_rings(&self) -> [Ring; 2] {
        let (memory, barriers) = (Shared::base(), Shared::base().add(Self::ROOM));
        let queries = Ring::new(memory, Self::QUERY_STAGES, Self::QUERIES.bytes(), barriers);
        let steps = Ring::new(
            memory.add(Self::QUERY_BYTES),
            Self::STEP_STAGES,
            Self::STEP.bytes(),
            barriers.add(Self::QUERY_STAGES * Ring::BARRIER_BYTES),
        );
        queries.open(QUERY_WARPS * warp::SIZE, GROUPS * GROUP_WARPS);
        steps.open(1, GROUPS * GROUP_WARPS);
        [queries, steps]
    }

    /// Waits for the previous kernel, and gives the numbers of this block's tiles.
    #[inline(always)]
    fn tiles(&self) -> impl Iterator<Item = u32> {
        grid::wait_for_previous();
        self.0.schedule.own_numbers()
    }

    #[inline(always)]
    fn work(&self, tile: u32) -> Work<'_> {
        Work::new(self.0, tile, KEYS as u32).with_a_step()
    }

    /// Loads in the order of use: each step's values come after the next step's keys. Zeros, from
    /// before the tensors, stand in for the values before the first step and the keys after the last.
    #[inline(always)]
    fn load_steps(&self, maps: Param<[TensorMap; 2]>, mut stages: RingWriter) {
        let [keys, values] = [maps.at(0), maps.at(1)];
        tma::prefetch_map(keys);
        tma::prefetch_map(values);
        let mut load = |map, at| {
            let (stage, full) = stages.wait_empty();
            full.arrive_expecting(Self::STEP.bytes());
            Self::STEP.at(stage).start_load(map, at, full);
        };
        let nowhere = [0, -(KEYS as i32), 0, 0];
        let mut previous = nowhere;
        for tile in self.tiles() {
            let work = self.work(tile);
            for step in rolled(work.steps.clone()) {
                let at = [0, work.first_key(step), work.key_head as i32, work.batch as i32];
                load(keys, at);
                load(values, replace(&mut previous, at));
            }
        }
        load(keys, nowhere);
        load(values, previous);
    }

    /// A tile's rows may be of several heads, so they are gathered.
    #[inline(always)]
    fn load_queries(&self, warp: u32, mut stages: RingWriter) {
        for tile in self.tiles() {
            let work = self.work(tile);
            let (stage, full) = stages.wait_empty();
            for group in rolled(0..GROUPS) {
                let first = group * GROUP_ROWS + warp * warp::SIZE;
                let rows = Self::QUERIES.at(stage).rows(first, warp::SIZE);
                rows.start_warp_gather(work.p.q.form.len, |row| work.query(first + row));
            }
            cp_async::commit();
            cp_async::wait::<0>();
            tma::fence_shared();
            full.arrive();
            warp::sync();
        }
    }

    #[inline(always)]
    fn consume(&self, warp: u32, mut query_stages: RingReader, mut stages: RingReader) {
        let (p, group) = (self.0, warp / GROUP_WARPS);
        let turns = Turns::join_among(group, GROUPS);
        let (mut scores, mut out) = (WarpgroupTile::<KEYS>::ZERO, WarpgroupTile::<HEAD>::ZERO);
        let (mut weights, mut has_sums, mut previous) = (OperandTile::ZERO, false, Results::NONE);
        let mut keys = Self::STEP.at(stages.wait_full());

        for tile in self.tiles() {
            let work = self.work(tile);
            let queries =
                Self::QUERIES.at(query_stages.wait_full()).rows(GROUP_ROWS * group, GROUP_ROWS);
            let mut softmax = Softmax::<T, 16>::new(p.scoring.gain());
            for step in rolled(work.steps.clone()) {
                turns.take(
                    #[inline(always)]
                    || {
                        scores.start_product(&queries, &keys.transposed(), false);
                        out.start_product(&weights, &Self::STEP.at(stages.wait_full()), has_sums);
                    },
                );
                wgmma::wait::<1>();
                stages.release();
                if step + 1 == work.steps.end {
                    query_stages.release();
                }
                let scores = scores.settled();
                work.hide_unseen(scores, 16 * warp, step);
                let shrink = softmax.absorb(scores);

                // This wait is a loop, which keeps ptxas from moving `out`'s above the softmax.
                keys = Self::STEP.at(stages.wait_full());
                let out = out.wait();
                stages.release();
                (weights, has_sums) = (scores.narrow::<T>(), step > work.steps.start);
                if !has_sums {
                    previous.write::<T, HEAD, true>(p, out, 0);
                } else if let Some(shrink) = shrink {
                    out.map_rows(&shrink, |sum, shrink| sum * shrink);
                }
            }
            previous = Results::new(&work, 16 * warp, softmax);
        }
        out.start_product(&weights, &Self::STEP.at(stages.wait_full()), has_sums);
        turns.leave();
        previous.write::<T, HEAD, true>(p, out.wait(), 0);
    }
}
