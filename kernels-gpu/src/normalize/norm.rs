//! `(x - mean) / sqrt(variance + eps) * weight + bias`, where an RMS norm takes the mean as 0.

use warpsmith_device::math::{fma, recip_approx, rsqrt_approx};
use warpsmith_device::{DType, Float, bf16, f16};

use super::{Affine, Normalizer, Options, Pieces, Summary};
use crate::staged::Line;

/// Layer norm and RMS norm. The summary is the mean, and the sum of the squares about it.
pub struct Norm;

/// A sum of squared distances, and the power of two that each distance was first multiplied by.
type Squares = [f32; 2];

const fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((127 + exponent) as u32) << 23)
}

/// Keeps the sum of a tile's line, of at most 2^16 elements, from overflowing.
const SHRINK: f32 = power_of_two(-16);

/// The scales for distances whose squares would overflow, and for those that would vanish.
const DOWN: f32 = power_of_two(-80);
const UP: f32 = power_of_two(84);

/// `value * factor`, for a mean of finite values that only its rounding could make infinite.
#[inline(always)]
fn grown(value: f32, factor: f32) -> f32 {
    if value.is_finite() { (value * factor).clamp(f32::MIN, f32::MAX) } else { value }
}

/// Beside an `eps` from here on, tiny values do not count.
const MASKING_EPS: f32 = power_of_two(-60);

#[inline(always)]
fn mean<T: Float>(line: &Line<T>, options: &Options) -> f32 {
    let add = |a, b| a + b;
    let shrunk = line.team.reduce_one(line.fold(0.0, |sum, x| fma(x, SHRINK, sum), add), add);
    let mean = grown(shrunk / line.len as f32, 1.0 / SHRINK);
    if options.eps >= MASKING_EPS {
        return mean;
    }
    // Shrinking has rounded any tiny values.
    let plain = line.team.reduce_one(line.fold(0.0, add, add), add);
    if plain.is_finite() { plain / line.len as f32 } else { mean }
}

/// Evaluates `sum(scale)` in a scale that keeps it well inside the range of f32: nearly always 1.
#[inline(always)]
fn squares(mean: f32, options: &Options, sum: impl Fn(f32) -> f32) -> Squares {
    // Beside a larger mean, tiny squares are 0.
    let tiny_counts = (options.eps < MASKING_EPS) & (mean.abs() < power_of_two(-10));
    let mut scale = 1.0;
    loop {
        match sum(scale) {
            sum if (scale == 1.0) & (sum > power_of_two(90)) => scale = DOWN,
            sum if (scale == 1.0) & (sum < power_of_two(-84)) & tiny_counts => scale = UP,
            sum => return [sum, scale],
        }
    }
}

/// Adds in the smaller of the two scales.
#[inline(always)]
fn add_squares(a: Squares, b: Squares) -> Squares {
    let ([large, scale], [small, other_scale]) = if a[1] < b[1] { (a, b) } else { (b, a) };
    let ratio = scale * recip_approx(other_scale);
    [fma(small * ratio, ratio, large), scale]
}

#[inline(always)]
fn distance(x: f32, mean: f32, scale: f32) -> f32 {
    fma(x, scale, -mean * scale)
}

/// `T::from_f32(1.0)`, which the compiler cannot fold.
#[inline(always)]
fn one<T: Float>() -> T {
    match T::DTYPE {
        DType::F16 => bytemuck::cast(f16::ONE),
        DType::BF16 => bytemuck::cast(bf16::ONE),
        _ => bytemuck::cast(1f32),
    }
}

impl Normalizer for Norm {
    #[inline(always)]
    fn summarize<T: Float>(line: &Line<T>, options: &Options) -> Summary {
        let add = |a, b| a + b;
        let mean = if options.centered { mean(line, options) } else { 0.0 };
        let mine = squares(mean, options, |scale| {
            let distance = |x| distance(x, mean, scale);
            line.fold(0.0, |sum, x| fma(distance(x), distance(x), sum), add)
        });
        let [sum, scale] = line.team.reduce(mine, add_squares);
        [mean, sum, scale, 0.0]
    }

    #[inline(always)]
    fn merge(pieces: &Pieces<'_, impl Fn(u32) -> Summary>, options: &Options) -> Summary {
        // The rounded shares of the whole could add up to more than 1.
        let share = 0.5 / pieces.cut.len as f32;
        let [half_mean] =
            pieces.reduce([0.0], |[mean, ..], len| [mean * (len * share)], |[a], [b]| [a + b]);
        let mean = grown(half_mean, 2.0);
        let about_the_mean = |[own_mean, sum, scale, _]: Summary, len: f32| {
            let distance = |scale| distance(own_mean, mean, scale);
            add_squares(
                [sum, scale],
                squares(mean, options, |scale| distance(scale) * distance(scale) * len),
            )
        };
        let [sum, scale] = pieces.reduce([0.0, UP], about_the_mean, add_squares);
        [mean, sum, scale, 0.0]
    }

    #[inline(always)]
    fn apply<T: Float>(
        line: &Line<T>,
        summary: Summary,
        len: f32,
        affine: Affine<T>,
        options: &Options,
    ) {
        let [mean, sum, scale, _] = summary;
        let variance = fma(sum, recip_approx(len), options.eps * scale * scale);
        // The instruction would take a subnormal `eps` for 0, and make NaN of a constant line.
        let subnormal = (variance > 0.0) & (variance < f32::MIN_POSITIVE);
        let gain = rsqrt_approx(if subnormal { f32::MIN_POSITIVE } else { variance });
        line.update(
            [(affine.weight, one()), (affine.bias, T::zeroed())],
            affine.pitch,
            |x, [weight, bias]| fma(distance(x, mean, scale) * gain, weight, bias),
        );
    }
}
