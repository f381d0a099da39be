//! Products whose factors go straight from global memory to the multipliers.
//!
//! The order of a product's depth is free as long as both factors agree on it. So a lane takes 16
//! neighbouring bytes of a row, and nothing has to change lanes.

use core::marker::PhantomData;

use warpsmith_device::math::fma;
use warpsmith_device::{Float, Global, Shared, mma, warp};

use super::Block;
use super::warp::rounded;
use crate::{GlobalTile, RegisterLayout, RegisterTile, TensorCores, vector_len};

/// 8 rows by [`DEPTH`](Self::DEPTH) of a factor, in the registers of a warp.
#[derive(Clone, Copy)]
pub struct Strip<T>(Block, PhantomData<T>);

impl<T> Strip<T> {
    /// The elements of a row: 64 bytes.
    pub const DEPTH: u32 = 4 * vector_len::<T>();
    /// A strip of zeros.
    pub const ZERO: Self = Strip([0; 4], PhantomData);

    /// The row that this lane has 16 bytes of, and which quarter of it they are.
    #[inline(always)]
    pub fn own_place() -> [u32; 2] {
        [TensorCores::ROWS.first(), TensorCores::COLUMNS.first() / 2]
    }

    /// The strip whose rows all are the one at `row`, which starts on 16 bytes.
    #[inline(always)]
    #[track_caller]
    pub fn repeating(row: Shared<T>) -> Self {
        Strip(row.add(own_depth::<T>()).cast().load(), PhantomData)
    }
}

/// Where this lane's 16 bytes start, along its row of a strip.
#[inline(always)]
fn own_depth<T>() -> u32 {
    TensorCores::COLUMNS.first() / 2 * vector_len::<T>()
}

/// Reads the [`Strip`]s of a matrix whose rows are whole, aligned vectors of 16 bytes. Each is named by
/// its place among them, down and across.
#[derive(Clone, Copy)]
pub struct Strips<T> {
    /// From this lane's first vector on.
    own: GlobalTile<T>,
}

impl<T: Float> Strips<T> {
    /// The strips from the matrix's corner on.
    #[inline(always)]
    pub fn new(from: &GlobalTile<T>) -> Self {
        Strips {
            own: from.with_contiguous_rows().moved([TensorCores::ROWS.first(), own_depth::<T>()]),
        }
    }

    /// Starts reading one, with zeros past the matrix's edges.
    #[inline(always)]
    #[track_caller]
    pub fn load(&self, place: [u32; 2]) -> Strip<T> {
        self.read(place, Global::load)
    }

    /// As [`load`](Self::load), for a matrix that this multiprocessor will not read again.
    #[inline(always)]
    #[track_caller]
    pub fn load_once(&self, place: [u32; 2]) -> Strip<T> {
        self.read(place, Global::load_once)
    }

    /// Starts one on its way to L2.
    #[inline(always)]
    #[track_caller]
    pub fn prefetch(&self, place: [u32; 2]) {
        if let Some(from) = self.vector(place) {
            from.prefetch();
        }
    }

    #[inline(always)]
    fn read(&self, place: [u32; 2], load: impl Fn(Global<Block>) -> Block) -> Strip<T> {
        let [mut a, mut b, mut c, mut d] = [0; 4];
        if let Some(from) = self.vector(place) {
            [a, b, c, d] = load(from);
        }
        Strip([a, b, c, d], PhantomData)
    }

    #[inline(always)]
    fn vector(&self, [down, across]: [u32; 2]) -> Option<Global<Block>> {
        let (rows, columns) = (8 * down, Strip::<T>::DEPTH * across);
        let is_inside = (self.own.left[0] > rows as i32) & (self.own.left[1] > columns as i32);
        is_inside.then_some(self.own.moved([rows, columns]).first.cast())
    }
}

/// One row as deep as eight [`Strip`]s, in the registers that one of them takes.
#[derive(Clone, Copy)]
pub struct SpreadRow<T>(Strip<T>);

impl<T: Float> SpreadRow<T> {
    /// The strips that it spans.
    pub const STRIPS: usize = 8;

    /// Starts reading the corner of a matrix whose rows are whole, aligned vectors, with zeros past its edges.
    #[inline(always)]
    #[track_caller]
    pub fn load(from: &GlobalTile<T>) -> Self {
        SpreadRow(Strips { own: from.along_rows(warp::lane() * vector_len::<T>()) }.load([0, 0]))
    }

    /// The strip whose rows all are its part number `along`.
    #[inline(always)]
    #[track_caller]
    pub fn strip(&self, along: usize) -> Strip<T> {
        let (Strip([a, b, c, d], _), lane) =
            (self.0, 4 * along as u32 + Strip::<T>::own_place()[1]);
        let fetch = |word| warp::shuffle(word, lane);
        Strip([fetch(a), fetch(b), fetch(c), fetch(d)], PhantomData)
    }
}

