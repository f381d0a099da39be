//! Products on the FMA units, in true f32.

use warpsmith_device::math::fma;

use crate::RegisterLayout;
use crate::{PerColumn, PerRow, RegisterTile};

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
}
