//! `x^y` as `2^(y log2 x)`. The exponent reaches 128, so it is carried in two floats.

use core::f32::consts::FRAC_1_SQRT_2;

use warpsmith_device::math::{exp2_approx, fma, recip_approx};

use super::exponential::split_exponent;
use super::{horner, round};

/// `x^y`, with the special cases of IEEE 754. A square is correctly rounded.
#[inline(always)]
pub fn pow(x: f32, y: f32) -> f32 {
    let a = x.abs();
    let [high, low] = log2_in_two_parts(a);
    let exponent = y * high;
    let whole = round(exponent.clamp(-160.0, 160.0));
    let fraction = exponent - whole + fma(y, low, fma(y, high, -exponent));
    // In two halves, neither of which leaves the range of f32.
    let power = |k: i32| f32::from_bits((k.wrapping_add(127) as u32) << 23);
    let ordinary =
        exp2_approx(fraction) * power(whole as i32 >> 1) * power((whole as i32 + 1) >> 1);

    let is_extreme = (exponent.abs() > 160.0) | (a == 0.0) | (a == f32::INFINITY);
    let extreme = if (a > 1.0) == (y > 0.0) { f32::INFINITY } else { 0.0 };
    let magnitude = if is_extreme { extreme } else { ordinary };
    let magnitude = if a == 1.0 { 1.0 } else { magnitude };

    let is_whole = round(y) == y;
    let is_odd = is_whole & (round(0.5 * y) != 0.5 * y);
    let signed = if is_odd { magnitude.copysign(x) } else { magnitude };
    let has_no_root = (x < 0.0) & (a != f32::INFINITY) & !is_whole;
    let power = if has_no_root | x.is_nan() | y.is_nan() { f32::NAN } else { signed };
    let power = if y == 1.0 { x } else { power };
    let power = if y == 2.0 { x * x } else { power };
    if (y == 0.0) | (x == 1.0) { 1.0 } else { power }
}

/// `log2(a)` to about 30 bits, for a finite and positive `a`.
#[inline(always)]
fn log2_in_two_parts(a: f32) -> [f32; 2] {
    const GAIN: f64 = 2.0 * core::f64::consts::LOG2_E;
    const GAIN_HIGH: f32 = GAIN as f32;
    const GAIN_LOW: f32 = (GAIN - GAIN_HIGH as f64) as f32;
    /// `GAIN * (atanh(q) - q) / q^3` in `q^2`, up to `q = 0.172`.
    const SERIES: [f32; 4] = [0.33662236, 0.41192153, 0.5770789, 0.9617967];

    // log2(1 + r) = GAIN * atanh(q), with q = r / (2 + r).
    let (k, r) = split_exponent(a, FRAC_1_SQRT_2);
    let share = recip_approx(2.0 + r);
    let q = r * share;
    let q_low = fma(-q, r, fma(-2.0, q, r)) * share;
    let curve = horner(q * q, SERIES) * (q * q);

    let high = fma(q, GAIN_HIGH, k);
    let low = fma(q, GAIN_LOW, fma(q, GAIN_HIGH, k - high));
    let low = fma(q, curve, fma(q_low, fma(3.0, curve, GAIN_HIGH), low));
    let sum = high + low;
    [sum, low - (sum - high)]
}
