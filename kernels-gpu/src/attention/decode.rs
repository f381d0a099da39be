//! Attention for the few rows of a decoding step, whose speed is that of memory.
//!
//! The warps of a block have the same rows, and share out the keys. Each has room for its keys and its
//! values, and refills either as soon as it has used it, so no warp waits for another until they join
//! their sums.

use core::marker::PhantomData;

use warpsmith_device::{
    Float, Global, Shared, bf16, cp_async, f16, grid, kernel, rolled, thread, warm_parameters, warp,
};
use warpsmith_tile::{PerRow, RegisterTile, RowAddresses, SharedLayout, SharedTile};

use super::results::Results;
use super::schedule::Item;
use super::softmax::{FLOOR, Softmax, Totals, shrinkage};
use super::work::Work;
use super::{Heads, Params, THREADS};

/// The rows of a block.
pub const DECODE_ROWS: u32 = 16;

const ROWS: usize = DECODE_ROWS as usize;
const WARPS: u32 = THREADS / warp::SIZE;

/// For aligned halves with no mask, and head sizes up to `HEAD`. A warp takes `KEYS` at a time, and in
/// the end writes `PART` of the columns.
#[kernel(
    threads = THREADS,
    min_blocks = if HEAD > 128 { 2 } else { 3 },
    shared = Share::<T, HEAD, KEYS>::BYTES,
    tiers = [Sm80, Sm90a],
    for T in [f16, bf16],
    for (HEAD, KEYS, PART) in [(64, 32, 16), (128, 32, 32), (256, 16, 64)],
)]
pub fn decode<T: Float, const HEAD: usize, const KEYS: usize, const PART: usize>(p: &Params) {
    const { assert!(PART * WARPS as usize == HEAD) };
    let warp = warp::uniform_index();
    let (queries, own) = (Share::<T, HEAD, KEYS>::queries(), Share::<T, HEAD, KEYS>::of(warp));
    warm_parameters(p);
    if p.is_brief {
        prefetch::<HEAD>(p);
    }
    if !p.indices_are_settled {
        grid::wait_for_previous();
    }
    let work = Work::new(p, thread::block_idx_x(), WARPS * KEYS as u32, 1);
    let query = queries.find(THREADS, |row| work.query(row)).pinned();
    let (key, value) = (own.find(&work, false, 0).pinned(), own.find(&work, true, 0).pinned());
    grid::wait_for_previous();
    if p.is_brief {
        grid::release_next();
    }

    queries.start_found(THREADS, p.q.form.len, query);
    own.fetch_found(&work, false, 0, || key);
    own.fetch_found(&work, true, 0, || value);
    let rows = RowAddresses::from_fn(|row| work.destination::<T>(row));
    cp_async::wait::<1>();
    thread::sync_threads();

    let mut softmax = Softmax::<T, ROWS>::new(p.scoring.gain());
    let mut sums = RegisterTile::<ROWS, HEAD>::ZERO;
    for step in rolled(0..work.walk.steps) {
        let mut scores = RegisterTile::<ROWS, KEYS>::ZERO;
        scores.add_product(&queries, &own.step(false).transposed());
        own.fetch(&work, false, step + 1);
        p.scoring.apply(&mut scores);
        work.walk.hide_unseen(p, &mut scores, (0, own.first_key(&work, step)));
        if let Some(shrink) = softmax.absorb(&mut scores) {
            sums.map_rows(&shrink, |sum, shrink| sum * shrink);
        }
        wait_for_older();
        sums.add_product(&scores.narrow::<T>(), &own.step(true));
        own.fetch(&work, true, step + 1);
        wait_for_older();
    }

    // If the blocks are many, any sooner and the next kernel's blocks would crowd on the multiprocessors that have room.
    grid::release_next();
    own.leave(&sums, &softmax.totals());
    thread::sync_threads();
    let (mut sums, totals) = Share::<T, HEAD, KEYS>::join::<PART>(warp, p.scoring.gain());
    let results = Results::new(rows, &totals);
    if warp == 0 {
        results.write_totals(p, &totals);
    }
    results.write::<T, PART, false>(p, &mut sums, warp * PART as u32);
}

/// Starts the block's share of all the keys and values on its way to L2. Their live length may not be known yet.
#[inline(always)]
fn prefetch<const HEAD: usize>(p: &Params) {
    /// The halves that a prefetch brings.
    const SECTOR: u32 = 16;
    let (Item { problem, split, .. }, splits) =
        (p.schedule.item(thread::block_idx_x()), &p.schedule.splits);
    let ((batch, head), lanes) = (p.key_heads.div_rem(problem), HEAD as u32 / SECTOR);
    let (own, column) = (thread::thread_idx() / lanes, thread::thread_idx() % lanes * SECTOR);
    for round in rolled(0..splits.quotient(p.keys.div_ceil(THREADS / lanes) + splits.get() - 1)) {
        let key = (round * splits.get() + split) * (THREADS / lanes) + own;
        let start = |tensor: Heads| {
            if key < p.keys && column < tensor.form.len {
                tensor.row::<u16>([batch, head, key]).add(column).prefetch();
            }
        };
        start(p.k);
        start(p.v);
        warp::sync();
    }
}

