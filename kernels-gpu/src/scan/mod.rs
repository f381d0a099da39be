//! Running sums along the middle axis of a contiguous `[outer, len, inner]`, and the totals of
//! integers, which are the last of them.
//!
//! Lines are cut into pieces where that is needed to fill the GPU. One launch then gives each
//! piece's total, a scan of those gives what comes before each piece, and another launch starts there.
//! That reads the input twice, which [`chained`] and [`bands`] spare the running sums of floats.

mod bands;
mod chained;
mod running;

pub use bands::*;
pub use chained::*;
pub use running::{Fold, Partial, Running};

use warpsmith_device::{Bool, Global, bf16, f16, kernel, thread, warp};

use crate::index::WideDivisor;
use crate::math::Summand;

/// The threads of a block.
pub const THREADS: u32 = 128;

/// The neighbours that one access moves, where the sizes and addresses allow.
pub const PACK: usize = 4;

/// The packs that a thread asks for before it waits for the first.
const AHEAD: usize = 4;

/// The elements that a warp of [`rows`] takes in one step.
pub const ROW_STEP: usize = AHEAD * PACK * warp::SIZE as usize;

/// The parameters of every kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Params {
    /// The input.
    pub x: Global<u8>,
    /// The running results, or null if `totals` is to be written.
    pub y: Global<u8>,
    /// `[outer, pieces, inner]`. Beside `y` it is read, as the result up to the end of each piece.
    /// For [`chained`] it is zeros: a counter, and then [`slots`] for each line.
    pub totals: Global<u8>,
    /// The operation.
    pub fold: Fold,
    /// The length of a line.
    pub len: u64,
    /// The distance between its elements.
    pub inner: u64,
    /// The length of a piece.
    pub piece_len: u64,
    /// The pieces of a line.
    pub pieces: WideDivisor,
    /// The packs along the inner axis.
    pub packs: WideDivisor,
    /// How many warps, or threads, have work.
    pub workers: u64,
    /// Every pack is whole and aligned.
    pub aligned: bool,
}

/// One piece of the lines at one outer position.
struct Piece<T: Summand, U> {
    x: Global<T>,
    y: Global<U>,
    totals: Global<T::Sum>,
    len: u64,
    is_first: bool,
}

impl Params {
    #[inline(always)]
    fn piece<T: Summand, U>(&self, number: u64) -> Piece<T, U> {
        let (outer, piece) = self.pieces.div_rem(number);
        let start = piece * self.piece_len;
        let offset = (outer * self.len + start) * self.inner;
        Piece {
            x: self.x.cast().add(offset),
            y: self.y.cast().add(offset),
            totals: self.totals.cast().add(number * self.inner),
            len: self.piece_len.min(self.len - start),
            is_first: piece == 0,
        }
    }

    /// What comes before `piece` in the line at `column`.
    #[inline(always)]
    fn start<T: Summand<Sum: Partial>, U>(
        &self,
        piece: &Piece<T, U>,
        column: u64,
    ) -> Running<T::Sum> {
        Running::new(
            self.fold,
            match piece.is_first || self.y.is_null() {
                true => Partial::identity(self.fold),
                false => piece.totals.add(column.wrapping_sub(self.inner)).load(),
            },
        )
    }

    /// Reads the first `count` elements of a pack.
    #[inline(always)]
    fn load<T: Summand>(&self, at: Global<T>, count: u64) -> [T; PACK] {
        let mut pack = [T::zeroed(); PACK];
        if self.aligned && count != 0 {
            return at.load_array();
        }
        for i in 0..PACK {
            if (i as u64) < count {
                pack[i] = at.add(i).load();
            }
        }
        pack
    }

    /// Writes the first `count` elements of a pack, if running results are wanted.
    #[inline(always)]
    fn store<U: Summand>(&self, at: Global<U>, count: u64, sums: &[U::Sum; PACK]) {
        if self.y.is_null() || count == 0 {
            return;
        }
        let pack = core::array::from_fn(|i| U::from_sum(sums[i]));
        if self.aligned {
            return at.store_array::<PACK>(pack);
        }
        for i in 0..PACK {
            if (i as u64) < count {
                at.add(i).store(pack[i]);
            }
        }
    }
}

/// With no inner axis: a warp walks one piece.
#[kernel(threads = THREADS, tiers = [Sm75],
    for (T, U) in [(f32, f32), (f16, f16), (bf16, bf16), (i32, i64), (i64, i64), (u8, i64), (Bool, i64)])]
