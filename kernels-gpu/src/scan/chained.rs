//! Running sums of a few long lines, in one pass.
//!
//! A block takes a piece, posts its total, and collects those of the pieces before it. To keep that
//! short, the last of every 32 pieces posts their total as well, and so on up. Which totals a block adds
//! depends only on its piece, so every run gives the same bits. Pieces are handed out as blocks start, so
//! none waits for one that has not.

use warpsmith_device::{Float, Global, Shared, atomic, bf16, f16, kernel, opaque, thread, warp};

use super::{Fold, PACK, Params, scan_packs};
use crate::math::Summand;

const WARPS: u32 = 8;
const PACKS: usize = 8;
const WARP_LEN: u32 = (PACKS * PACK) as u32 * warp::SIZE;

/// The length of a piece of [`chained`].
pub const CHAINED_LEN: usize = (WARPS * WARP_LEN) as usize;

/// The slots of a line of so many pieces, on all levels.
#[inline(always)]
pub const fn slots(pieces: u64) -> u64 {
    pieces + pieces / 16 + 8
}

/// With no inner axis: a block takes one piece.
#[kernel(threads = WARPS * warp::SIZE, min_blocks = 4, shared = 4 * (WARPS + 2), tiers = [Sm80], for T in [f32, f16, bf16])]
pub fn chained<T: Float + Summand<Sum = f32>>(p: &Params) {
    let (warp, warp_totals) = (warp::uniform_index(), Shared::<f32>::base());
    let (start, ticket) = (warp_totals.add(WARPS), warp_totals.add(WARPS + 1).cast::<u32>());
    prefetch::<T>(p, u64::from(thread::block_idx_x()) + p.lead);
    if thread::thread_idx() == 0 {
        ticket.store(atomic::fetch_add(p.totals.cast(), 1));
    }
    thread::sync_threads();
    let number = u64::from(ticket.load());
    let piece = p.piece::<T, T>(number);
    let own = warp * WARP_LEN + warp::lane() * PACK as u32;
    let (left, past) =
        ((piece.len as u32).saturating_sub(own), |k: usize| (k * PACK) as u32 * warp::SIZE);

    let mut packs = [[T::zeroed(); PACK]; PACKS];
    for k in 0..PACKS {
        packs[k] = p.load(piece.x.add(own).add(past(k)), left.saturating_sub(past(k)).into());
    }
    let (mut sums, mut total) = ([[0.0; PACK]; PACKS], 0.0);
    for k in 0..PACKS {
        sums[k] = T::widen(packs[k]);
        total += scan_packs(Fold::Sum, total, &mut sums[k]);
    }
    if warp::lane() == 0 {
        warp_totals.add(warp).store(total);
    }
    thread::sync_threads();

    let before = |warp: u32| {
        let totals = warp_totals.load_array::<{ WARPS as usize }>();
        (0..WARPS)
            .fold(0.0, |sum, other| sum + if other < warp { totals[other as usize] } else { 0.0 })
    };
    if warp == 0 {
        let ((line, index), pieces) = (p.pieces.div_rem(number), p.pieces.get());
        let slots = p.totals.cast().add(1 + line * slots(pieces));
        let earlier = exchange(slots, [index as u32, pieces as u32], before(WARPS));
        if warp::lane() == 0 {
            start.store(earlier);
        }
    }
    thread::sync_threads();
    let (start, left) = (start.load() + before(warp), opaque(left));
    for k in 0..PACKS {
        let sums = core::array::from_fn(|i| start + sums[k][i]);
        p.store(piece.y.add(own).add(past(k)), left.saturating_sub(past(k)).into(), &sums);
    }
}

/// Brings a later block's piece to L2. Without that, every block would wait for the slowest read of
/// those before it.
#[inline(always)]
fn prefetch<T: Summand>(p: &Params, number: u64) {
    let (piece, sector) = (p.piece::<T, T>(number), 32 / size_of::<T>() as u32);
    for turn in 0..WARP_LEN / warp::SIZE / sector {
        let first = u64::from((turn * WARPS * warp::SIZE + thread::thread_idx()) * sector);
        if number < p.workers && first < piece.len {
            piece.x.add(first).prefetch();
        }
    }
}

/// A warp posts the `total` of piece `index` of `count`, and gives the sum of those before it.
#[inline(always)]
fn exchange(mut slots: Global<u64>, [mut index, mut count]: [u32; 2], mut total: f32) -> f32 {
    let (lane, mut before, mut ends_group) = (warp::lane(), 0.0, true);
    while count > 1 {
        if ends_group && lane == 0 {
            atomic::post(slots.add(index), total.to_bits());
        }
        let place = index % warp::SIZE;
        let mut earlier = if lane < place {
            f32::from_bits(atomic::collect(slots.add(index - place + lane)))
        } else {
            0.0
        };
        for level in 0..warp::SIZE.ilog2() {
            earlier += warp::shuffle_xor(earlier, 1 << level);
        }
        (before, total) = (before + earlier, total + earlier);
        ends_group &= place == warp::SIZE - 1;
        (slots, index, count) = (slots.add(count), index / warp::SIZE, count.div_ceil(warp::SIZE));
    }
    before
}
