//! A warp's tile of f32.

use core::marker::PhantomData;

use warpsmith_device::opaque;

use super::layout::{RegisterLayout, TensorCores};
use super::{PerColumn, PerRow};

/// `ROWS` by `COLUMNS` values of f32 in the registers of a warp, dealt out as `L` says. `ROWS` is 16,
/// 32, 48 or 64. All 32 lanes make each call together.
#[repr(transparent)]
pub struct RegisterTile<const ROWS: usize, const COLUMNS: usize, L = TensorCores> {
    /// Room for 64 rows. Stable Rust cannot name the true length, and only that exists on the GPU.
    pub(crate) values: [[f32; COLUMNS]; 2],
    lanes: PhantomData<L>,
}

impl<const ROWS: usize, const COLUMNS: usize, L: RegisterLayout> RegisterTile<ROWS, COLUMNS, L> {
    /// A tile of zeros.
    pub const ZERO: Self = {
        assert!(matches!(ROWS, 16 | 32 | 48 | 64), "a register tile has 16, 32, 48 or 64 rows");
        assert!(L::COLUMNS.divides(COLUMNS), "the lanes cannot share these columns evenly");
        RegisterTile { values: [[0.0; COLUMNS]; 2], lanes: PhantomData }
    };

    pub(crate) const HELD_ROWS: usize = L::ROWS.held(ROWS);
    pub(crate) const HELD_COLUMNS: usize = L::COLUMNS.held(COLUMNS);

    /// The registers go by strip of 16 rows, then by run of columns: the order of the tensor cores.
    #[inline(always)]
    const fn register(i: usize, j: usize) -> usize {
        let (rows, run) = const { (L::ROWS.held(16), L::COLUMNS.run) };
        i / rows * rows * Self::HELD_COLUMNS + (j / run * rows + i % rows) * run + j % run
    }

    /// The value in the `i`th row and the `j`th column of those that this lane holds.
    #[inline(always)]
    pub(crate) fn get(&self, i: usize, j: usize) -> f32 {
        self.values.as_flattened()[Self::register(i, j)]
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, i: usize, j: usize, value: f32) {
        self.values.as_flattened_mut()[Self::register(i, j)] = value;
    }

    #[inline(always)]
    pub(crate) fn update(&mut self, f: impl Fn(f32, usize, usize) -> f32) {
        for j in 0..Self::HELD_COLUMNS {
            for i in 0..Self::HELD_ROWS {
                self.set(i, j, f(self.get(i, j), i, j));
            }
        }
    }

    /// Replaces each value by `f` of it.
    #[inline(always)]
    pub fn map(&mut self, f: impl Fn(f32) -> f32) {
        self.update(|value, _, _| f(value));
    }

    /// Passes this lane's values to `f`, `N` at a time: for a function that chooses its formula once
    /// for all of them.
    #[inline(always)]
    pub fn map_batches<const N: usize>(&mut self, f: impl Fn(&mut [f32; N])) {
        const { assert!((Self::HELD_ROWS * Self::HELD_COLUMNS).is_multiple_of(N)) };
        let held = self.values.as_flattened_mut();
        for first in (0..Self::HELD_ROWS * Self::HELD_COLUMNS / N).map(|batch| batch * N) {
            let mut batch = core::array::from_fn(|i| held[first + i]);
            f(&mut batch);
            (0..N).for_each(|i| held[first + i] = batch[i]);
        }
    }

    /// Replaces each value by `f` of it and of its row and column, as a mask does.
    #[inline(always)]
    pub fn map_at(&mut self, f: impl Fn(f32, [u32; 2]) -> f32) {
        let (row, column) = (L::ROWS.first(), L::COLUMNS.first());
        self.update(|value, i, j| {
            f(value, [row + L::ROWS.past_first(i), column + L::COLUMNS.past_first(j)])
        });
    }

    /// Sets to `value` what lies before column `edge(row)` of each row, or unless `is_before` from that
    /// column on. It takes half the instructions of [`map_at`](Self::map_at).
    #[inline(always)]
    pub fn fill_beside(&mut self, is_before: bool, edge: impl Fn(u32) -> i32, value: f32) {
        let (row, column) = (L::ROWS.first_afresh(), L::COLUMNS.first_afresh() as i32);
        for i in 0..Self::HELD_ROWS {
            let own_edge = opaque((edge(row + L::ROWS.past_first(i)) - column) as u32) as i32;
            for j in 0..Self::HELD_COLUMNS {
                let is_filled = ((L::COLUMNS.past_first(j) as i32) < own_edge) == is_before;
                self.set(i, j, if is_filled { value } else { self.get(i, j) });
            }
        }
    }

