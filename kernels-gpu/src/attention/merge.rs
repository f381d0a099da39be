//! Joins the results of blocks that have split the keys, always in the same order.

use warpsmith_device::math::{exp2_approx, fma};
use warpsmith_device::{Float, bf16, f16, grid, kernel, rolled, thread};

use super::softmax::{FLOOR, share, weighed};
use super::{Params, THREADS};

/// A block takes one row, and a thread every so many pairs of its columns.
#[kernel(threads = THREADS, tiers = [Sm75, Sm90a], for T in [f32, f16, bf16])]
pub fn merge_splits<T: Float>(p: &Params) {
    /// The splits whose loads are in flight together.
    const BATCH: usize = 8;
    let (number, splits, pairs) =
        (thread::block_idx_x(), p.schedule.splits.get(), p.out.form.len / 2);
    let first = u64::from(number) * u64::from(splits);
    let (statistics, partials) =
        (p.statistics.add(first), p.partials.cast::<[f32; 2]>().add(first * u64::from(pairs)));
    let out = p.out.row::<T>(p.locate(number / p.rows(), number % p.rows()));

    grid::wait_for_previous();
    grid::release_next();
    let mut pair = thread::thread_idx();
    while pair < pairs {
        let (mut peak, mut totals) = (FLOOR, [0.0; 3]);
        for batch in rolled(0..splits.div_ceil(BATCH as u32)) {
            let mut held = [([FLOOR, 0.0], [0.0; 2]); BATCH];
            for i in 0..BATCH {
                let split = batch * BATCH as u32 + i as u32;
                if split < splits {
                    held[i] =
                        (statistics.add(split).load(), partials.add(split * pairs + pair).load());
                }
            }
            for &([own_peak, sum], [left, right]) in &held {
                let higher = peak.max(own_peak);
                let below = |peak: f32| exp2_approx((peak - higher) * p.scoring.gain());
                let (shrink, weight, terms) = (below(peak), below(own_peak), [left, right, sum]);
                for i in 0..3 {
                    totals[i] = fma(terms[i], weight, totals[i] * shrink);
                }
                peak = higher;
            }
        }
        let [left, right, sum] = totals;
        out.add(2 * pair)
            .store_array(T::narrow([weighed(left, share(sum)), weighed(right, share(sum))]));
        pair += THREADS;
    }
}
