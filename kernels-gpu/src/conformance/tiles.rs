//! The shape of attention in the tile vocabulary: a product, a mask, reductions along the rows, and
//! a second product of what comes out. The inputs are small integers, so that every sum is exact.

use warpsmith_device::math::max_nan;
use warpsmith_device::{Shared, f16, kernel, thread, tma, warp};
use warpsmith_tile::{
    ElementCopy, GlobalTile, PerRow, RegisterTile, SharedLayout, SharedTile, WarpgroupTile,
};

use super::{Params, THREADS};

/// The queries, the keys and the values are each one such tile.
const SQUARE: SharedLayout<f16> = SharedLayout::new(64, 64);

/// By warps, through `mma.sync`.
#[kernel(threads = THREADS, shared = 3 * SQUARE.bytes(), tiers = [Sm75, Sm80])]
pub fn conform_tiles(p: &Params) {
    let (q, k, v) = (stage(p, 0), stage(p, 1), stage(p, 2));
    thread::sync_threads();
    let (mut scores, mut out) = (RegisterTile::ZERO, RegisterTile::ZERO);
    scores.add_product(&q.rows(own_row(), 16), &k.transposed());
    let totals = weigh(&mut scores);
    out.add_product(&scores.narrow(), &v);
    record(p, &mut out, &totals);
}

/// The same results by a warpgroup, through `wgmma`.
#[kernel(threads = THREADS, shared = 3 * SQUARE.bytes(), tiers = [Sm90a])]
pub fn conform_warpgroup_tiles(p: &Params) {
    let (q, k, v) = (stage(p, 0), stage(p, 1), stage(p, 2));
    tma::fence_shared();
    thread::sync_threads();
    let (mut scores, mut out) = (WarpgroupTile::ZERO, WarpgroupTile::ZERO);
    scores.start_product(&q, &k.transposed(), false);
    let scores = scores.wait();
    let totals = weigh(scores);
    out.start_product(&scores.narrow(), &v, false);
    record(p, out.wait(), &totals);
}

#[inline(always)]
fn own_row() -> u32 {
    thread::thread_idx() / warp::SIZE * 16
}

#[inline(always)]
fn stage(p: &Params, index: u32) -> SharedTile<f16> {
    let from = GlobalTile::row_major(p.input.cast(), [3 * 64, 64]).moved([64 * index, 0]);
    let copy = ElementCopy::new(&from, false, SQUARE, THREADS);
    let memory = Shared::base().add(index * SQUARE.bytes());
    copy.deposit(&copy.fetch(), memory);
    SQUARE.at(memory)
}

/// A causal softmax with a ramp for its exponential. It gives each row's total.
#[inline(always)]
fn weigh(scores: &mut RegisterTile<16, 64>) -> PerRow<16> {
    scores
        .map_at(|score, [row, key]| if key <= own_row() + row { score } else { f32::NEG_INFINITY });
    let peaks = scores.reduce_rows(max_nan);
    scores.map_rows(&peaks, |score, peak| max_nan(score - peak + 128.0, 0.0));
    scores.reduce_rows(|a, b| a + b)
}

#[inline(always)]
fn record(p: &Params, out: &mut RegisterTile<16, 64>, totals: &PerRow<16>) {
    out.map_rows(totals, |sum, total| sum + 8.0 * total);
    out.store(&GlobalTile::row_major(p.output.cast::<f32>(), [64, 64]).moved([own_row(), 0]));
}
