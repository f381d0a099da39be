//! Stable sorts, and the first `k` of one.
//!
//! A block sorts a tile of [`Entry`]s in shared memory ([`sort_pieces`]), and longer lines are then
//! joined in pairs ([`merge_pieces`]). Where few are wanted, [`shortlist`] sorts only those that
//! could be among them.

mod entry;
mod pass;

pub use entry::{Entry, Order};
pub use pass::{Entries, Pass};

use warpsmith_device::{Shared, kernel, rolled, thread, warp};

/// The threads of a block.
pub const THREADS: u32 = 256;

/// The entries that a block can sort.
pub const TILE: u32 = 2048;

/// Sorts each `run` of the first `len` entries in shared memory. Both are powers of two.
///
/// This is Batcher's bitonic sort. The first step of each merge mirrors the upper half, so every
/// comparison goes the same way.
#[inline(always)]
fn sort_runs<E: Entry>(tile: Shared<E>, len: u32, run: u32) {
    thread::sync_threads();
    for level in rolled(0..run.trailing_zeros()) {
        for step in rolled(0..level + 1) {
            let distance = 1 << (level - step);
            let partner = if step == 0 { 2 * distance - 1 } else { distance };
            let mut pair = thread::thread_idx();
            while pair < len / 2 {
                let low = 2 * pair - (pair & (distance - 1));
                let (first, second) = (tile.add(low), tile.add(low ^ partner));
                let (a, b) = (first.load(), second.load());
                if a > b {
                    first.store(b);
                    second.store(a);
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

/// Sorts a tile: one piece of a long line, or several short lines. A piece is a power of two.
#[kernel(threads = THREADS, shared = TILE * size_of::<E>() as u32, tiers = [Sm75], for E in [u64, u128])]
pub fn sort_pieces<E: Entry>(p: &Pass) {
    let (tile, bits) = (Shared::<E>::base(), p.piece.trailing_zeros());
    let (group, piece) = p.pieces.div_rem(thread::block_idx_x());
    let first_line = u64::from(group) * u64::from(TILE >> bits);
    let len = ((p.lines - first_line).min((TILE >> bits).into()) as u32) << bits;
    let locate = |place: u32| {
        (p.line(first_line + u64::from(place >> bits)), piece * TILE + (place & (p.piece - 1)))
    };

    for place in my_places(len) {
        let (line, position) = locate(place);
        tile.add(place).store(line.read(position));
    }
    sort_runs(tile, len, p.piece);
    for place in my_places(len) {
        let (line, position) = locate(place);
        line.write(position, tile.add(place).load());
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

/// Keeps the first `kept` entries of one piece, in order. `kept` is at most [`THREADS`], and that
/// many threads' shares of a piece fit a tile.
///
/// Each thread finds its first entry. No entry after the `kept`-th of those can be among the first,
/// which leaves few to sort.
#[kernel(threads = THREADS, shared = (TILE + THREADS) * size_of::<E>() as u32, tiers = [Sm75], for E in [u64, u128])]
pub fn shortlist<E: Entry>(p: &Pass) {
    const BATCH: u32 = 8;
    let (leaders, tile) = (Shared::<E>::base(), Shared::<E>::base().add(THREADS));
    let (number, piece) = p.pieces.div_rem(thread::block_idx_x());
    let (line, thread, share) = (p.line(number.into()), thread::thread_idx(), p.piece / THREADS);
    let mine = |turn: u32| line.read::<E>(piece * p.piece + turn * THREADS + thread);

    let mut leader = E::LAST;
    for batch in rolled(0..share / BATCH) {
        for turn in 0..BATCH {
            leader = leader.min(mine(batch * BATCH + turn));
        }
    }
    leaders.add(thread).store(leader);
    sort_runs(leaders, THREADS, THREADS);
    let bar = leaders.add(p.kept - 1).load();

    let passes = |entry: E| entry <= bar && entry != E::LAST;
    let turns = if passes(leader) { share } else { 0 };
    let count = rolled(0..turns).filter(|&turn| passes(mine(turn))).count() as u32;
    let (mut place, total) = count_before(count, leaders.cast());
    for entry in rolled(0..turns).map(mine).filter(|&entry| passes(entry)) {
        tile.add(place).store(entry);
        place += 1;
    }
    let len = total.next_power_of_two();
    my_places(len - total).for_each(|gap| tile.add(total + gap).store(E::LAST));
    sort_runs(tile, len, len);
    if thread < p.kept.min(total) {
        line.write(piece * p.kept + thread, tile.add(thread).load());
    }
}

/// The sum of `count` over the threads before this one, and over all. `spare` is overwritten.
#[inline(always)]
fn count_before(count: u32, spare: Shared<u32>) -> (u32, u32) {
    let (lane, warp) = (warp::lane(), thread::thread_idx() / warp::SIZE);
    thread::sync_threads();
    let mut running = count;
    for level in 0..warp::SIZE.ilog2() {
        let earlier = warp::shuffle(running, lane.wrapping_sub(1 << level));
        running += if lane >= 1 << level { earlier } else { 0 };
    }
    if lane == warp::SIZE - 1 {
        spare.add(warp).store(running);
    }
    thread::sync_threads();
    let (mut before, mut total) = (running - count, 0);
    for other in 0..THREADS / warp::SIZE {
        let theirs = spare.add(other).load();
        before += if other < warp { theirs } else { 0 };
        total += theirs;
    }
    (before, total)
}
