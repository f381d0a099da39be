//! The kernels that draw tokens.

use warpsmith_device::{Float, Global, Shared, atomic, bf16, cluster, f16, kernel, thread, warp};
use warpsmith_tile::from_word;

use super::{Logits, Sampling, Strand, Stream, Summary, draw};
use crate::lanes::across;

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

const THREADS: u32 = 512;
const WARPS: u32 = THREADS / warp::SIZE;

/// Has room for a summary from each warp of a cluster.
const TABLE_BYTES: u32 = JOINT_BLOCKS * WARPS * 16;

/// Draws a token from this block's row.
#[kernel(threads = THREADS, shared = 2 * TABLE_BYTES, tiers = [Sm75], for T in [f32, f16, bf16])]
pub fn sample<T: Float>(p: &SampleParams<T>) {
    sample_by::<T, 1>(p);
}

/// For a few long rows, which one multiprocessor would be slow to read: a cluster takes each.
#[kernel(threads = THREADS, shared = 2 * TABLE_BYTES, tiers = [Sm90a], for T in [f32, f16, bf16])]
pub fn sample_jointly<T: Float>(p: &SampleParams<T>) {
    sample_by::<T, JOINT_BLOCKS>(p);
}

#[inline(always)]
fn sample_by<T: Float, const BLOCKS: u32>(p: &SampleParams<T>) {
    let number = thread::block_idx_x() / BLOCKS;
    let before = u64::from(number) * u64::from(p.tokens);
    let mut row = Row::<T, BLOCKS>::new(p.logits.add(before), p.tokens);
    let stream = Stream(p.state.load());
    if BLOCKS > 1 {
        // No block is written before it has started.
        cluster::arrive_relaxed();
        cluster::wait();
    }
    let drawn = draw(&mut row, p.how, stream, before);
    if Row::<T, BLOCKS>::member() == 0 {
        p.y.add(number).store(match drawn {
            Some(token) if p.names.is_null() => token.into(),
            Some(token) => p.names.add(before).add(token).load(),
            None => {
                atomic::report(p.report, i64::from(number) + 1);
                0
            }
        });
    }
}

/// A row of logits whose strands the threads of `BLOCKS` take in turn.
struct Row<T, const BLOCKS: u32> {
    logits: Global<T>,
    tokens: u32,
    /// The strand that this thread read last. A cluster holds 131,072 logits so, and reads those once.
    held: Strand,
    /// The table that is written next. Taking turns spares each pass a second barrier.
    turn: u32,
}

impl<T: Float, const BLOCKS: u32> Row<T, BLOCKS> {
    #[inline(always)]
    fn new(logits: Global<T>, tokens: u32) -> Self {
        Row { logits, tokens, held: Strand::new(u32::MAX, |_| 0.0), turn: 0 }
    }

    /// This thread's place among those of the row.
    #[inline(always)]
    fn member() -> u32 {
        thread::block_idx_x() % BLOCKS * THREADS + thread::thread_idx()
    }

    #[inline(always)]
    fn load(&self, first: u32) -> Strand {
        let (from, left) = (self.logits.add(first), self.tokens - first);
        Strand::new(
            first,
            #[inline(always)]
            |ahead| {
                let logit = from_word::<T>(from.add(ahead).load_word_if(ahead < left)).to_f32();
                if ahead < left { logit } else { f32::NEG_INFINITY }
            },
        )
    }

    /// Merges the summaries of all the row's threads. Each gets the same bits.
    #[inline(always)]
    fn share<S: Summary>(&mut self, own: S) -> S {
        let (table, lane) = (Shared::<u8>::base().add(self.turn).cast::<S>(), warp::lane());
        let (slot, own) =
            (table.add(Self::member() / warp::SIZE), across(warp::SIZE, own, S::merge));
        self.turn ^= TABLE_BYTES;
        if BLOCKS == 1 {
            if lane == 0 {
                slot.store(own);
            }
            thread::sync_threads();
        } else {
            if lane < BLOCKS {
                cluster::store(lane, slot, own);
            }
            cluster::sync();
        }
        let lanes = warp::SIZE.min(BLOCKS * WARPS);
        let entry = |lap: u32| table.add(lap * lanes + lane % lanes).load();
        let own = (1..BLOCKS * WARPS / lanes).fold(entry(0), |own, lap| own.merge(entry(lap)));
        across(lanes, own, S::merge)
    }
}

impl<T: Float, const BLOCKS: u32> Logits for Row<T, BLOCKS> {
    #[inline(always)]
    fn summarise<S: Summary>(&mut self, summary: impl Fn(&Strand) -> S) -> S {
        let (mut own, mut first) = (S::NONE, Strand::first_token(Self::member()));
        while first < self.tokens {
            if self.held.first != first {
                self.held = self.load(first);
            }
            own = own.merge(summary(&self.held));
            first += Strand::first_token(BLOCKS * THREADS);
        }
        warp::sync();
        self.share(own)
    }
}
