//! `(x - mean) / sqrt(variance + eps) * weight + bias`, where an RMS norm takes the mean as 0.

use warpsmith_device::Float;
use warpsmith_device::math::{fma, recip_approx, rsqrt_approx};

use super::{Affine, Normalizer, Options, Pieces, Summary};
use crate::tile::Line;

/// Layer norm and RMS norm.
///
/// The summary is the largest magnitude, the mean, and the sum of the squared distances from the
/// mean. Distances are measured in a [`scale`] that keeps their squares in range.
pub struct Norm;

/// Keeps the sum of a tile's line, of at most 2^16 elements, from overflowing. It rounds nothing.
const SHRINK: f32 = 1.0 / (1 << 16) as f32;

/// The power of two that brings `peak` close to 1.
#[inline(always)]
fn scale(peak: f32) -> f32 {
    const SMALLEST: u32 = 1;
    const LARGEST: u32 = 253;
    let exponent = (peak.to_bits() >> 23).clamp(SMALLEST, LARGEST);
    f32::from_bits((SMALLEST + LARGEST - exponent) << 23)
}

/// The least that the peak counts as, so that a scaled `eps` stays in range too.
#[inline(always)]
fn least_peak(options: &Options) -> f32 {
    recip_approx(rsqrt_approx(options.eps))
}

#[inline(always)]
fn peak_and_sum([peak, sum]: [f32; 2], [other_peak, other_sum]: [f32; 2]) -> [f32; 2] {
    [peak.max(other_peak), sum + other_sum]
}

impl Normalizer for Norm {
    #[inline(always)]
    fn summarize<T: Float>(line: &Line<T>, options: &Options) -> Summary {
        let mine = line.fold([least_peak(options), 0.0], |x, _| [x.abs(), x * SHRINK], peak_and_sum);
        let [peak, sum] = line.team.reduce(mine, peak_and_sum);
        let mean = if options.centered { sum / (line.len as f32 * SHRINK) } else { 0.0 };

        let scale = scale(peak);
        let square = |x, _| {
            let distance = fma(x, scale, -mean * scale);
            distance * distance
        };
        let add = |a, b| a + b;
        [peak, mean, line.team.reduce_one(line.fold(0.0, square, add), add), 0.0]
    }

    #[inline(always)]
    fn merge(pieces: &Pieces<'_>, _: &Options) -> Summary {
        let share = 1.0 / pieces.cut.len as f32;
        let weighted = |[peak, mean, ..]: Summary, len| [peak, mean * (len * share)];
        let [peak, mean] = pieces.reduce([0.0; 2], weighted, peak_and_sum);

        let common = scale(peak);
        let rebased = |[own_peak, own_mean, squares, _]: Summary, len| {
            let ratio = common * recip_approx(scale(own_peak));
            let distance = fma(own_mean, common, -mean * common);
            [fma(distance * distance, len, squares * ratio * ratio)]
        };
        let [squares] = pieces.reduce([0.0], rebased, |[a], [b]| [a + b]);
        [peak, mean, squares, 0.0]
    }

    #[inline(always)]
    fn apply<T: Float>(line: &Line<T>, summary: Summary, len: f32, affine: Affine<T>, options: &Options) {
        let [peak, mean, squares, _] = summary;
        let scale = scale(peak);
        // A positive `eps` must stay so, or a line of one huge value would give 0 / 0.
        let eps = (options.eps * scale * scale).max(options.eps.min(f32::MIN_POSITIVE));
        let gain = rsqrt_approx(fma(squares, recip_approx(len), eps));
        line.update([(affine.weight, 1.0), (affine.bias, -0.0)], |x, [weight, bias]| {
            fma(fma(x, scale, -mean * scale) * gain, weight, bias)
        });
    }
}
