//! The type in which each element type is summed.

use warpsmith_device::{Bool, Element, Float, bf16, f16};

/// An element that can be added up: a float in f32, and any other in i64, wrapping.
pub trait Summand: Element {
    /// f32 or i64.
    type Sum: Summand<Sum = Self::Sum>;

    /// Converts exactly.
    fn to_sum(self) -> Self::Sum;
    /// Rounds, or wraps.
    fn from_sum(sum: Self::Sum) -> Self;
    /// `a + b`.
    fn plus(a: Self::Sum, b: Self::Sum) -> Self::Sum;
}

macro_rules! summands {
    ($($($ty:ty),* => $sum:ty: $to:expr, $from:expr, $plus:expr;)*) => {$($(
        impl Summand for $ty {
            type Sum = $sum;

            #[inline(always)]
            fn to_sum(self) -> $sum {
                $to(self)
            }

            #[inline(always)]
            fn from_sum(sum: $sum) -> Self {
                $from(sum)
            }

            #[inline(always)]
            fn plus(a: $sum, b: $sum) -> $sum {
                $plus(a, b)
            }
        }
    )*)*};
}

summands! {
    f32, f16, bf16 => f32: Float::to_f32, Float::from_f32, core::ops::Add::add;
    i32, i64, u8 => i64: i64::from, |sum| sum as Self, i64::wrapping_add;
    Bool => i64: |flag: Bool| flag.get().into(), |sum| Bool::from(sum != 0), i64::wrapping_add;
}
