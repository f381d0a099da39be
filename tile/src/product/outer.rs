//! Products on the FMA units, in true f32.

use warpsmith_device::math::fma;
use warpsmith_device::{Float, rolled};

use crate::RegisterLayout;
use crate::{PerColumn, PerRow, RegisterTile, SharedTile, TensorCores};

impl<const ROWS: usize, const COLUMNS: usize, L: RegisterLayout> RegisterTile<ROWS, COLUMNS, L> {
    /// Adds `rows[r] * columns[c]` at each row `r` and column `c`: one element of a product's depth.
    #[inline(always)]
    pub fn add_outer_product(&mut self, rows: &PerRow<ROWS, L>, columns: &PerColumn<COLUMNS, L>) {
        for j in 0..Self::HELD_COLUMNS {
            for turn in 0..Self::HELD_ROWS {
                // Snaking keeps one factor of every FMA in the register reuse cache.
                let i = if j % 2 == 0 { turn } else { Self::HELD_ROWS - 1 - turn };
                self.set(i, j, fma(rows.values[i], columns.values[j], self.get(i, j)));
            }
        }
    }

    /// As [`add_outer_product`](Self::add_outer_product), row by row. Where a lane holds more columns
    /// than rows, ptxas then finds registers with fewer bank conflicts.
    #[inline(always)]
    pub fn add_outer_rows(&mut self, rows: &PerRow<ROWS, L>, columns: &PerColumn<COLUMNS, L>) {
        for i in 0..Self::HELD_ROWS {
            for turn in 0..Self::HELD_COLUMNS {
                let j = if i % 2 == 0 { turn } else { Self::HELD_COLUMNS - 1 - turn };
                self.set(i, j, fma(rows.values[i], columns.values[j], self.get(i, j)));
            }
        }
    }
}

impl<const ROWS: usize, const COLUMNS: usize> RegisterTile<ROWS, COLUMNS> {
    /// As [`add_product`](Self::add_product), for any types on any tier, with no operand rounded.
    /// `lhs` is row-major, and `rhs` may be transposed.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn add_exact_product<A: Float, B: Float>(
        &mut self,
        lhs: &SharedTile<A>,
        rhs: &SharedTile<B>,
    ) {
        const STEP: usize = 4;
        let (rows, columns, depth) = (TensorCores::ROWS, TensorCores::COLUMNS, lhs.shape()[1]);
        let fits = lhs.shape()[0] == ROWS as u32 && rhs.shape() == [depth, COLUMNS as u32];
        assert!(fits && !lhs.layout.transposed, "the product's shapes do not agree");
        for step in rolled(0..depth / STEP as u32) {
            let (left, right) = (
                lhs.spot([rows.first(), step * STEP as u32]),
                rhs.spot([step * STEP as u32, columns.first()]),
            );
            let (mut a, mut b) = ([PerRow::splat(0.0); STEP], [PerColumn::splat(0.0); STEP]);
            for i in 0..Self::HELD_ROWS {
                let values = A::widen::<STEP>(left.moved([rows.past_first(i), 0]).load_array());
                (0..STEP).for_each(|k| a[k].values[i] = values[k]);
            }
            for j in 0..Self::HELD_COLUMNS {
                if rhs.layout.transposed {
                    let values =
                        B::widen::<STEP>(right.moved([0, columns.past_first(j)]).load_array());
                    (0..STEP).for_each(|k| b[k].values[j] = values[k]);
                } else if j % 2 == 0 {
                    for k in 0..STEP {
                        [b[k].values[j], b[k].values[j + 1]] =
                            B::widen(right.moved([k as u32, columns.past_first(j)]).load_array());
                    }
                }
            }
            for k in 0..STEP {
                self.add_outer_product(&a[k], &b[k]);
            }
        }
    }
}
