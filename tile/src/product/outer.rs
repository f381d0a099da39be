//! Products on the FMA units, in true f32.

use warpsmith_device::math::fma;

use crate::RegisterLayout;
use crate::{PerColumn, PerRow, RegisterTile};

impl<const ROWS: usize, const COLUMNS: usize, L: RegisterLayout> RegisterTile<ROWS, COLUMNS, L> {
    /// Adds `rows[r] * columns[c]` at each row `r` and column `c`: one element of a product's depth.
    #[inline(always)]
    pub fn add_outer_product(&mut self, rows: &PerRow<ROWS, L>, columns: &PerColumn<COLUMNS, L>) {
        // The inner loop follows the longer runs, whose registers alternate between the banks.
        let goes_down = L::ROWS.run > L::COLUMNS.run;
        let (outer, inner) = match goes_down {
            true => (Self::HELD_COLUMNS, Self::HELD_ROWS),
            false => (Self::HELD_ROWS, Self::HELD_COLUMNS),
        };
        for pass in 0..outer {
            for turn in 0..inner {
                // Snaking keeps one factor of every FMA in the register reuse cache.
                let turn = if pass % 2 == 0 { turn } else { inner - 1 - turn };
                let (i, j) = if goes_down { (turn, pass) } else { (pass, turn) };
                self.set(i, j, fma(rows.values[i], columns.values[j], self.get(i, j)));
            }
        }
    }
}
