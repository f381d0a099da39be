//! The first few entries of a long line.

use warpsmith_device::{Shared, kernel, rolled, thread, warp};

use super::{Entry, Pass, SHARE, THREADS, TILE, my_places, sort_runs};
use crate::lanes::running_sum;

/// Keeps the first `kept` entries of one piece, in order. `kept` is at most [`THREADS`]. A thread
/// has at most 32 entries of a piece, and those of `kept` threads fit a tile.
///
/// Each thread finds its first entry. No entry after the `kept`-th of those can be among the first,
/// which leaves few to sort.
#[kernel(threads = THREADS, shared = (THREADS + TILE + 1) * size_of::<E>() as u32, tiers = [Sm75], for E in [u64, u128])]
pub fn shortlist<E: Entry>(p: &Pass) {
    let (leaders, tile) = (Shared::<E>::base(), Shared::<E>::base().add(THREADS));
    let bar = tile.add(TILE);
    let (number, piece) = p.pieces.div_rem(thread::block_idx_x());
    let (line, thread) = (p.line(number.into()), thread::thread_idx());
    let (first, shares) = (piece * p.piece + thread, p.piece / TILE);

    // Until it is filled, the tile has the first entry of each share.
    let (mut leader, first_of) = (E::LAST, |share: u32| tile.add(share * THREADS + thread));
    for share in rolled(0..shares) {
        let entries = line.read_share::<E>(first + share * TILE, THREADS);
        let least = entries.iter().fold(E::LAST, |least, &entry| least.min(entry));
        first_of(share).store(least);
        leader = leader.min(least);
    }
    leaders.add(thread).store(leader);
    if thread == 0 {
        bar.store(E::LAST);
    }
    thread::sync_threads();
    if leader != E::LAST && rank(leader, leaders, THREADS) == p.kept - 1 {
        bar.store(leader);
    }
    thread::sync_threads();
    let bar = bar.load();

    // A bit for each of the thread's shares, and for each of its entries.
    let passes = |entry: E| (entry <= bar) & (entry != E::LAST);
    let hopeful = rolled(0..shares)
        .fold(0, |bits, share| bits | u32::from(passes(first_of(share).load())) << share);
    let mut passing = 0u32;
    for share in ones(hopeful) {
        let entries = line.read_share::<E>(first + share * TILE, THREADS);
        let own = (0..SHARE).fold(0u32, |bits, i| bits | u32::from(passes(entries[i])) << i);
        passing |= own << (share * SHARE as u32);
    }
    let (mut place, total) = count_before(passing.count_ones(), leaders.cast());
    for turn in ones(passing) {
        tile.add(place).store(line.read(first + turn * THREADS));
        place += 1;
    }
    let len = total.next_power_of_two().max(SHARE as u32);
    my_places(len - total).for_each(|gap| tile.add(total + gap).store(E::LAST));
    if total > THREADS {
        sort_runs(tile, len, len, p.kept);
    }
    thread::sync_threads();
    if thread < total {
        let entry = tile.add(thread).load();
        let place = if total > THREADS { thread } else { rank(entry, tile, total) };
        if place < p.kept {
            line.write(piece * p.kept + place, entry);
        }
    }
}

/// The places of the bits that are set.
#[inline(always)]
fn ones(mut bits: u32) -> impl Iterator<Item = u32> {
    core::iter::from_fn(move || {
        let lowest = (bits != 0).then_some(bits.trailing_zeros());
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

/// How many of `len` entries come before this one, which for a few is sooner known than their order.
/// [`Entry::LAST`] follows them up to a whole [`SHARE`].
#[inline(always)]
fn rank<E: Entry>(entry: E, others: Shared<E>, len: u32) -> u32 {
    let mut before = 0;
    for share in rolled(0..len.div_ceil(SHARE as u32)) {
        let others = others.add(share * SHARE as u32).load_array::<SHARE>();
        before += others.iter().map(|&other| u32::from(other < entry)).sum::<u32>();
    }
    before
}

/// The sum of `count` over the threads before this one, and over all. `spare` is overwritten.
#[inline(always)]
fn count_before(count: u32, spare: Shared<u32>) -> (u32, u32) {
    let (lane, warp) = (warp::lane(), thread::thread_idx() / warp::SIZE);
    thread::sync_threads();
    let running = running_sum(count);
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
