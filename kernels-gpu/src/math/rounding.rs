//! Rounding to whole numbers, and from them.

use warpsmith_device::Float;

/// From here on every f32 is whole.
const ALL_WHOLE: f32 = (1 << 23) as f32;

/// The nearest whole number; of two, the even one.
#[inline(always)]
pub fn round(x: f32) -> f32 {
    if x.abs() < ALL_WHOLE { (x.abs() + ALL_WHOLE - ALL_WHOLE).copysign(x) } else { x }
}

/// The largest whole number that is not above `x`.
#[inline(always)]
pub fn floor(x: f32) -> f32 {
    let nearest = round(x);
    if nearest > x { nearest - 1.0 } else { nearest }
}

/// The smallest whole number that is not below `x`.
#[inline(always)]
pub fn ceil(x: f32) -> f32 {
    -floor(-x)
}

/// The `T` nearest to `n`. On the way to a half an inexact f32 is made odd, so that it cannot pass
/// for a tie.
#[inline(always)]
pub fn integer_to_float<T: Float>(n: i64) -> T {
    if size_of::<T>() == 4 {
        return T::from_f32(n as f32);
    }
    let magnitude = n.unsigned_abs();
    let dropped = (1 << 40u32.saturating_sub(magnitude.leading_zeros())) - 1;
    let odd = (magnitude | ((magnitude & dropped) + dropped)) & !dropped;
    T::from_f32(if n < 0 { -(odd as f32) } else { odd as f32 })
}