pub fn rows<T: Summand<Sum: Partial>, U: Summand<Sum = T::Sum>>(p: &Params) {
    let (worker, lane) = (thread::index_1d() / u64::from(warp::SIZE), warp::lane());
    if worker >= p.workers {
        return;
    }
    let piece = p.piece::<T, U>(worker);
    let identity = T::Sum::identity(p.fold);
    let (mut running, mut done) = (p.start(&piece, 0), 0);
    while done < piece.len {
        let first = |k: usize| done + u64::from((k as u32 * warp::SIZE + lane) * PACK as u32);
        let count = |k: usize| piece.len.saturating_sub(first(k));
        let mut packs = [[T::zeroed(); PACK]; AHEAD];
        for k in 0..AHEAD {
            packs[k] = p.load(piece.x.add(first(k)), count(k));
        }
        for k in 0..AHEAD {
            let mut sums = core::array::from_fn(|i| {
                if (i as u64) < count(k) { packs[k][i].to_sum() } else { identity }
            });
            running.absorb(scan_packs(p.fold, running.get(), &mut sums));
            p.store(piece.y.add(first(k)), count(k), &sums);
            warp::sync();
        }
        done += ROW_STEP as u64;
    }
    if p.y.is_null() && lane == 0 {
        piece.totals.store(running.get());
    }
}

/// With an inner axis: a thread walks one piece of a pack of neighbouring lines.
#[kernel(threads = THREADS, tiers = [Sm75],
    for (T, U) in [(f32, f32), (f16, f16), (bf16, bf16), (i32, i64), (i64, i64), (u8, i64), (Bool, i64)])]
pub fn columns<T: Summand<Sum: Partial>, U: Summand<Sum = T::Sum>>(p: &Params) {
    if thread::index_1d() >= p.workers {
        return;
    }
    let (number, pack) = p.packs.div_rem(thread::index_1d());
    let (piece, column) = (p.piece::<T, U>(number), pack * PACK as u64);
    let width = p.inner - column;
    let mut running: [_; PACK] =
        core::array::from_fn(|i| p.start(&piece, column + (i as u64).min(width - 1)));
    let mut done = 0;
    while done < piece.len {
        let offset = |k: usize| (done + k as u64) * p.inner + column;
        let count = |k: usize| if done + (k as u64) < piece.len { width } else { 0 };
        let mut packs = [[T::zeroed(); PACK]; AHEAD];
        for k in 0..AHEAD {
            packs[k] = p.load(piece.x.add(offset(k)), count(k));
        }
        for k in 0..AHEAD {
            if count(k) != 0 {
                for i in 0..PACK {
                    running[i].absorb(packs[k][i].to_sum());
                }
                p.store(piece.y.add(offset(k)), width, &core::array::from_fn(|i| running[i].get()));
            }
        }
        done += AHEAD as u64;
    }
    for i in 0..PACK {
        if p.y.is_null() && (i as u64) < width {
            piece.totals.add(column + i as u64).store(running[i].get());
        }
    }
}

/// Turns a warp's neighbouring packs into their running results from `start` on, and gives their total.
#[inline(always)]
fn scan_packs<S: Partial>(fold: Fold, start: S, pack: &mut [S; PACK]) -> S {
    let (lane, identity, combine) =
        (warp::lane(), S::identity(fold), |a, b| S::combine(fold, a, b));
    let mut mine = identity;
    for i in 0..PACK {
        mine = combine(mine, pack[i]);
        pack[i] = mine;
    }
    for level in 0..warp::SIZE.ilog2() {
        let earlier = shuffle(mine, lane.wrapping_sub(1 << level));
        mine = combine(if lane >= 1 << level { earlier } else { identity }, mine);
    }
    let earlier = shuffle(mine, lane.wrapping_sub(1));
    let before = combine(start, if lane == 0 { identity } else { earlier });
    for i in 0..PACK {
        pack[i] = combine(before, pack[i]);
    }
    shuffle(mine, warp::SIZE - 1)
}

/// [`warp::shuffle`] for one word or two.
#[inline(always)]
fn shuffle<S: Partial>(mut value: S, source: u32) -> S {
    for word in bytemuck::bytes_of_mut(&mut value).as_chunks_mut::<4>().0 {
        *word = warp::shuffle(u32::from_le_bytes(*word), source).to_le_bytes();
    }
    value
}
