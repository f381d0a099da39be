//! From a warp's weighted sums to the output, or to the merge.

use warpsmith_device::{Float, warp};
use warpsmith_tile::{PerRow, RegisterTile, RowAddresses};

use super::Params;
use super::softmax::{Totals, share, weighed};

/// What is left to do for `ROWS` rows, once a block has weighed all its keys.
pub(super) struct Results<const ROWS: usize> {
    rows: RowAddresses<ROWS>,
    /// What the sums are multiplied by: 0 in a row that has seen no key.
    factors: PerRow<ROWS>,
}

impl<const ROWS: usize> Results<ROWS> {
    /// Nothing is written.
    pub const NONE: Self = Results { rows: RowAddresses::NOWHERE, factors: PerRow::splat(1.0) };

    /// For rows with these [destinations](super::work::Work::destination).
    #[inline(always)]
    pub fn new(rows: RowAddresses<ROWS>, totals: &Totals<ROWS>) -> Self {
        Results { rows, factors: totals.sums.map(share) }
    }

    /// Leaves the `totals` for the merge, if there is one.
    #[inline(always)]
    pub fn write_totals(&self, p: &Params, totals: &Totals<ROWS>) {
        if p.is_split() {
            totals.peaks.store_beside(&totals.sums, &self.rows, p.out.form.len);
            warp::sync();
        }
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
        let columns = column..p.out.form.len;
        if p.is_split() {
            sums.store_rows::<f32>(&self.rows, columns);
        } else {
            sums.map_rows(&self.factors, weighed);
            match IN_VECTORS {
                true => sums.store_vector_rows::<T>(&self.rows, columns),
                false => sums.store_rows::<T>(&self.rows, columns),
            }
        }
        // If the lanes met only at a loop's head, ptxas would take the loop for divergent.
        warp::sync();
    }
}
