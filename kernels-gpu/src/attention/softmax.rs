//! Softmax over keys that arrive a tile at a time.

use warpsmith_device::math::{exp2_approx, fma, recip_approx};
use warpsmith_device::{DType, Float};
use warpsmith_tile::{PerRow, RegisterTile};

/// A finite floor for a peak, so that scores of -∞ weigh 0, and not NaN.
pub(super) const FLOOR: f32 = f32::MIN;

/// The [`Totals`] of the keys so far.
pub(super) struct Softmax<const ROWS: usize> {
    peaks: PerRow<ROWS>,
    /// Each lane has its own part, which spares a step their exchange.
    sums: PerRow<ROWS>,
    /// From a score to a power of two.
    gain: f32,
}

impl<const ROWS: usize> Softmax<ROWS> {
    #[inline(always)]
    pub fn new(gain: f32) -> Self {
        Softmax { peaks: PerRow::splat(FLOOR), sums: PerRow::splat(0.0), gain }
    }

    /// Turns `scores` into weights, ready to be rounded to `T`. Gives the factor by which each row's
    /// earlier weights shrink.
    ///
    /// `f32::max` drops a NaN, which reaches the row's results through its sum instead. The peak is
    /// subtracted before the gain is applied: the other way, huge scores would round to a weight of ∞.
    #[inline(always)]
    pub fn absorb<T: Float, const KEYS: usize>(
        &mut self,
        scores: &mut RegisterTile<ROWS, KEYS>,
    ) -> PerRow<ROWS> {
        // f16 has little room below 1, so its weights reach up to 2^14.
        let (gain, lift) = (self.gain, if T::DTYPE == DType::F16 { 14.0 } else { -0.0 });
        let peaks = scores.reduce_rows(f32::max).zip(&self.peaks, f32::max);
        let shrink = self.peaks.zip(&peaks, |old, new| exp2_approx((old - new) * gain));
        scores.map_rows(&peaks, |score, peak| exp2_approx(fma(score - peak, gain, lift)));
        let earlier = self.sums.zip(&shrink, |sum, shrink| sum * shrink);
        self.sums = earlier.zip(&scores.partial_row_sums(), |a, b| a + b);
        self.peaks = peaks;
        shrink
    }

    /// Ends it, after the last keys.
    #[inline(always)]
    pub fn totals(self) -> Totals<ROWS> {
        Totals { peaks: self.peaks, sums: self.sums.totals() }
    }
}

/// For each row, the largest score, and the sum of the weights relative to it.
pub(super) struct Totals<const ROWS: usize> {
    pub peaks: PerRow<ROWS>,
    pub sums: PerRow<ROWS>,
}

impl<const ROWS: usize> Totals<ROWS> {
    /// Divides weighted sums by the sums of the weights.
    #[inline(always)]
    pub fn normalize<const COLUMNS: usize>(&self, sums: &mut RegisterTile<ROWS, COLUMNS>) {
        sums.map_rows(&self.sums.zip(&self.sums, |sum, _| share(sum)), weighed);
    }
}

/// `1 / sum`; 0 for a row that has seen no key.
#[inline(always)]
pub(super) fn share(sum: f32) -> f32 {
    if sum == 0.0 { 0.0 } else { recip_approx(sum) }
}

/// `value * weight`, where no weight gives 0 even of a NaN.
#[inline(always)]
pub(super) fn weighed(value: f32, weight: f32) -> f32 {
    if weight == 0.0 { 0.0 } else { value * weight }
}
