//! The error function, the arctangent, and two activations that are not gates.

use core::f32::consts::{FRAC_PI_2, PI};

use warpsmith_device::math::{exp2_approx, fma, max_nan, min_nan, recip_approx};

use super::{exp, horner, log};

/// The error function.
#[inline(always)]
pub fn erf(x: f32) -> f32 {
    /// `erf(a) / a - 1` in `a^2`, up to `a = 1`.
    const SERIES: [f32; 7] = [
        7.920368e-5,
        -0.00080307614,
        0.005190734,
        -0.026855126,
        0.11283618,
        -0.3761263,
        0.12837917,
    ];
    /// `log2(1 - erf(a)) / a` from 1 to 4. Beyond that it keeps falling, so `a` needs no clamp.
    const LOG_TAIL: [f32; 7] = [
        -2.0389376e-5,
        0.0005082922,
        -0.005431187,
        0.03466132,
        -0.15371765,
        -0.9160513,
        -1.6283658,
    ];
    let a = x.abs();
    let near_zero = fma(horner(a * a, SERIES), a, a);
    let far = 1.0 - exp2_approx(horner(a, LOG_TAIL) * a);
    (if a < 1.0 { near_zero } else { far }).copysign(x)
}

/// `ln(1 + e^x)`.
#[inline(always)]
pub fn softplus(x: f32) -> f32 {
    max_nan(x, 0.0) + log_one_plus(exp(-x.abs()))
}

/// `ln(1 + x)`, for `x` above -1 and up to 1. It gives back what the sum rounds away.
#[inline(always)]
pub fn log_one_plus(x: f32) -> f32 {
    let sum = 1.0 + x;
    fma(x - (sum - 1.0), recip_approx(sum), log(sum))
}

/// `x` where it is positive, else `alpha * (e^x - 1)`.
#[inline(always)]
pub fn elu(x: f32, alpha: f32) -> f32 {
    /// `(e^x - 1 - x) / x^2` down to -0.7: there the closed form stops cancelling.
    const SERIES: [f32; 6] =
        [0.00014329937, 0.0013353548, 0.008306993, 0.04166004, 0.1666659, 0.49999997];
    let below = if x > -0.7 { fma(horner(x, SERIES) * x, x, x) } else { exp(x) - 1.0 };
    if x > 0.0 { x } else { alpha * below }
}

/// The angle of the point (`x`, `y`), from -π to π.
#[inline(always)]
pub fn atan2(y: f32, x: f32) -> f32 {
    /// `(atan(t) - t) / t^3` in `t^2`, up to `t = 1`.
    const SERIES: [f32; 8] = [
        0.002975537,
        -0.016585084,
        0.04356009,
        -0.07581154,
        0.10679223,
        -0.14214285,
        0.19994147,
        -0.33333167,
    ];
    let (short, long) = (min_nan(x.abs(), y.abs()), max_nan(x.abs(), y.abs()));
    // Two zeros, and two infinities, have no quotient.
    let t = if short == long { f32::from(u8::from(long != 0.0)) } else { short / long };
    let octant = fma(horner(t * t, SERIES) * (t * t), t, t);
    let quadrant = if y.abs() > x.abs() { FRAC_PI_2 - octant } else { octant };
    (if x.is_sign_negative() { PI - quadrant } else { quadrant }).copysign(y)
}
