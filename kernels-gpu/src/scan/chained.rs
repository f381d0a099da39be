//! Running sums of a few long lines, in one pass.
//!
//! A block takes a piece, posts its total, and collects those of the pieces before it. To keep that
//! short, the last of every 32 pieces posts their total as well, and so on up. Which totals a block adds
//! depends only on its piece, so every run gives the same bits. Pieces are handed out as blocks start, so
//! none waits for one that has not.
//!
//! A block spends most of its time waiting, so its piece waits in shared memory, where a multiprocessor has
//! room for more of them than in registers.

use core::array::from_fn;

use warpsmith_device::dispatch::FloatType;
use warpsmith_device::{
    Float, Global, Shared, atomic, bf16, cp_async, f16, kernel, rolled, thread, warp,
};

use super::{AHEAD, Fold, PACK, Params, ROW_STEP, Running, THREADS, scan_packs};
use crate::lanes;
use crate::math::Summand;

const WARPS: u32 = THREADS / warp::SIZE;

/// The size of a piece of [`chained`].
pub const CHAINED_BYTES: u32 = 32 << 10;

/// The slots of a line of so many pieces, on all levels.
#[inline(always)]
pub const fn slots(pieces: u64) -> u64 {
    pieces + pieces / 16 + 8
}

/// With no inner axis: a block takes one piece, and each warp a stretch of it.
#[kernel(threads = THREADS, min_blocks = 6, shared = CHAINED_BYTES + 4 * (WARPS + 2), tiers = [Sm80], for T in [f32, f16, bf16])]
pub fn chained<T: Float + Summand<Sum = f32>>(p: &Params) {
    let (warp, warp_totals) =
        (warp::uniform_index(), Shared::<u8>::base().add(CHAINED_BYTES).cast::<f32>());
    let (start, ticket) = (warp_totals.add(WARPS), warp_totals.add(WARPS + 1).cast::<u32>());
    if thread::thread_idx() == 0 {
        ticket.store(atomic::fetch_add(p.totals.cast(), 1));
    }
    thread::sync_threads();
    let number = u64::from(ticket.load());
    let (piece, staged) = (p.piece::<T, T>(number), Shared::<T>::base());
    let is_aligned = (piece.x.address() | piece.y.address()).is_multiple_of(16);
    let stretch = CHAINED_BYTES / size_of::<T>() as u32 / WARPS;
    let steps = || rolled(0..stretch / ROW_STEP as u32);
    let first = |step: u32, k: usize| {
        warp * stretch
            + step * ROW_STEP as u32
            + (k as u32 * warp::SIZE + warp::lane()) * PACK as u32
    };
    let count = |first: u32| (piece.len as u32).saturating_sub(first).min(PACK as u32);
    let pack = |first: u32| T::widen::<PACK>(staged.add(first).load_array());

    for step in steps() {
        if is_aligned && u64::from(warp * stretch + (step + 1) * ROW_STEP as u32) <= piece.len {
            for first in (0..AHEAD).map(|k| first(step, k)) {
                start_copy(staged.add(first), piece.x.add(first));
            }
        } else {
            let packs: [_; AHEAD] = from_fn(
                #[inline(always)]
                |k| p.load(piece.x.add(first(step, k)), count(first(step, k)).into()),
            );
            (0..AHEAD).for_each(|k| staged.add(first(step, k)).store_array(packs[k]));
        }
    }
    cp_async::commit();
    cp_async::wait::<0>();
    let mut own = Running::new(Fold::Sum, 0.0);
    for step in steps() {
        own.absorb(total(from_fn(|k| total(pack(first(step, k))))));
    }
    let of_warp = warp_total(own.get());
    if warp::lane() == 0 {
        warp_totals.add(warp).store(of_warp);
    }
    thread::sync_threads();

    let totals = warp_totals.load_array::<{ WARPS as usize }>();
    if warp == 0 {
        let ((line, index), pieces) = (p.pieces.div_rem(number), p.pieces.get());
        let slots = p.totals.cast().add(1 + line * slots(pieces));
        let earlier = exchange(slots, [index as u32, pieces as u32], total(totals));
        if warp::lane() == 0 {
            start.store(earlier);
        }
    }
    thread::sync_threads();

    let before = total(from_fn(|other| if (other as u32) < warp { totals[other] } else { 0.0 }));
    let mut running = Running::new(Fold::Sum, start.load() + before);
    for step in steps() {
        for first in (0..AHEAD).map(|k| first(step, k)) {
            let mut sums = pack(first);
            running.absorb(scan_packs(Fold::Sum, running.get(), &mut sums));
            if is_aligned && count(first) == PACK as u32 {
                piece.y.add(first).store_array(T::narrow(sums));
            } else {
                p.store(piece.y.add(first), count(first).into(), &sums);
            }
            warp::sync();
        }
    }
}

/// Starts copying a whole, aligned pack. With part of one, the hardware would still touch all of it.
#[inline(always)]
fn start_copy<T: Float>(to: Shared<T>, from: Global<T>) {
    match T::FLOAT_TYPE {
        FloatType::F16 | FloatType::BF16 => cp_async::copy::<T, 8>(to, from, 8),
        FloatType::F32 => cp_async::copy_vector(to, from),
    }
}

#[inline(always)]
fn total([a, b, c, d]: [f32; 4]) -> f32 {
    (a + b) + (c + d)
}

#[inline(always)]
fn warp_total(own: f32) -> f32 {
    lanes::across(warp::SIZE, own, |a, b| a + b)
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
        let own = if lane < place { atomic::collect(slots.add(index - place + lane)) } else { 0 };
        let earlier = warp_total(f32::from_bits(own));
        (before, total) = (before + earlier, total + earlier);
        ends_group &= place == warp::SIZE - 1;
        (slots, index, count) = (slots.add(count), index / warp::SIZE, count.div_ceil(warp::SIZE));
    }
    before
}
