//! Stable sorts, and the first `k` of one.
//!
//! A block sorts a tile of [`Entry`]s in shared memory ([`sort_pieces`]), and longer lines are then
//! joined in pairs ([`merge_pieces`]). Where few are wanted, [`shortlist`] sorts only those that
//! could be among them.

mod entry;
mod pass;
mod select;

pub use entry::{Entry, Order};
pub use pass::{Entries, Pass};
pub use select::*;

use warpsmith_device::{Shared, kernel, rolled, thread};

/// The threads of a block.
pub const THREADS: u32 = 256;

/// The entries that a block can sort.
pub const TILE: u32 = 2048;

/// Those of them that one thread reads.
pub const SHARE: usize = (TILE / THREADS) as usize;

/// Puts the first `wanted` of each `run` in order at its start, among the first `len` entries in shared
/// memory. Those are whole runs, and `run` is a power of two.
///
/// This is Batcher's bitonic sort. The first step of each merge mirrors the upper half, so every
/// comparison goes the same way. Once the halves are longer than is wanted, only their starts are merged,
/// and only the lower half of that is sorted.
#[inline(always)]
fn sort_runs<E: Entry>(tile: Shared<E>, len: u32, run: u32, wanted: u32) {
    let kept_bits = u32::BITS - (wanted - 1).leading_zeros();
    thread::sync_threads();
    for level in rolled(0..run.trailing_zeros()) {
        let half_bits = level.min(kept_bits);
        for step in rolled(0..half_bits + 1) {
            let distance = 1 << (half_bits - step);
            // The comparisons of one merge.
            let bits = half_bits - u32::from(step > 0 && level >= kept_bits);
            let mut pair = thread::thread_idx();
            while pair < len >> (level + 1) << bits {
                let (start, own) = (pair >> bits << (level + 1), pair & ((1 << bits) - 1));
                let low = start + 2 * own - (own & (distance - 1));
                let high = if step == 0 {
                    start + (1 << level) + distance - 1 - own
                } else {
                    low + distance
                };
                let (a, b) = (tile.add(low).load(), tile.add(high).load());
                if a > b {
                    tile.add(low).store(b);
                    tile.add(high).store(a);
                }
                pair += THREADS;
            }
            thread::sync_threads();
        }
    }
}

/// The places below `len` that the calling thread looks after.
#[inline(always)]
fn my_places(len: u32) -> impl Iterator<Item = u32> {
    let thread = thread::thread_idx();
    rolled(0..(len + THREADS - 1 - thread) / THREADS).map(move |turn| turn * THREADS + thread)
}

/// Sorts a tile: one piece of a long line, or several short lines. A piece is a power of two, and at
/// least a [`SHARE`].
#[kernel(threads = THREADS, shared = TILE * size_of::<E>() as u32, tiers = [Sm75], for E in [u64, u128])]
pub fn sort_pieces<E: Entry>(p: &Pass) {
    let (tile, bits) = (Shared::<E>::base(), p.piece.trailing_zeros());
    let (group, piece) = p.pieces.div_rem(thread::block_idx_x());
    let first_line = u64::from(group) * u64::from(TILE >> bits);
    let len = ((p.lines - first_line).min((TILE >> bits).into()) as u32) << bits;
    // A thread's places are all in one line.
    let (step, own_line) = (p.piece / SHARE as u32, (thread::thread_idx() * SHARE as u32) >> bits);
    let (line, first) =
        (p.line(first_line + u64::from(own_line)), thread::thread_idx() & (step - 1));
    let own = tile.add((own_line << bits) + first);

    let entries = line.read_share(piece * TILE + first, step);
    (0..SHARE).for_each(|i| own.add(i as u32 * step).store(entries[i]));
    sort_runs(tile, len, p.piece, p.to.len);
    for i in rolled(0..SHARE as u32) {
        if first + i * step >= p.to.len {
            break;
        }
        line.write(piece * TILE + first + i * step, own.add(i * step).load());
    }
}

/// Joins sorted pieces in pairs. Each thread finds one entry's rank in the other piece.
#[kernel(threads = THREADS, tiers = [Sm75], for E in [u64, u128])]
pub fn merge_pieces<E: Entry>(p: &Pass) {
    let (number, block) = p.pieces.div_rem(thread::block_idx_x());
    let (line, position) = (p.line(number.into()), block * THREADS + thread::thread_idx());
    let entry: E = line.read(position);
    let other = (position ^ p.piece) & !(p.piece - 1);
    let (mut before, mut step) = (0, p.piece);
    while step != 0 {
        if before + step <= p.piece && line.read::<E>(other + before + step - 1) < entry {
            before += step;
        }
        step /= 2;
    }
    line.write((position & !p.piece) + before, entry);
}
