//! One f32 for each row, or for each column, of a register tile.

use core::marker::PhantomData;

use warpsmith_device::{Float, Global, Shared, opaque, warp};

use super::layout::{RegisterLayout, Spread, TensorCores};
use crate::from_word;

/// A value for each row of a [`RegisterTile`](super::RegisterTile).
pub type PerRow<const ROWS: usize, L = TensorCores> = RegisterVector<ROWS, true, L>;

/// A value for each column of a [`RegisterTile`](super::RegisterTile).
pub type PerColumn<const COLUMNS: usize, L = TensorCores> = RegisterVector<COLUMNS, false, L>;

/// A [`PerRow`] or a [`PerColumn`]. A lane has the entries of the rows or columns that it holds.
pub struct RegisterVector<const LEN: usize, const OF_ROWS: bool, L> {
    /// Only the first [`HELD`](Self::HELD) exist on the GPU.
    pub(crate) values: [f32; LEN],
    lanes: PhantomData<L>,
}

impl<const LEN: usize, const OF_ROWS: bool, L: RegisterLayout> RegisterVector<LEN, OF_ROWS, L> {
    const SPREAD: Spread = if OF_ROWS { L::ROWS } else { L::COLUMNS };
    const HELD: usize = Self::SPREAD.held(LEN);

    /// The same value everywhere.
    #[inline(always)]
    pub const fn splat(value: f32) -> Self {
        RegisterVector { values: [value; LEN], lanes: PhantomData }
    }

    /// Entry `i` is `f(i)`.
    #[inline(always)]
    pub fn from_fn(f: impl Fn(u32) -> f32) -> Self {
        let (mut vector, first) = (Self::splat(0.0), Self::SPREAD.first_afresh());
        for i in 0..Self::HELD {
            vector.values[i] = f(first + Self::SPREAD.past_first(i));
        }
        vector
    }

    /// Entry `i` is `f` of the entries `i` of both.
    #[inline(always)]
    pub fn zip(&self, other: &Self, f: impl Fn(f32, f32) -> f32) -> Self {
        let mut vector = Self::splat(0.0);
        for i in 0..Self::HELD {
            vector.values[i] = f(self.values[i], other.values[i]);
        }
        vector
    }

    /// Entry `i` is `f` of this one's.
    #[inline(always)]
    pub fn map(&self, f: impl Fn(f32) -> f32) -> Self {
        self.zip(self, |value, _| f(value))
    }

    /// Whether `test` holds for the entries `i` of both, for every `i` and in every lane.
    #[inline(always)]
    #[track_caller]
    pub fn all(&self, other: &Self, test: impl Fn(f32, f32) -> bool) -> bool {
        let own = (0..Self::HELD).fold(true, |all, i| all & test(self.values[i], other.values[i]));
        warp::ballot(!own) == 0
    }

    /// Reads neighbouring values, which are aligned to four of them.
    #[inline(always)]
    #[track_caller]
    pub fn load<T: Float>(from: Shared<T>) -> Self {
        Self::load_sixteens(from, 16)
    }

    /// As [`load`](Self::load), where each 16 values start `pitch` elements after the last 16.
    #[inline(always)]
    #[track_caller]
    pub fn load_sixteens<T: Float>(from: Shared<T>, pitch: u32) -> Self {
        let offset = |index: u32| index / 16 * pitch + index % 16;
        let (mut vector, run) = (Self::splat(0.0), Self::SPREAD.access_len());
        let own = from.add(offset(Self::SPREAD.first()));
        for turn in 0..Self::HELD / run {
            let (i, values) = (turn * run, &mut vector.values);
            let from = own.add(offset(Self::SPREAD.past_first(i)));
            match run {
                1 => values[i] = from.load().to_f32(),
                2 => [values[i], values[i + 1]] = T::widen(from.load_array()),
                _ => {
                    [values[i], values[i + 1], values[i + 2], values[i + 3]] =
                        T::widen(from.load_array());
                }
            }
        }
        vector
    }

    /// Reads four vectors that lie interleaved: the entries `i` of all four are aligned neighbours,
    /// `i * pitch` elements on.
    #[inline(always)]
    #[track_caller]
    pub fn load_interleaved<T: Float>(from: Shared<T>, pitch: u32) -> [Self; 4] {
        let mut vectors = [const { Self::splat(0.0) }; 4];
        let own = from.add(Self::SPREAD.first() * pitch);
        for i in 0..Self::HELD {
            let values = T::widen::<4>(own.add(Self::SPREAD.past_first(i) * pitch).load_array());
            for which in 0..4 {
                vectors[which].values[i] = values[which];
            }
        }
        vectors
    }
}

impl<const ROWS: usize, L: RegisterLayout> PerRow<ROWS, L> {
    /// Adds up the lanes' [`partial_row_sums`](super::RegisterTile::partial_row_sums).
    #[inline(always)]
    #[track_caller]
    pub fn totals(&self) -> Self {
        let mut totals = *self;
        (0..Self::HELD)
            .for_each(|i| totals.values[i] = L::COLUMNS.reduce(self.values[i], |a, b| a + b));
        totals
    }
}

impl<const COLUMNS: usize> PerColumn<COLUMNS> {
    /// Reads `len` neighbouring halves from global memory, and zeros after them. They are whole,
    /// aligned pairs.
    #[inline(always)]
    #[track_caller]
    pub fn load_halves<T: Float>(from: Global<T>, len: u32) -> Self {
        assert!(size_of::<T>() == 2, "the values are not halves");
        let (mut vector, first) = (Self::splat(0.0), Self::SPREAD.first_afresh());
        let (own, len) = (from.add(first), opaque(len.saturating_sub(first)));
        for pair in 0..Self::HELD / 2 {
            let past = Self::SPREAD.past_first(2 * pair);
            let word = own.add(past).cast::<u32>().load_word_if(past < len);
            [vector.values[2 * pair], vector.values[2 * pair + 1]] =
                T::widen([from_word(word), from_word(word >> 16)]);
        }
        vector
    }
}

impl<const LEN: usize, const OF_ROWS: bool, L> Clone for RegisterVector<LEN, OF_ROWS, L> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<const LEN: usize, const OF_ROWS: bool, L> Copy for RegisterVector<LEN, OF_ROWS, L> {}