    /// Replaces each value by `f` of it and of its row's entry in `rows`.
    #[inline(always)]
    pub fn map_rows(&mut self, rows: &PerRow<ROWS, L>, f: impl Fn(f32, f32) -> f32) {
        self.update(|value, i, _| f(value, rows.values[i]));
    }

    /// As [`map_rows`](Self::map_rows), with an entry of each of two vectors.
    #[inline(always)]
    pub fn map_rows_by_two(
        &mut self,
        [a, b]: &[PerRow<ROWS, L>; 2],
        f: impl Fn(f32, f32, f32) -> f32,
    ) {
        self.update(|value, i, _| f(value, a.values[i], b.values[i]));
    }

    /// Replaces each value by `f` of it and of its column's entry in `columns`.
    #[inline(always)]
    pub fn map_columns(&mut self, columns: &PerColumn<COLUMNS, L>, f: impl Fn(f32, f32) -> f32) {
        self.update(|value, _, j| f(value, columns.values[j]));
    }

    /// Replaces each value by `f` of it and of the value at the same place in `other`.
    #[inline(always)]
    pub fn map_with(&mut self, other: &Self, f: impl Fn(f32, f32) -> f32) {
        self.update(|value, i, j| f(value, other.get(i, j)));
    }

    /// Combines the values of each row, in a fixed order. `combine` is commutative, so that all the
    /// lanes of a row get the same bits.
    #[inline(always)]
    #[track_caller]
    pub fn reduce_rows(&self, combine: impl Fn(f32, f32) -> f32) -> PerRow<ROWS, L> {
        let mut rows = PerRow::splat(0.0);
        for i in 0..Self::HELD_ROWS {
            rows.values[i] = L::COLUMNS.reduce(self.own_of_row(i, &combine), &combine);
        }
        rows
    }

    /// The sum of this lane's part of each row. Such parts can be scaled and added up, and
    /// [`PerRow::totals`] then joins the lanes' once.
    #[inline(always)]
    pub fn partial_row_sums(&self) -> PerRow<ROWS, L> {
        let mut rows = PerRow::splat(0.0);
        (0..Self::HELD_ROWS).for_each(|i| rows.values[i] = self.own_of_row(i, |a, b| a + b));
        rows
    }

    /// The largest value of this lane's part of each row, or the least above 0. A NaN may be
    /// dropped. On Hopper it takes half the instructions of a maximum, as integers go three at a time.
    #[inline(always)]
    pub fn partial_row_bounds(&self) -> PerRow<ROWS, L> {
        let mut rows = PerRow::splat(0.0);
        for i in 0..Self::HELD_ROWS {
            let bits = (0..Self::HELD_COLUMNS).map(|j| self.get(i, j).to_bits() as i32);
            rows.values[i] = f32::from_bits(bits.fold(1, i32::max) as u32);
        }
        rows
    }

    #[inline(always)]
    fn own_of_row(&self, i: usize, combine: impl Fn(f32, f32) -> f32) -> f32 {
        let mut own = self.get(i, 0);
        for j in 1..Self::HELD_COLUMNS {
            own = combine(own, self.get(i, j));
        }
        own
    }

    /// The tile whose strips of 16 rows are these, from the top.
    #[inline(always)]
    pub fn stacked<const STRIPS: usize>(strips: &[RegisterTile<16, COLUMNS, L>; STRIPS]) -> Self {
        const { assert!(16 * STRIPS == ROWS, "the strips do not make up the tile") };
        let (mut tile, rows) = (Self::ZERO, L::ROWS.held(16));
        tile.update(|_, i, j| strips[i / rows].get(i % rows, j));
        tile
    }

    /// One of the parts of `R` by `C` that the tile falls into, counted down and across. The place
    /// is a constant, as registers cannot be indexed at run time.
    #[inline(always)]
    pub fn part<const R: usize, const C: usize>(
        &self,
        [down, across]: [usize; 2],
    ) -> RegisterTile<R, C, L> {
        self.part_from([down * R, across * C])
    }

    /// The part of `R` by `C` from a row and a column on. Both are constants, at which the lanes start
    /// a new turn.
    #[inline(always)]
    pub fn part_from<const R: usize, const C: usize>(
        &self,
        [row, column]: [usize; 2],
    ) -> RegisterTile<R, C, L> {
        assert!(row + R <= ROWS && column + C <= COLUMNS, "the part lies outside the tile");
        assert!(L::ROWS.divides(row) && L::COLUMNS.divides(column), "the part splits a turn");
        let (mut part, top, left) =
            (RegisterTile::ZERO, L::ROWS.held(row), L::COLUMNS.held(column));
        part.update(|_, i, j| self.get(top + i, left + j));
        part
    }
}
