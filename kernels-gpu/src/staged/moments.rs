//! Sums of distances and of their squares, kept inside the range of f32.

use warpsmith_device::math::{fma, recip_approx, rsqrt_approx};
use warpsmith_device::{rolled, warp};

use super::range::power_of_two;
use super::{Team, added_in_warp};

/// The scales for distances whose squares would overflow, and for those that would vanish.
const DOWN: f32 = power_of_two(-80);
const UP: f32 = power_of_two(84);

/// Beside an `eps` from here on, tiny values do not count.
pub const MASKING_EPS: f32 = power_of_two(-60);

/// The sum of some distances from a centre and that of their squares, each distance having first
/// been multiplied by `scale`, a power of two.
#[derive(Clone, Copy)]
pub struct Moments {
    /// Of the distances.
    pub sum: f32,
    /// Of their squares.
    pub squares: f32,
    /// What each was multiplied by.
    pub scale: f32,
}

impl Moments {
    /// Those of no distances.
    pub const NONE: Self = Self { sum: 0.0, squares: 0.0, scale: UP };

    /// Evaluates `sums(scale)` in a scale that keeps them well inside the range: nearly always 1.
    #[inline(always)]
    pub fn in_range(centre: f32, eps: f32, sums: impl Fn(f32) -> [f32; 2]) -> Self {
        // Beside a larger centre, tiny squares are 0.
        let tiny_counts = (eps < MASKING_EPS) & (centre.abs() < power_of_two(-10));
        let mut scale = 1.0;
        loop {
            let [sum, squares] = sums(scale);
            if (scale == 1.0) & (squares > power_of_two(90)) {
                scale = DOWN;
            } else if (scale == 1.0) & (squares < power_of_two(-84)) & tiny_counts {
                scale = UP;
            } else {
                return Self { sum, squares, scale };
            }
        }
    }

    /// The same in a scale that is no larger.
    #[inline(always)]
    pub fn in_scale(self, scale: f32) -> Self {
        let ratio = scale * recip_approx(self.scale);
        Self { sum: self.sum * ratio, squares: self.squares * ratio * ratio, scale }
    }

    /// Adds in the smaller of the two scales.
    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        if self.scale == other.scale {
            return Self {
                sum: self.sum + other.sum,
                squares: self.squares + other.squares,
                ..self
            };
        }
        let scale = self.scale.min(other.scale);
        let (a, b) = (self.in_scale(scale), other.in_scale(scale));
        Self { sum: a.sum + b.sum, squares: a.squares + b.squares, scale }
    }

    /// The moments of the whole team.
    #[inline(always)]
    pub fn pooled(self, team: &Team) -> Self {
        Self::of(team.reduce(self.words(), |a, b| Self::of(a).plus(Self::of(b)).words()))
    }

    /// The same, with less latency, in a team of neighbours.
    #[inline(always)]
    pub fn pooled_among_neighbours(self, team: &Team) -> Self {
        Self::of(team.reduce_neighbours(
            self.words(),
            #[inline(always)]
            |words, lanes| Self::of(words).pooled_in_warp(lanes).words(),
        ))
    }

    #[inline(always)]
    fn pooled_in_warp(mut self, lanes: u32) -> Self {
        if warp::ballot(self.scale != 1.0) != 0 {
            let mut least = self.scale;
            for bit in rolled(0..lanes.min(warp::SIZE).trailing_zeros()) {
                least = least.min(warp::shuffle_xor(least, 1 << bit));
            }
            self = self.in_scale(least);
        }
        let [sum, squares] = added_in_warp([self.sum, self.squares], lanes);
        Self { sum, squares, ..self }
    }

    #[inline(always)]
    fn words(self) -> [f32; 3] {
        [self.sum, self.squares, self.scale]
    }

    #[inline(always)]
    fn of([sum, squares, scale]: [f32; 3]) -> Self {
        Self { sum, squares, scale }
    }

    /// The centre, and then the moments.
    #[inline(always)]
    pub fn about(self, centre: f32) -> [f32; 4] {
        [centre, self.sum, self.squares, self.scale]
    }
}

/// That of `x` from `centre`, times `scale`.
#[inline(always)]
pub fn distance(x: f32, centre: f32, scale: f32) -> f32 {
    fma(x, scale, -centre * scale)
}

/// The norm of an element, before its weight and bias, in a line of `len` with the moments [`about`](Moments::about) a centre.
#[inline(always)]
pub fn standardizer(
    [centre, sum, squares, scale]: [f32; 4],
    len: f32,
    eps: f32,
) -> impl Fn(f32) -> f32 + use<> {
    let share = recip_approx(len);
    let excess = sum * share;
    let variance = fma(fma(-excess, sum, squares), share, eps * scale * scale);
    // The instruction would take a subnormal `eps` for 0, and make NaN of a constant line.
    let subnormal = (variance > 0.0) & (variance < f32::MIN_POSITIVE);
    let gain = rsqrt_approx(if subnormal { f32::MIN_POSITIVE } else { variance });
    let correction = -excess * gain;
    move |x| fma(distance(x, centre, scale), gain, correction)
}
