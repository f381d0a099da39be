//! Products whose factors go straight from global memory to the multipliers.
//!
//! The order of a product's depth is free as long as both factors agree on it. So a lane takes 16
//! neighbouring bytes of a row, and nothing has to change lanes.

use core::marker::PhantomData;

use warpsmith_device::math::fma;
use warpsmith_device::{Float, Global, Shared, mma};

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

    /// The strip of which this lane has `words`, at its [`own_place`](Self::own_place).
    #[inline(always)]
    pub const fn from_words(words: [u32; 4]) -> Self {
        Strip(words, PhantomData)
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
        let fragment = &mut self.values.as_flattened_mut().as_chunks_mut().0[across];
        for half in 0..2 {
            let i = 2 * half;
            mma::m16n8::<T>(
                fragment,
                [upper[i], lower[i], upper[i + 1], lower[i + 1]],
                [rhs[i], rhs[i + 1]],
            );
        }
    }
}

/// Dot products on the tensor cores that stay apart for each lane, so that each can have a scale of its
/// own. The right factor is two vectors on a block diagonal: each quarter of the depth has two columns.
pub struct QuarterDots(RegisterTile<16, 8>);

impl QuarterDots {
    /// Zeros.
    pub const ZERO: Self = QuarterDots(RegisterTile::ZERO);

    /// Which of the two vectors this lane gives its quarter of. With none, it gives zeros.
    #[inline(always)]
    pub fn own_vector() -> Option<u32> {
        let [row, quarter] = Strip::<u8>::own_place();
        (row / 2 == quarter).then_some(row % 2)
    }

    /// Adds the products of two strips with the vectors, which the lanes hold as
    /// [`own_vector`](Self::own_vector) says.
    #[inline(always)]
    #[track_caller]
    pub fn add<T: Float>(&mut self, rows: [&Strip<T>; 2], vectors: &Strip<T>) {
        self.0.add_strips(rows, vectors, 0);
    }

    /// The sum over this lane's own part of one of the strips, with one of the vectors.
    #[inline(always)]
    pub fn own(&self, strip: usize, vector: usize) -> f32 {
        self.0.get(strip, vector)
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

    /// Adds `a * b` to that of this lane's row.
    #[inline(always)]
    pub fn add_own(&mut self, a: f32, b: f32) {
        self.0 = fma(a, b, self.0);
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