impl<const COLUMNS: usize> RegisterTile<16, COLUMNS> {
    /// Adds the product of the tile's two strips of rows with the transpose of its strip of columns
    /// number `across`. f32 is rounded to TF32, and sm_75 multiplies only f16.
    #[inline(always)]
    #[track_caller]
    pub fn add_strips<T: Float>(
        &mut self,
        rows: [&Strip<T>; 2],
        columns: &Strip<T>,
        across: usize,
    ) {
        let (upper, lower, rhs) =
            (rounded::<T>(&rows[0].0), rounded::<T>(&rows[1].0), rounded::<T>(&columns.0));
        for i in (0..2).map(|half| 2 * half) {
            let half = |words: &Block| HalfStrip::<T>::from_words([words[i], words[i + 1]]);
            self.add_half_strips([half(&upper), half(&lower)], half(&rhs), across);
        }
    }

    /// As [`add_strips`](Self::add_strips), for half the depth. f32 is truncated.
    #[inline(always)]
    #[track_caller]
    pub fn add_half_strips<T: Float>(
        &mut self,
        [upper, lower]: [HalfStrip<T>; 2],
        columns: HalfStrip<T>,
        across: usize,
    ) {
        let fragment = &mut self.values.as_flattened_mut().as_chunks_mut().0[across];
        mma::m16n8::<T>(fragment, [upper.0[0], lower.0[0], upper.0[1], lower.0[1]], columns.0);
    }

    /// Adds `other`, with a factor for each row. A lane gives those of its own row in the two strips.
    #[inline(always)]
    pub fn add_scaled(&mut self, other: &Self, factors: [f32; 2]) {
        for (i, j) in (0..2 * Self::HELD_COLUMNS).map(|n| (n % 2, n / 2)) {
            self.set(i, j, fma(factors[i], other.get(i, j), self.get(i, j)));
        }
    }
}

/// As a [`Strip`], with rows of 32 bytes: the depth of one instruction.
#[derive(Clone, Copy)]
pub struct HalfStrip<T>([u32; 2], PhantomData<T>);

impl<T> HalfStrip<T> {
    /// That of which this lane has `words`, in the row and the quarter of [`Strip::own_place`].
    #[inline(always)]
    pub const fn from_words(words: [u32; 2]) -> Self {
        HalfStrip(words, PhantomData)
    }
}

/// One row of f32 as deep as a [`Strip`] of `T`. A lane has the values that meet its own there.
#[derive(Clone, Copy)]
pub struct StripRow<T>([[f32; 4]; 2], PhantomData<T>);

impl<T: Float> StripRow<T> {
    /// A row of zeros.
    pub const ZERO: Self = StripRow([[0.0; 4]; 2], PhantomData);

    /// Starts reading the corner of a matrix whose rows are whole, aligned runs of what a lane has, with
    /// zeros past its edges.
    #[inline(always)]
    #[track_caller]
    pub fn load(from: &GlobalTile<f32>) -> Self {
        let (own, mut row) = (from.with_contiguous_rows().moved([0, own_depth::<T>()]), Self::ZERO);
        if own.inside_row(1) > 0 {
            for quad in 0..vector_len::<T>() / 4 {
                let [a, b, c, d] = own.first.add(4 * quad).load_array();
                row.0[quad as usize] = [a, b, c, d];
            }
        }
        row
    }
}

/// The dot products of one row with the eight of some [`Strip`]s, on the FMA units and in true f32.
#[derive(Clone, Copy)]
pub struct Dots(f32);

impl Dots {
    /// Eight zeros.
    pub const ZERO: Self = Dots(0.0);

    /// Adds one strip's depth.
    #[inline(always)]
    pub fn add<T: Float>(&mut self, row: &StripRow<T>, Strip(words, _): &Strip<T>) {
        for quad in 0..vector_len::<T>() as usize / 4 {
            let weights = T::widen::<4>(match size_of::<T>() {
                2 => bytemuck::cast([words[2 * quad], words[2 * quad + 1]]),
                4 => bytemuck::cast(*words),
                _ => unreachable!(),
            });
            for i in 0..4 {
                self.0 = fma(row.0[quad][i], weights[i], self.0);
            }
        }
    }

    /// Adds to that of this lane's row.
    #[inline(always)]
    pub fn add_own(&mut self, part: f32) {
        self.0 += part;
    }

    /// Writes the eight as neighbours.
    #[inline(always)]
    #[track_caller]
    pub fn store(&self, to: Shared<f32>) {
        let total = TensorCores::COLUMNS.reduce(self.0, |a, b| a + b);
        if TensorCores::COLUMNS.first() == 0 {
            to.add(TensorCores::ROWS.first()).store(total);
        }
    }
}
