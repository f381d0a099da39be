//! A result that grows as a line is walked.

use crate::math::Summand;

/// How the elements of a line are combined. Floats only have sums.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// The sum.
    Sum,
    /// The largest.
    Max,
    /// The smallest.
    Min,
}

/// f32 or i64.
pub trait Partial: Summand<Sum = Self> {
    /// The result for no elements.
    fn identity(fold: Fold) -> Self;
    /// The operation.
    fn combine(fold: Fold, a: Self, b: Self) -> Self;
    /// What rounding took from `sum`, the sum of `a` and `b`, if anything.
    fn lost(a: Self, b: Self, sum: Self) -> Option<Self>;
}

impl Partial for f32 {
    #[inline(always)]
    fn identity(_: Fold) -> f32 {
        0.0
    }

    #[inline(always)]
    fn combine(_: Fold, a: f32, b: f32) -> f32 {
        a + b
    }

    #[inline(always)]
    fn lost(a: f32, b: f32, sum: f32) -> Option<f32> {
        Some(b - (sum - a)).filter(|lost| lost.is_finite())
    }
}

impl Partial for i64 {
    #[inline(always)]
    fn identity(fold: Fold) -> i64 {
        match fold {
            Fold::Sum => 0,
            Fold::Max => i64::MIN,
            Fold::Min => i64::MAX,
        }
    }

    #[inline(always)]
    fn combine(fold: Fold, a: i64, b: i64) -> i64 {
        match fold {
            Fold::Sum => a.wrapping_add(b),
            Fold::Max => a.max(b),
            Fold::Min => a.min(b),
        }
    }

    #[inline(always)]
    fn lost(_: i64, _: i64, _: i64) -> Option<i64> {
        None
    }
}

/// The result so far. A float sum is Kahan's: each step adds what the last one lost, so its error
/// does not grow with the length of the line.
#[derive(Clone, Copy)]
pub struct Running<S> {
    fold: Fold,
    value: S,
    lost: S,
}

impl<S: Partial> Running<S> {
    /// Starts from `value`.
    #[inline(always)]
    pub fn new(fold: Fold, value: S) -> Self {
        Self { fold, value, lost: S::identity(fold) }
    }

    /// Takes in the next element.
    #[inline(always)]
    pub fn absorb(&mut self, next: S) {
        let next = S::combine(self.fold, next, self.lost);
        let value = S::combine(self.fold, self.value, next);
        self.lost = S::lost(self.value, next, value).unwrap_or(S::identity(self.fold));
        self.value = value;
    }

    /// The result.
    #[inline(always)]
    pub fn get(&self) -> S {
        self.value
    }
}
