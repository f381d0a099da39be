//! The kernels that draw tokens.

use core::cell::Cell;
use core::ops::Range;

use warpsmith_device::math::max_nan;
use warpsmith_device::{Float, Global, Shared, atomic, bf16, cluster, f16, kernel, thread, warp};

use super::{Logits, PARTS, Sampling, Stream, Weights, draw, part};
use crate::lanes::{across, running_sum};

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

/// The threads of each: four warps to a part.
const JOINT_THREADS: u32 = 4 * warp::SIZE * PARTS as u32 / JOINT_BLOCKS;

/// The logits that a thread has in flight.
const AHEAD: usize = 8;

/// A table has room for a result of each warp of a cluster. The shared memory is two pairs of them.
const TABLE_LEN: u32 = 4 * PARTS as u32;
const SHARED_BYTES: u32 = 4 * TABLE_LEN * 4;

/// Draws a token from this block's row. Every warp follows the draws, with a lane for each part.
#[kernel(threads = PARTS as u32 * warp::SIZE, shared = SHARED_BYTES, tiers = [Sm75], for T in [f32, f16, bf16])]
pub fn sample<T: Float>(p: &SampleParams<T>) {
    sample_by::<T, 1, { PARTS as u32 * warp::SIZE }>(p);
}

/// For a few long rows, which one multiprocessor would be slow to read: a cluster takes each.
#[kernel(threads = JOINT_THREADS, shared = SHARED_BYTES, tiers = [Sm90a], for T in [f32, f16, bf16])]
pub fn sample_jointly<T: Float>(p: &SampleParams<T>) {
    sample_by::<T, JOINT_BLOCKS, JOINT_THREADS>(p);
}

#[inline(always)]
fn sample_by<T: Float, const BLOCKS: u32, const THREADS: u32>(p: &SampleParams<T>) {
    let number = thread::block_idx_x() / BLOCKS;
    let first = u64::from(number) * u64::from(p.tokens);
    let row = Row::<T, BLOCKS, THREADS> {
        first: p.logits.add(first),
        tokens: p.tokens,
        turns: Cell::new(0),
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

/// A row of logits that `BLOCKS` of `THREADS` read together.
struct Row<T, const BLOCKS: u32, const THREADS: u32> {
    first: Global<T>,
    tokens: u32,
    /// A bit for the block's pair of tables and one for the cluster's: which is written next. Taking turns
    /// spares each fold a second barrier.
    turns: Cell<u32>,
}

impl<T: Float, const BLOCKS: u32, const THREADS: u32> Row<T, BLOCKS, THREADS> {
    /// The threads of a block to each part.
    const TEAM: u32 = THREADS / PARTS as u32;

    /// Combines `map(logit, token)` over the part of `tokens` that has this lane's number. `map` must take
    /// -∞ to the identity.
    ///
    /// The fewest threads that can read the tokens at once do so: each warp, each block, or the cluster.
    #[inline(always)]
    fn fold_parts(
        &self,
        tokens: &Range<u32>,
        map: impl Fn(f32, u32) -> f32,
        combine: impl Fn(f32, f32) -> f32,
    ) -> f32 {
        let (len, thread) = (tokens.end - tokens.start, thread::thread_idx());
        let (team, own) = if len <= AHEAD as u32 * warp::SIZE {
            (1, warp::lane())
        } else if len <= AHEAD as u32 * THREADS || BLOCKS == 1 {
            (Self::TEAM, thread)
        } else {
            (BLOCKS * Self::TEAM, thread::block_idx_x() % BLOCKS * THREADS + thread)
        };
        let (number, member) = (own >> team.ilog2(), own & (team - 1));
        let (mine, mut total) = (part(tokens, number), map(f32::NEG_INFINITY, 0));
        let mut next = mine.start + member;
        while next < mine.end {
            let token = |k: usize| next + k as u32 * team;
            let mut logits = [T::zeroed(); AHEAD];
            for k in 0..AHEAD {
                logits[k] = self.first.add(token(k).min(mine.end - 1)).load_readonly();
            }
            for k in 0..AHEAD {
                let logit =
                    if token(k) < mine.end { logits[k].to_f32() } else { f32::NEG_INFINITY };
                total = combine(total, map(logit, token(k)));
            }
            next += AHEAD as u32 * team;
        }
        if team == 1 {
            total
        } else if team == Self::TEAM || BLOCKS == 1 {
            let (table, total) = (self.next_table(0), across(Self::TEAM, total, combine));
            if member == 0 {
                table.add(number).store(total);
            }
            thread::sync_threads();
            table.add(warp::lane()).load()
        } else {
            let (table, total) = (self.next_table(1), across(warp::SIZE, total, &combine));
            if warp::lane() < BLOCKS {
                cluster::store(warp::lane(), table.add(own / warp::SIZE), total);
            }
            cluster::sync();
            let [a, b, c, d] = table.add(4 * warp::lane()).load_array();
            combine(combine(a, b), combine(c, d))
        }
    }

    #[inline(always)]
    fn next_table(&self, pair: u32) -> Shared<f32> {
        let turn = self.turns.replace(self.turns.get() ^ (1 << pair)) >> pair & 1;
        Shared::base().add((2 * pair + turn) * TABLE_LEN)
    }
}

impl<T: Float, const BLOCKS: u32, const THREADS: u32> Logits for Row<T, BLOCKS, THREADS> {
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
        across(warp::SIZE, self.fold_parts(&(0..self.tokens), |logit, _| logit, max_nan), max_nan)
    }

    #[inline(always)]
    fn pick(&self, tokens: &Range<u32>, weights: &Weights, share: f32) -> (f32, u32) {
        let mass = self.fold_parts(tokens, |logit, token| weights.of(logit, token), |a, b| a + b);
        let through = running_sum(mass);
        let total = warp::shuffle(through, warp::SIZE - 1);
        let before = warp::shuffle(through, warp::lane().wrapping_sub(1));
        let is_reached = (warp::lane() == 0) | (before <= total * share);
        (total, (warp::ballot(is_reached & (mass > 0.0)) | 1).ilog2())
    }
}
