//! Softmax over keys that arrive a tile at a time.
//!
//! Any number near a row's largest score serves as its *peak*, and after the first keys few scores pass
//! that by much. So most steps keep the peaks, and then a weight is one FMA and one power of two, no
//! lanes exchange anything, and no earlier sum shrinks.

use core::marker::PhantomData;

use warpsmith_device::Float;
use warpsmith_device::dispatch::FloatType;
use warpsmith_device::math::{exp2_approx, fma, recip_approx};
use warpsmith_tile::{PerRow, RegisterTile};

/// A finite floor for a peak, so that scores of -∞ weigh 0, and not NaN.
pub(super) const FLOOR: f32 = f32::MIN;

/// The [`Totals`] of the keys so far, for weights that are rounded to `T`.
pub(super) struct Softmax<T, const ROWS: usize> {
    peaks: PerRow<ROWS>,
    /// Each lane has its own part, which spares a step their exchange.
    sums: PerRow<ROWS>,
    /// From a score to a power of two.
    gain: f32,
    weight: PhantomData<T>,
}

impl<T: Float, const ROWS: usize> Softmax<T, ROWS> {
    /// The power of two of a peak's weight, and the highest of any. f16 has little room below 1. The
    /// other types' weights stay under 1, so that their products with the values cannot overflow.
    const POWERS: [f32; 2] = match T::FLOAT_TYPE {
        FloatType::F16 => [14.0, 15.99],
        FloatType::BF16 => [-8.0, 0.0],
        FloatType::F32 => [-0.0, 0.0],
    };

    #[inline(always)]
    pub fn new(gain: f32) -> Self {
        Softmax { peaks: PerRow::splat(FLOOR), sums: PerRow::splat(0.0), gain, weight: PhantomData }
    }

    /// Turns `scores` into weights. If the peaks rise, gives the factor by which each row's earlier
    /// weights shrink.
    #[inline(always)]
    pub fn absorb<const KEYS: usize>(
        &mut self,
        scores: &mut RegisterTile<ROWS, KEYS>,
    ) -> Option<PerRow<ROWS>> {
        /// Further out, the rounding of an offset would show in the weights.
        const LEAST_OFFSET: f32 = -1024.0;
        let (gain, [of_peak, highest]) = (self.gain, Self::POWERS);
        let mut offsets = self.peaks.map(|peak| fma(-peak, gain, of_peak));
        let peaks_serve = size_of::<T>() == 2
            && scores.partial_row_bounds().all(&offsets, |bound, offset| {
                (fma(bound, gain, offset) <= highest) & (offset >= LEAST_OFFSET)
            });
        let mut shrink = None;
        if !peaks_serve {
            (shrink, offsets) = (Some(self.subtract_peaks(scores)), PerRow::splat(of_peak));
        }
        scores.map_rows(&offsets, |score, offset| exp2_approx(fma(score, gain, offset)));
        self.sums = self.sums.zip(&scores.partial_row_sums(), |a, b| a + b);
        shrink
    }

    /// Raises the peaks to the largest scores, and gives the factor by which earlier weights shrink.
    /// `f32::max` drops a NaN, which reaches the row's results through its sum instead.
    #[inline(always)]
    fn subtract_peaks<const KEYS: usize>(
        &mut self,
        scores: &mut RegisterTile<ROWS, KEYS>,
    ) -> PerRow<ROWS> {
        let peaks = scores.reduce_rows(f32::max).zip(&self.peaks, f32::max);
        let shrink = self.peaks.zip(&peaks, |old, new| shrinkage(old, new, self.gain));
        scores.map_rows(&peaks, |score, peak| score - peak);
        (self.peaks, self.sums) = (peaks, self.sums.zip(&shrink, |sum, shrink| sum * shrink));
        shrink
    }

    /// Ends it, after the last keys.
    #[inline(always)]
    pub fn totals(self) -> Totals<ROWS> {
        Totals { peaks: self.peaks, sums: self.sums.totals() }
    }
}

/// For each row its peak, and the sum of the weights relative to that.
pub(super) struct Totals<const ROWS: usize> {
    pub peaks: PerRow<ROWS>,
    pub sums: PerRow<ROWS>,
}

/// The factor by which weights shrink when their peak rises from `old` to `new`.
#[inline(always)]
pub(super) fn shrinkage(old: f32, new: f32, gain: f32) -> f32 {
    exp2_approx((old - new) * gain)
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
