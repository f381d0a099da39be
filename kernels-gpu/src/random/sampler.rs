//! The kernels that draw tokens.

use core::cell::Cell;
use core::ops::Range;

use warpsmith_device::math::max_nan;
use warpsmith_device::{
    Float, Global, Shared, atomic, bf16, cluster, f16, kernel, rolled, thread, warp,
};

use super::{Logits, PARTS, Sampling, Stream, Weights, draw, part};

/// The parameters of [`sample`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct SampleParams<T> {
    /// The generator.
    pub state: Global<[i64; 2]>,
    /// Contiguous rows.
    pub logits: Global<T>,
    /// The length of one.
    pub tokens: u32,
    /// The token that each logit stands for, or null if that is its index.
    pub names: Global<i64>,
    /// The options.
    pub how: Sampling,
    /// A token for each row.
    pub y: Global<i64>,
    /// Where a row that has no token is reported, as its number plus 1.
    pub report: Global<i64>,
}

/// The blocks that share a row in [`sample_jointly`].
pub const JOINT_BLOCKS: u32 = 8;

/// The shared memory: a result of each warp, and two tables with one of each part.
const SHARED_BYTES: u32 = 3 * PARTS as u32 * 4;

/// Draws a token from this block's row. A warp takes each part, and every thread follows the draws.
#[kernel(threads = PARTS as u32 * warp::SIZE, shared = SHARED_BYTES, tiers = [Sm75], for T in [f32, f16, bf16])]
pub fn sample<T: Float>(p: &SampleParams<T>) {
    sample_by::<T, 1, 1>(p);
}

/// For a few long rows, which one multiprocessor would be slow to read: a cluster takes each.
#[kernel(threads = 16 * warp::SIZE, shared = SHARED_BYTES, tiers = [Sm90a], for T in [f32, f16, bf16])]
pub fn sample_jointly<T: Float>(p: &SampleParams<T>) {
    sample_by::<T, JOINT_BLOCKS, { 16 * JOINT_BLOCKS / PARTS as u32 }>(p);
}

#[inline(always)]
fn sample_by<T: Float, const BLOCKS: u32, const WARPS: u32>(p: &SampleParams<T>) {
    let number = thread::block_idx_x() / BLOCKS;
    let first = u64::from(number) * u64::from(p.tokens);
    let row = Row::<T, BLOCKS, WARPS> {
        first: p.logits.add(first),
        tokens: p.tokens,
        table: Cell::new(1),
    };
    if BLOCKS > 1 {
        // No block is written before it has started.
        cluster::arrive_relaxed();
        cluster::wait();
    }
    let drawn = draw(&row, p.how, Stream(p.state.load()), number);
    if thread::thread_idx() == 0 && thread::block_idx_x().is_multiple_of(BLOCKS) {
        p.y.add(number).store(match drawn {
            Some(token) if p.names.is_null() => token.into(),
            Some(token) => p.names.add(first).add(token).load(),
            None => {
                atomic::report(p.report, i64::from(number) + 1);
                0
            }
        });
    }
}

/// A row of logits that `BLOCKS` read together, with `WARPS` to each part.
struct Row<T, const BLOCKS: u32, const WARPS: u32> {
    first: Global<T>,
    tokens: u32,
    /// The one that the next fold writes: 1 or 2.
    table: Cell<u32>,
}

impl<T: Float, const BLOCKS: u32, const WARPS: u32> Row<T, BLOCKS, WARPS> {
    /// Combines `map(logit, token)` over each part of `tokens`. `map` must take -∞ to the identity.
    #[inline(always)]
    fn fold_parts(
        &self,
        tokens: &Range<u32>,
        map: impl Fn(f32, u32) -> f32,
        combine: impl Fn(f32, f32) -> f32,
    ) -> [f32; PARTS] {
        const AHEAD: usize = 8;
        let (warp, step_len) = (thread::thread_idx() / warp::SIZE, WARPS * warp::SIZE);
        let first_part = thread::block_idx_x() % BLOCKS * (PARTS as u32 / BLOCKS);
        let mine = part(tokens, first_part + warp / WARPS);
        let mut total = map(f32::NEG_INFINITY, 0);
        for step in rolled(0..(mine.end - mine.start).div_ceil(AHEAD as u32 * step_len)) {
            let token = |k: usize| {
                mine.start
                    + (step * AHEAD as u32 + k as u32) * step_len
                    + thread::thread_idx() % step_len
            };
            let mut logits = [T::zeroed(); AHEAD];
            for k in 0..AHEAD {
                logits[k] = self.first.add(token(k).min(mine.end - 1)).load_readonly();
            }
            for k in 0..AHEAD {
                let logit =
                    if token(k) < mine.end { logits[k].to_f32() } else { f32::NEG_INFINITY };
                total = combine(total, map(logit, token(k)));
            }
        }
        for level in 0..warp::SIZE.ilog2() {
            total = combine(total, warp::shuffle_xor(total, 1 << level));
        }
        // The folds take turns in two tables, which spares each a barrier.
        let (of_warps, table) = (Shared::<f32>::base(), self.table.replace(3 - self.table.get()));
        let of_parts = of_warps.add(table * PARTS as u32);
        if warp::lane() == 0 {
            if BLOCKS == 1 { of_parts } else { of_warps }.add(warp).store(total);
        }
        thread::sync_threads();
        if BLOCKS > 1 {
            let (own, rank) = (thread::thread_idx() / BLOCKS, thread::thread_idx() % BLOCKS);
            if own < PARTS as u32 / BLOCKS {
                let of_warp = |warp: u32| of_warps.add(own * WARPS + warp).load();
                let total =
                    (1..WARPS).fold(of_warp(0), |total, warp| combine(total, of_warp(warp)));
                cluster::store(rank, of_parts.add(first_part + own), total);
            }
            cluster::sync();
        }
        of_parts.load_array()
    }
}

impl<T: Float, const BLOCKS: u32, const WARPS: u32> Logits for Row<T, BLOCKS, WARPS> {
    #[inline(always)]
    fn tokens(&self) -> u32 {
        self.tokens
    }

    #[inline(always)]
    fn logit(&self, token: u32) -> f32 {
        self.first.add(token).load_readonly().to_f32()
    }

    #[inline(always)]
    fn largest(&self) -> f32 {
        let parts = self.fold_parts(&(0..self.tokens), |logit, _| logit, max_nan);
        parts.iter().fold(f32::NEG_INFINITY, |largest, &part| max_nan(largest, part))
    }

    #[inline(always)]
    fn masses(&self, tokens: &Range<u32>, weights: &Weights) -> [f32; PARTS] {
        self.fold_parts(tokens, |logit, token| weights.of(logit, token), |a, b| a + b)
    }
}
