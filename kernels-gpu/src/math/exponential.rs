//! The exponential, the logarithm, and the two functions that are ratios of exponentials.

use core::f32::consts::{LN_2, LOG2_E};

use warpsmith_device::math::{exp2_approx, fma, max_nan, min_nan, recip_approx};

use super::{ROUNDER, horner};

// What rounding to f32 took from each constant.
const LOG2_E_LOW: f32 = (core::f64::consts::LOG2_E - LOG2_E as f64) as f32;
const LN_2_LOW: f32 = (core::f64::consts::LN_2 - LN_2 as f64) as f32;

/// Rounds like [`ROUNDER`], and leaves the integer with the bias of an f32 exponent.
const EXPONENT_ROUNDER: f32 = ROUNDER + 127.0;

/// `2^k`, from `k + EXPONENT_ROUNDER`. It is infinite for `k = 128`.
#[inline(always)]
fn power_of_two(rounded: f32) -> f32 {
    f32::from_bits(rounded.to_bits() << 23)
}

/// `e^x`.
#[inline(always)]
#[expect(clippy::manual_clamp, reason = "`max` and `min` drop a NaN in one instruction each")]
pub fn exp(x: f32) -> f32 {
    // e^x = 2^k * 2^f. Where k is clamped, f takes up the rest and overflows or underflows by itself.
    let rounded = fma(x, LOG2_E, EXPONENT_ROUNDER)
        .max(EXPONENT_ROUNDER - 126.0)
        .min(EXPONENT_ROUNDER + 127.0);
    let f = fma(x, LOG2_E_LOW, fma(x, LOG2_E, EXPONENT_ROUNDER - rounded));
    exp2_approx(f) * power_of_two(rounded)
}

/// `1 / (1 + e^-x)`.
#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    /// `(e^r - 1 - r) / r^2` on ±ln(2)/2. The error of `exp` would leave no room for the division's.
    const SERIES: [f32; 5] = [0.0013820744, 0.008368676, 0.041668266, 0.16666521, 0.49999994];
    let t = min_nan(max_nan(-x, -87.0), 89.0);
    let rounded = fma(t, LOG2_E, EXPONENT_ROUNDER);
    let minus_k = EXPONENT_ROUNDER - rounded;
    let r = fma(minus_k, LN_2_LOW, fma(minus_k, LN_2, t));
    let exp_r = fma(fma(horner(r, SERIES), r, 1.0), r, 1.0);
    recip_approx(fma(exp_r, power_of_two(rounded), 1.0))
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    /// `(tanh(a) - a) / a^3` in `a^2`, up to `a = 0.7`: there the closed form stops cancelling.
    const SERIES: [f32; 5] = [-0.00514049, 0.020094356, -0.053559966, 0.13329132, -0.3333319];
    let (a, square) = (x.abs(), x * x);
    let near_zero = fma(horner(square, SERIES) * square, a, a);
    let far = fma(recip_approx(exp2_approx(a * (2.0 * LOG2_E)) + 1.0), -2.0, 1.0);
    (if a < 0.7 { near_zero } else { far }).copysign(x)
}

/// The natural logarithm.
#[inline(always)]
pub fn log(x: f32) -> f32 {
    /// `(ln(1 + r) - r) / r^2` on ±1/3.
    const SERIES: [f32; 8] = [
        0.14020583,
        -0.15383598,
        0.13997135,
        -0.1641703,
        0.20011073,
        -0.2500775,
        0.333332,
        -0.49999937,
    ];
    let (k, r) = split_exponent(x, 2.0 / 3.0);
    let y = fma(k, LN_2, fma(horner(r, SERIES) * r, r, r));

    // From infinity up, the bits are those of NaNs and negative numbers. All but the first give NaN.
    let is_outside = x.to_bits() >= f32::INFINITY.to_bits();
    let y = if is_outside { fma(x, f32::INFINITY, f32::INFINITY) } else { y };
    if x == 0.0 { f32::NEG_INFINITY } else { y }
}

/// `k` and `r` such that `x = 2^k * (1 + r)`, with `1 + r` between `least` and twice that.
#[inline(always)]
pub(super) fn split_exponent(x: f32, least: f32) -> (f32, f32) {
    const TWO_TO_23: f32 = (1 << 23) as f32;
    const EXPONENT_BITS: u32 = 0xff80_0000;
    let (normal, bias) = if x < f32::MIN_POSITIVE { (x * TWO_TO_23, -23.0) } else { (x, 0.0) };
    let exponent = normal.to_bits().wrapping_sub(least.to_bits()) & EXPONENT_BITS;
    let r = f32::from_bits(normal.to_bits().wrapping_sub(exponent)) - 1.0;
    (fma(exponent as i32 as f32, 1.0 / TWO_TO_23, bias), r)
}
