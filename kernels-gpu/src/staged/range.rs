//! Means of values so large that their sum would overflow.

use warpsmith_device::math::fma;

/// 2 to the power of `exponent`, which is from -126 to 127.
pub const fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((127 + exponent) as u32) << 23)
}

/// Keeps a sum over a tile's line, of at most 2^16 elements, from overflowing.
pub const SHRINK: f32 = power_of_two(-17);

/// `origin + shrunk * growth`, for a mean of finite values that only its rounding could make infinite.
#[inline(always)]
pub fn regrown(origin: f32, shrunk: f32, growth: f32) -> f32 {
    let mean = fma(shrunk, growth, origin);
    if shrunk.is_finite() { mean.clamp(f32::MIN, f32::MAX) } else { mean }
}
