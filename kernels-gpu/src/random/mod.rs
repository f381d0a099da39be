//! Random tensors, and tokens drawn from logits. A generator's state is two numbers on the device,
//! which these kernels only read.

mod nucleus;
mod philox;

pub use nucleus::{Logits, PARTS, Sampling, Weights, draw, part};
pub use philox::{Distribution, Stream};

use core::ops::Range;

use warpsmith_device::math::max_nan;
use warpsmith_device::{Float, Global, Shared, atomic, bf16, f16, kernel, rolled, thread, warp};

/// The threads of a block of [`noise`], each of which writes four elements.
pub const THREADS: u32 = 256;

/// The parameters of [`noise`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct NoiseParams<T> {
    /// The generator.
    pub state: Global<[i64; 2]>,
    /// What to draw.
    pub distribution: Distribution,
    /// The contiguous and aligned output.
    pub y: Global<T>,
    /// Its length.
    pub len: u64,
}

/// Fills a tensor with samples.
#[kernel(threads = THREADS, tiers = [Sm75], for T in [f32, f16, bf16])]
pub fn noise<T: Float>(p: &NoiseParams<T>) {
    let first = 4 * thread::index_1d();
    let samples = Stream(p.state.load()).samples::<T>(p.distribution, thread::index_1d());
    if first + 4 <= p.len {
        return p.y.add(first).store_array(samples);
    }
    for i in 0..3 {
        if first + (i as u64) < p.len {
            p.y.add(first).add(i).store(samples[i]);
        }
    }
}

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

/// Draws a token from this block's row. A warp takes each part, and every thread follows the draws.
#[kernel(threads = PARTS as u32 * warp::SIZE, shared = PARTS as u32 * 4, tiers = [Sm75], for T in [f32, f16, bf16])]
pub fn sample<T: Float>(p: &SampleParams<T>) {
    let number = thread::block_idx_x();
    let first = u64::from(number) * u64::from(p.tokens);
    let row = Row { first: p.logits.add(first), tokens: p.tokens };
    let drawn = draw(&row, p.how, Stream(p.state.load()), number);
    if thread::thread_idx() == 0 {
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

/// A row of logits that a whole block reads.
struct Row<T> {
    first: Global<T>,
    tokens: u32,
}

impl<T: Float> Row<T> {
    /// Combines `map(logit, token)` over each part of `tokens`. `map` must take -∞ to the identity.
    #[inline(always)]
    fn fold_parts(
        &self,
        tokens: &Range<u32>,
        map: impl Fn(f32, u32) -> f32,
        combine: impl Fn(f32, f32) -> f32,
    ) -> [f32; PARTS] {
        const AHEAD: usize = 8;
        const STEP: u32 = AHEAD as u32 * warp::SIZE;
        let (number, results) = (thread::thread_idx() / warp::SIZE, Shared::<f32>::base());
        let mine = part(tokens, number);
        let mut total = map(f32::NEG_INFINITY, 0);
        for step in rolled(0..(mine.end - mine.start).div_ceil(STEP)) {
            let token = |k: usize| mine.start + step * STEP + k as u32 * warp::SIZE + warp::lane();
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
        if warp::lane() == 0 {
            results.add(number).store(total);
        }
        thread::sync_threads();
        let all = results.load_array();
        thread::sync_threads();
        all
    }
}

impl<T: Float> Logits for Row<T> {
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
