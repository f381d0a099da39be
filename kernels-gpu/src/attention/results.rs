//! Where a warp's weighted sums go: to the output, or to the merge.

use warpsmith_device::{Float, Global, warp};
use warpsmith_tile::{PerRow, RegisterTile};

use super::softmax::{Softmax, share, weighed};
use super::work::Work;
use super::{Params, Sight};

/// What is left to do for `ROWS` rows of a problem, once a split's keys have all been weighed.
pub(super) struct Results<const ROWS: usize> {
    problem: u32,
    split: u32,
    first_row: u32,
    /// What the sums are multiplied by: 0 in a row that has seen no key.
    factors: PerRow<ROWS>,
}

impl<const ROWS: usize> Results<ROWS> {
    /// Of rows that no problem has.
    pub const NONE: Self = Results {
        problem: 0,
        split: 0,
        first_row: Sight::LIMIT as u32,
        factors: PerRow::splat(0.0),
    };

    /// For the tile's rows from `first` on. If there are several splits, leaves this one's peaks and
    /// totals for the merge.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn new<T: Float>(work: &Work, first: u32, softmax: Softmax<T, ROWS>) -> Self {
        let (p, [peaks, totals]) = (work.p, softmax.peaks_and_totals());
        let results = Results {
            problem: work.problem,
            split: work.split,
            first_row: work.rows.start + first,
            factors: totals.map(share),
        };
        if p.schedule.splits.get() > 1 {
            peaks.store_beside(&totals, |row| results.entry(p, p.statistics, 1, row));
            warp::sync();
        }
        results
    }

    /// Writes `sums` from `column` on. `IN_VECTORS` says that the output's rows are whole, aligned
    /// vectors of halves.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn write<T: Float, const COLUMNS: usize, const IN_VECTORS: bool>(
        &self,
        p: &Params,
        sums: &mut RegisterTile<ROWS, COLUMNS>,
        column: u32,
    ) {
        let (width, len) = (p.out.form.len, p.out.form.len.saturating_sub(column));
        let output = |row: u32| {
            let first: Global<T> = p.row_of(&p.out, self.problem, self.first_row + row);
            if first.is_null() { first } else { first.add(column) }
        };
        if p.schedule.splits.get() > 1 {
            sums.store_rows(len, |row| self.entry(p, p.partials.add(column), width, row));
        } else {
            sums.map_rows(&self.factors, weighed);
            if IN_VECTORS {
                sums.store_vector_rows(len, output)
            } else {
                sums.store_rows(len, output)
            }
        }
        // If the lanes met only at a loop's head, ptxas would take the loop for divergent.
        warp::sync();
    }

    /// A row's `len` elements in a table of `[problems, rows, splits]`; null past the problem's rows.
    #[inline(always)]
    fn entry<E>(&self, p: &Params, table: Global<E>, len: u32, row: u32) -> Global<E> {
        let row = self.first_row + row;
        let row_number = u64::from(self.problem) * u64::from(p.rows()) + u64::from(row);
        let number = row_number * u64::from(p.schedule.splits.get()) + u64::from(self.split);
        if row < p.rows() { table.add(number * u64::from(len)) } else { Global::NULL }
    }
}
