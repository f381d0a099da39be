//! `(x - mean) / sqrt(variance + eps) * weight + bias`, where an RMS norm takes the mean as 0.
//!
//! One f32 cannot hold the mean of a line that hardly varies. So the mean is a *centre*, about the
//! nearest f32, plus the mean distance from that centre.

use warpsmith_device::dispatch::FloatType;
use warpsmith_device::math::{fma, recip_approx};
use warpsmith_device::{Float, bf16, f16};

use super::{Affine, Normalizer, Options, Pieces, Summary};
use crate::staged::moments::{MASKING_EPS, Moments, distance, standardizer};
use crate::staged::range::{SHRINK, regrown};
use crate::staged::{Line, Team};

/// Layer norm and RMS norm. The summary is the centre, and the `Moments` about it.
pub struct Norm;

/// A line that a team shares, wherever it is kept.
pub(super) trait Elements {
    fn team(&self) -> &Team;
    fn count(&self) -> f32;
    /// As [`Line::fold`].
    fn fold<A: Copy>(
        &self,
        identity: A,
        absorb: impl Fn(A, f32) -> A,
        combine: impl Fn(A, A) -> A,
    ) -> A;

    /// The sum of the members' values.
    #[inline(always)]
    fn total(&self, own: f32) -> f32 {
        self.team().reduce_one(own, |a, b| a + b)
    }

    #[inline(always)]
    fn pooled(&self, own: Moments) -> Moments {
        own.pooled(self.team())
    }
}

impl<T: Float> Elements for Line<T> {
    #[inline(always)]
    fn team(&self) -> &Team {
        &self.team
    }

    #[inline(always)]
    fn count(&self) -> f32 {
        self.len as f32
    }

    #[inline(always)]
    fn fold<A: Copy>(
        &self,
        identity: A,
        absorb: impl Fn(A, f32) -> A,
        combine: impl Fn(A, A) -> A,
    ) -> A {
        self.fold(identity, absorb, combine)
    }
}

/// The mean, but for the rounding of its sum.
#[inline(always)]
fn rough_mean(line: &impl Elements, options: &Options) -> f32 {
    let (add, share) = (|a, b| a + b, recip_approx(line.count()));
    let shrunk = line.total(line.fold(0.0, |sum, x| fma(x, SHRINK, sum), add));
    let mean = regrown(0.0, shrunk * share, 1.0 / SHRINK);
    if options.eps >= MASKING_EPS {
        return mean;
    }
    // Shrinking has rounded any tiny values.
    let plain = line.total(line.fold(0.0, add, add)) * share;
    if plain.is_finite() { plain } else { mean }
}

/// Moves the centre of `len` values to the f32 nearest their mean. In a line that hardly varies the
/// distances are small multiples of one ulp, so none of this rounds.
#[inline(always)]
fn recentred(rough: f32, Moments { sum, squares, scale }: Moments, len: f32) -> Summary {
    let centre = regrown(rough, sum * recip_approx(len), recip_approx(scale));
    let shift = distance(centre, rough, scale);
    let rest = fma(-shift, len, sum);
    let squares = fma(-shift, sum + rest, squares);
    // A constant line needs no scale, under which `eps` would vanish.
    if squares <= 0.0 {
        [centre, rest, 0.0, scale.max(1.0)]
    } else {
        [centre, rest, squares, scale]
    }
}

/// `T::from_f32(1.0)`, which the compiler cannot fold.
#[inline(always)]
fn one<T: Float>() -> T {
    match T::FLOAT_TYPE {
        FloatType::F16 => bytemuck::cast(f16::ONE),
        FloatType::BF16 => bytemuck::cast(bf16::ONE),
        FloatType::F32 => bytemuck::cast(1f32),
    }
}

/// The summary of `line`, in every member of its team.
#[inline(always)]
pub(super) fn summary_of(line: &impl Elements, options: &Options) -> Summary {
    if !options.centered {
        let mine = Moments::in_range(0.0, options.eps, |scale| {
            [0.0, line.fold(0.0, |sum, x| fma(x * scale, x * scale, sum), |a, b| a + b)]
        });
        return line.pooled(mine).about(0.0);
    }
    let rough = rough_mean(line, options);
    let mine = Moments::in_range(rough, options.eps, |scale| {
        let absorb = |[sum, squares]: [f32; 2], x| {
            let distance = distance(x, rough, scale);
            [sum + distance, fma(distance, distance, squares)]
        };
        // The compiler drops an addition to -0, and not one to 0.
        line.fold([-0.0, 0.0], absorb, |a, b| [a[0] + b[0], a[1] + b[1]])
    });
    recentred(rough, line.pooled(mine), line.count())
}

impl Normalizer for Norm {
    #[inline(always)]
    fn summarize<T: Float>(line: &Line<T>, options: &Options) -> Summary {
        summary_of(line, options)
    }

    #[inline(always)]
    fn merge(pieces: &Pieces<'_, impl Fn(u32) -> Summary>, options: &Options) -> Summary {
        // A quarter: a distance can be twice the largest f32, and the rounded shares of the whole
        // could add up to more than 1.
        let (origin, share) = (pieces.front()[0], recip_approx(pieces.len()));
        let pull = |[own, ..]: Summary, len| [distance(own, origin, 0.25) * (len * share)];
        let [quarter] = pieces.reduce([0.0], pull, |[a], [b]| [a + b]);
        let centre = regrown(origin, quarter, 4.0);

        let about_centre = |[own, sum, squares, scale]: Summary, len: f32| {
            let shift = |scale| distance(own, centre, scale);
            let shifts = Moments::in_range(centre, options.eps, |scale| {
                [shift(scale) * len, shift(scale) * shift(scale) * len]
            });
            let own = Moments { sum, squares, scale }.in_scale(scale.min(shifts.scale));
            // Σ(d + shift)² = Σd² + 2 shift Σd + Σshift²
            let cross_term = 2.0 * shift(own.scale) * own.sum;
            Moments { squares: own.squares + cross_term, ..own }.plus(shifts)
        };
        let mine = pieces.fold(Moments::NONE, about_centre, Moments::plus);
        mine.pooled(&pieces.team).about(centre)
    }

    #[inline(always)]
    fn apply<T: Float>(
        line: &Line<T>,
        summary: Summary,
        len: f32,
        affine: Affine<T>,
        options: &Options,
    ) {
        let standard = standardizer(summary, len, options.eps);
        let tables = [(affine.weight, one()), (affine.bias, T::zeroed())];
        line.update(tables, affine.pitch, |x, [weight, bias]| fma(standard(x), weight, bias));
    }
}