/// Waits for the older of the warp's two fetches.
#[inline(always)]
fn wait_for_older() {
    cp_async::wait::<1>();
    warp::sync();
}

/// A warp's share of each step, and its part of shared memory: its keys and values, and after the last step its sums and totals.
struct Share<T, const HEAD: usize, const KEYS: usize> {
    warp: u32,
    element: PhantomData<T>,
}

impl<T: Float, const HEAD: usize, const KEYS: usize> Share<T, HEAD, KEYS> {
    const QUERIES: SharedLayout<T> = SharedLayout::new(DECODE_ROWS, HEAD as u32);
    const STEP: SharedLayout<T> = SharedLayout::new(KEYS as u32, HEAD as u32);
    const SUMS: SharedLayout<f32> = SharedLayout::new(DECODE_ROWS, HEAD as u32);
    /// A tile starts on 1024 bytes, and the totals take less.
    const WARP_BYTES: u32 = 2 * Self::STEP.bytes() + 1024;
    const BYTES: u32 = Self::QUERIES.bytes() + WARPS * Self::WARP_BYTES;

    #[inline(always)]
    fn queries() -> SharedTile<T> {
        Self::QUERIES.at(Shared::base())
    }

    #[inline(always)]
    fn of(warp: u32) -> Self {
        Share { warp, element: PhantomData }
    }

    #[inline(always)]
    fn first(&self) -> Shared<u8> {
        Shared::base().add(Self::QUERIES.bytes() + self.warp * Self::WARP_BYTES)
    }

    #[inline(always)]
    fn first_key(&self, work: &Work, step: u32) -> i32 {
        work.walk.first_key(step, WARPS * KEYS as u32) + (self.warp * KEYS as u32) as i32
    }

    /// The key of a step that this lane finds for the warp, or its value.
    #[inline(always)]
    fn find(&self, work: &Work, is_value: bool, step: u32) -> Global<T> {
        self.step(is_value).find(
            warp::SIZE,
            #[inline(always)]
            |row| work.cache.row(work.p, is_value, self.first_key(work, step) + row as i32),
        )
    }

    /// Starts loading the keys of a step, or its values, as one group of copies.
    #[inline(always)]
    fn fetch(&self, work: &Work, is_value: bool, step: u32) {
        self.fetch_found(
            work,
            is_value,
            step,
            #[inline(always)]
            || self.find(work, is_value, step),
        );
    }

    #[inline(always)]
    fn fetch_found(
        &self,
        work: &Work,
        is_value: bool,
        step: u32,
        found: impl FnOnce() -> Global<T>,
    ) {
        warp::sync();
        if step < work.walk.steps {
            let len = if is_value { work.p.v.form.len } else { work.p.k.form.len };
            self.step(is_value).start_found(warp::SIZE, len, found());
        }
        cp_async::commit();
    }

    #[inline(always)]
    fn step(&self, is_value: bool) -> SharedTile<T> {
        Self::STEP.at(self.first().add(u32::from(is_value) * Self::STEP.bytes()))
    }

    /// The peaks, and the sums of the weights.
    #[inline(always)]
    fn totals(&self) -> [Shared<f32>; 2] {
        let peaks = self.first().add(2 * Self::STEP.bytes()).cast();
        [peaks, peaks.add(DECODE_ROWS)]
    }

    #[inline(always)]
    fn leave(&self, sums: &RegisterTile<ROWS, HEAD>, totals: &Totals<ROWS>) {
        sums.store_shared(&Self::SUMS.at(self.first()));
        totals.peaks.store(self.totals()[0]);
        totals.sums.store(self.totals()[1]);
    }

    /// Adds up one part of the columns that all the warps have left.
    #[inline(always)]
    fn join<const PART: usize>(part: u32, gain: f32) -> (RegisterTile<ROWS, PART>, Totals<ROWS>) {
        let (mut sums, mut totals) =
            (RegisterTile::ZERO, Totals { peaks: PerRow::splat(FLOOR), sums: PerRow::splat(0.0) });
        for warp in 0..WARPS {
            totals.peaks = totals.peaks.zip(&PerRow::load(Self::of(warp).totals()[0]), f32::max);
        }
        for warp in 0..WARPS {
            let (left, [peaks, weights]) =
                (Self::SUMS.at(Self::of(warp).first()), Self::of(warp).totals());
            let shrink =
                PerRow::load(peaks).zip(&totals.peaks, |own, all| shrinkage(own, all, gain));
            let mut terms =
                RegisterTile::load_shared(&left.columns(part * PART as u32, PART as u32));
            terms.map_rows(&shrink, |term, shrink| term * shrink);
            sums.map_with(&terms, |sum, term| sum + term);
            let weights = PerRow::load(weights).zip(&shrink, |weight, shrink| weight * shrink);
            totals.sums = totals.sums.zip(&weights, |sum, weight| sum + weight);
        }
        (sums, totals)
    }
}
