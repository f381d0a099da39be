//! Attention on Hopper, for halves with plain scores.
//!
//! A block stays for many tiles of rows, and one warpgroup [loads](super::supply) ahead for it. The
//! others take 64 rows each, and start their products in turn, so that one's softmax hides behind
//! another's products. Each also starts the previous step's second product beside this step's first, and
//! takes the softmax while it runs. That goes on from one tile into the next.

use warpsmith_device::tma::TensorMap;
use warpsmith_device::{Float, bf16, f16, grid, kernel, rolled, warm_parameters, warp, wgmma};
use warpsmith_tile::{OperandTile, RowAddresses, Turns, WarpgroupTile};

use super::Params;
use super::results::Results;
use super::softmax::Softmax;
use super::supply::{GROUP_WARPS, Steps, Supply, Tiles};

/// The parameters of [`wgmma_attention`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct HopperParams {
    /// The keys and the values, in tiles of a [`step_layout`](super::step_layout), or of a paged cache in
    /// its runs.
    pub maps: [TensorMap; 2],
    /// The [keys of a run](super::run_keys). It is 1 without a paged cache, and for one that has no maps.
    pub run_keys: u32,
    /// The problem.
    pub common: Params,
}

/// For head sizes up to `HEAD`, in steps of `KEYS`, by `GROUPS` warpgroups.
#[kernel(
    threads = (1 + GROUPS) * wgmma::THREADS,
    shared = Supply::<T, HEAD, KEYS, GROUPS>::SHARED_BYTES,
    tiers = [Sm90a],
    for T in [f16, bf16],
    for (HEAD, KEYS, GROUPS) in [
        (64, 80, 2), (64, 128, 2), (64, 128, 3), (96, 128, 2), (128, 128, 2), (256, 80, 2),
    ],
)]
pub fn wgmma_attention<T: Float, const HEAD: usize, const KEYS: usize, const GROUPS: u32>(
    p: &HopperParams,
) {
    grid::release_next();
    let (warp, supply) = (warp::uniform_index(), Supply::<T, HEAD, KEYS, GROUPS>::open(&p.common));
    warm_parameters(p);
    if warp < GROUP_WARPS {
        match GROUPS {
            2 => wgmma::shrink_registers::<56>(),
            _ => wgmma::shrink_registers::<32>(),
        }
        supply.load(p, warp);
    } else {
        match GROUPS {
            2 => wgmma::grow_registers::<224>(),
            _ => wgmma::grow_registers::<160>(),
        }
        let (tiles, steps) = supply.readers(&p.common);
        attend::<T, HEAD, KEYS, GROUPS>(&p.common, warp - GROUP_WARPS, tiles, steps);
    }
}

/// All that a multiplying warp does. `warp` counts from the first of them.
#[inline(always)]
fn attend<T: Float, const HEAD: usize, const KEYS: usize, const GROUPS: u32>(
    p: &Params,
    warp: u32,
    mut tiles: Tiles<T>,
    mut steps: Steps<T>,
) {
    let (group, top) = (warp / GROUP_WARPS, 16 * warp);
    let turns = Turns::join_among(group, GROUPS);
    let (mut scores, mut out) = (WarpgroupTile::<KEYS>::ZERO, WarpgroupTile::<HEAD>::ZERO);
    // A step leaves its weights to the next, and a tile its results.
    let (mut weights, mut has_sums, mut previous) = (OperandTile::ZERO, false, Results::NONE);
    grid::wait_for_previous();
    let mut keys = steps.next();

    for _ in p.schedule.own_numbers() {
        let tile = tiles.next();
        let (queries, walk) = (tile.queries(group), tile.walk());
        let mut softmax = Softmax::<T, 16>::new(p.scoring.gain());
        let mut rows = RowAddresses::NOWHERE;
        for step in rolled(0..walk.steps) {
            turns.take(
                #[inline(always)]
                || {
                    scores.start_product(&queries, &keys.transposed(), false);
                    out.start_product(&weights, &steps.next(), has_sums);
                },
            );
            wgmma::wait::<1>();
            steps.release();
            let scores = scores.settled();
            walk.hide_unseen(p, scores, (top, walk.first_key(step, KEYS as u32)));
            if step + 1 == walk.steps {
                rows = tile.destinations(top);
                tiles.release();
            }
            let shrink = softmax.absorb(scores);

            // This wait is a loop, which keeps ptxas from moving `out`'s above the softmax.
            keys = steps.next();
            let out = out.wait();
            steps.release();
            (weights, has_sums) = (scores.narrow::<T>(), step > 0);
            if step == 0 {
                previous.write::<T, HEAD, true>(p, out, 0);
            } else if let Some(shrink) = shrink {
                out.map_rows(&shrink, |sum, shrink| sum * shrink);
            }
        }
        let totals = softmax.totals();
        previous = Results::new(rows, &totals);
        previous.write_totals(p, &totals);
    }
    out.start_product(&weights, &steps.next(), has_sums);
    turns.leave();
    previous.write::<T, HEAD, true>(p, out.wait(), 0);
}
