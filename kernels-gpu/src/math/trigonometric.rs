//! Sine and cosine of any angle, and Snake.
//!
//! Both functions reduce the angle to `r` within ±π/2, such that the result is `±sin(r)`. They take
//! an array so that one test for large angles serves all of it.

use core::f32::consts::FRAC_1_PI;

use warpsmith_device::math::{fma, min_nan};
use warpsmith_device::rolled;

use super::{ROUNDER, each, horner};

/// Below this, π in three parts is enough to reduce an angle.
const LARGE_ANGLE: f32 = 65536.0;

/// The sine of each value.
#[inline(always)]
pub fn sin_each<const N: usize>(values: &mut [f32; N]) {
    reduce_each(values, Wave::Sine, |x| Wave::Sine.reduce(x));
    each(values, sin_reduced);
}

/// The cosine of each value.
#[inline(always)]
pub fn cos_each<const N: usize>(values: &mut [f32; N]) {
    reduce_each(values, Wave::Cosine, |x| Wave::Cosine.reduce(x));
    each(values, sin_reduced);
}

/// [`sin_each`], bit for bit but for the signs, which a caller that squares has no use for.
#[inline(always)]
pub fn sin_up_to_sign_each<const N: usize>(values: &mut [f32; N]) {
    reduce_each(values, Wave::Sine, |x| {
        subtract_half_turns(x, fma(x, FRAC_1_PI, ROUNDER) - ROUNDER)
    });
    each(values, sin_reduced);
}

/// `x + sin(alpha * x)^2 * inv_beta` in a dozen instructions and no branch, for epilogues.
///
/// The angle is reduced in f32 alone, which adds an error of the size that rounding `alpha * x` has
/// already made.
#[inline(always)]
pub fn snake(x: f32, alpha: f32, inv_beta: f32) -> f32 {
    /// `sin(πr)^2 / r^2` in `r^2`, on ±1/2.
    const SERIES: [f32; 6] = [-3.2551384, 12.98653, -30.08749, 42.725937, -32.46963, 9.869604];
    let angle = alpha * x;
    let r = fma(angle, FRAC_1_PI, ROUNDER - fma(angle, FRAC_1_PI, ROUNDER));
    // Past 2^22 half turns the rounding fails, but there no digit of the phase is left anyway.
    let square = min_nan(r * r, 0.25);
    fma(horner(square, SERIES) * square, inv_beta, x)
}

#[derive(Clone, Copy, PartialEq)]
enum Wave {
    Sine,
    Cosine,
}

impl Wave {
    /// An angle within ±π/2 whose sine is this wave at `x`, for `x` up to [`LARGE_ANGLE`].
    #[inline(always)]
    fn reduce(self, x: f32) -> f32 {
        let (rounded, half_turns) = match self {
            Self::Sine => {
                let rounded = fma(x, FRAC_1_PI, ROUNDER);
                (rounded, rounded - ROUNDER)
            }
            Self::Cosine => {
                let rounded = fma(x, FRAC_1_PI, 0.5) + ROUNDER;
                (rounded, rounded - ROUNDER - 0.5)
            }
        };
        // Each half turn flips the sign.
        f32::from_bits(subtract_half_turns(x, half_turns).to_bits() ^ (rounded.to_bits() << 31))
    }

    /// [`Self::reduce`] for the larger angles, by Payne and Hanek's method: of the bits of 1/π, only
    /// 96 bear on the fraction of `x / 2π`, and the exponent of `x` says which.
    #[inline(always)]
    fn reduce_large(self, x: f32) -> f32 {
        /// 1/π, from 32 bits before the binary point.
        const INVERSE_PI: [u32; 8] = [
            0,
            0x517c_c1b7,
            0x2722_0a94,
            0xfe13_abe8,
            0xfa9a_6ee0,
            0x6db1_4acc,
            0x9e21_c820,
            0xff28_b1d5,
        ];
        let mantissa = u64::from(x.to_bits() & 0x007f_ffff | 0x0080_0000);
        // |x| = mantissa * 2^(exponent - 150); the window starts at the bit worth one half turn.
        let first_bit = ((x.to_bits() >> 23) & 0xff) - (150 - 31);
        let word = |n: usize| u64::from(INVERSE_PI[(first_bit as usize / 32).min(4) + n]);
        let window = |n: usize| ((word(n) << 32 | word(n + 1)) << (first_bit % 32)) >> 32;
        let turn = ((mantissa * window(0)) << 32)
            .wrapping_add(mantissa * window(1))
            .wrapping_add((mantissa * window(2)) >> 32);

        // `turn` counts 2^64 to the circle. Fold it onto the right half, which keeps its sine.
        const QUARTER: u64 = 1 << 62;
        let turn = match self {
            Self::Sine if x < 0.0 => turn.wrapping_neg(),
            Self::Sine => turn,
            Self::Cosine => turn.wrapping_add(QUARTER),
        };
        let on_the_left = turn.wrapping_add(QUARTER) >= 2 * QUARTER;
        let folded = if on_the_left { (2 * QUARTER).wrapping_sub(turn) } else { turn };
        let r = folded as i64 as f64 * (core::f64::consts::FRAC_PI_2 / QUARTER as f64);
        if x.is_finite() { r as f32 } else { f32::NAN }
    }
}

/// Reduces each angle: by `reduce_small` where that is enough, whatever its neighbours need.
#[inline(always)]
fn reduce_each<const N: usize>(
    values: &mut [f32; N],
    wave: Wave,
    reduce_small: impl Fn(f32) -> f32,
) {
    let mut any_large = false;
    for value in &*values {
        any_large |= value.abs() > LARGE_ANGLE;
    }
    if !any_large {
        return each(values, reduce_small);
    }
    // Registers cannot be indexed, so the values rotate past one copy of the long code.
    for _ in rolled(0..N as u32) {
        let x = values[0];
        for index in 1..N {
            values[index - 1] = values[index];
        }
        values[N - 1] = if x.abs() > LARGE_ANGLE { wave.reduce_large(x) } else { reduce_small(x) };
    }
}

/// `x - count * π`, with π in three parts so that the cancellation loses nothing.
#[inline(always)]
fn subtract_half_turns(x: f32, count: f32) -> f32 {
    const PI: [f32; 3] = [3.1415925, 1.5099579e-7, 1.0780606e-14];
    fma(-count, PI[2], fma(-count, PI[1], fma(-count, PI[0], x)))
}

/// The sine of an angle within ±1.59.
#[inline(always)]
fn sin_reduced(r: f32) -> f32 {
    /// `(sin(r) - r) / r^3` in `r^2`.
    const SERIES: [f32; 4] = [2.5994661e-6, -0.00019806842, 0.00833303, -0.16666658];
    let square = r * r;
    // Adding zero to the cube is what keeps the sign of `sin(-0)`.
    fma(horner(square, SERIES), fma(square, r, 0.0), r)
}
