//! Joins the results of blocks that have split the keys, always in the same order.

use warpsmith_device::math::fma;
use warpsmith_device::{Float, bf16, f16, grid, kernel, opaque, rolled, thread, warp};

use super::softmax::{FLOOR, share, shrinkage, weighed};
use super::{Params, THREADS};
use crate::index::Divisor;

/// The splits whose loads a thread has in flight together.
const BATCH: usize = 8;

/// The parameters of [`merge_splits`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct MergeParams {
    common: Params,
    rows: Divisor,
    row_pairs: Divisor,
    pairs: u32,
    /// Log2 of the lanes that share the splits of a pair of columns.
    lane_bits: u32,
}

impl MergeParams {
    /// For so many problems, whose results number fewer than 2^28.
    pub fn new(common: Params, problems: u32) -> Self {
        let (rows, row_pairs) = (common.rows(), common.out.form.len / 2);
        let batches = common.schedule.splits.get().div_ceil(BATCH as u32);
        MergeParams {
            common,
            rows: Divisor::new(rows),
            row_pairs: Divisor::new(row_pairs),
            pairs: problems * rows * row_pairs,
            lane_bits: batches.next_power_of_two().min(8).ilog2(),
        }
    }

    /// The blocks of the launch.
    pub fn blocks(&self) -> usize {
        (self.pairs << self.lane_bits).div_ceil(THREADS) as usize
    }
}

/// A peak, and relative to it the sums of two columns and of their weights.
type Partial = (f32, [f32; 3]);

/// A few lanes take each pair of columns.
#[kernel(threads = THREADS, tiers = [Sm75, Sm90a], for T in [f32, f16, bf16])]
pub fn merge_splits<T: Float>(merge: &MergeParams) {
    grid::release_next();
    let (p, lanes, gain) = (&merge.common, 1 << merge.lane_bits, merge.common.scoring.gain());
    let own = thread::block_idx_x() * THREADS + thread::thread_idx();
    let (number, lane, splits) = (own >> merge.lane_bits, own % lanes, p.schedule.splits.get());
    let (row, pair) = merge.row_pairs.div_rem(number.min(merge.pairs - 1));
    let (problem, own_row) = merge.rows.div_rem(row);
    let out = p.out.row::<T>(p.locate(problem, own_row)).add(2 * pair).pinned();
    let (first, pitch) = (p.partial(row, lane).pinned(), opaque(lanes * (p.out.form.len + 2)));
    let (pair, own_splits) = (opaque(pair), opaque((splits + lanes - 1 - lane) >> merge.lane_bits));

    grid::wait_for_previous();
    let mut total: Partial = (FLOOR, [0.0; 3]);
    for batch in rolled(0..(((splits - 1) / BATCH as u32) >> merge.lane_bits) + 1) {
        let mut held = [([FLOOR, 0.0], [0.0; 2]); BATCH];
        for i in 0..BATCH {
            let number = batch * BATCH as u32 + i as u32;
            if number < own_splits {
                let partial = first.add(number * pitch);
                held[i] =
                    (partial.add(p.out.form.len).load_array(), partial.add(2 * pair).load_array());
            }
        }
        for &([peak, sum], [left, right]) in &held {
            total = joined(total, (peak, [left, right, sum]), gain);
        }
    }
    for bit in rolled(0..merge.lane_bits) {
        let ((peak, [a, b, c]), across) = (total, |value| warp::shuffle_xor(value, 1 << bit));
        total = joined(total, (across(peak), [across(a), across(b), across(c)]), gain);
    }
    let (_, [left, right, sum]) = total;
    if lane == 0 && number < merge.pairs {
        out.store_array(T::narrow([weighed(left, share(sum)), weighed(right, share(sum))]));
    }
}

#[inline(always)]
fn joined((first_peak, first): Partial, (second_peak, second): Partial, gain: f32) -> Partial {
    let peak = first_peak.max(second_peak);
    let factors = [shrinkage(first_peak, peak, gain), shrinkage(second_peak, peak, gain)];
    let sum = |i: usize| fma(second[i], factors[1], first[i] * factors[0]);
    (peak, [sum(0), sum(1), sum(2)])
}
