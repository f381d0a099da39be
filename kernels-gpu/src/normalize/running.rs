//! Softmax's summary of a line, for the kernels that hold it in registers.

use bytemuck::{Pod, Zeroable};
use warpsmith_device::math::{fma, recip_approx};

use super::Options;
use super::softmax::{FLOOR, exp_below};
use crate::lanes::across;
use crate::math::{each, log};

/// The largest of some values, and the sum of their exponentials relative to it. Absent values are `-inf`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Running {
    max: f32,
    sum: f32,
}

impl Running {
    pub const NONE: Self = Running { max: FLOOR, sum: 0.0 };

    /// Takes in more values.
    #[inline(always)]
    pub fn absorb<const N: usize>(&mut self, values: &[f32; N]) {
        let (earlier, mut sum) = (*self, -0.0);
        self.raise(values);
        for value in values {
            sum += exp_below(*value, self.max);
        }
        self.sum = fma(earlier.sum, exp_below(earlier.max, self.max), sum);
    }

    /// Raises the maximum to cover values that are yet to be [kept](Self::keep).
    #[inline(always)]
    pub fn raise<const N: usize>(&mut self, values: &[f32; N]) {
        let mut max = values[0];
        for i in 1..N {
            max = max.max(values[i]);
        }
        self.max = self.max.max(max);
    }

    /// Takes in values under the maximum, and replaces each by what is one multiply-add from its
    /// result: see [`Scaler::for_kept`].
    #[inline(always)]
    pub fn keep<const N: usize>(&mut self, values: &mut [f32; N], options: &Options) {
        let mut sum = -0.0;
        for value in values {
            let exponential = exp_below(*value, self.max);
            sum += exponential;
            *value = if options.logarithm { *value - self.max } else { exponential };
        }
        self.sum += sum;
    }

    /// The summary of both. Their order does not change a bit of it.
    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        let max = self.max.max(other.max);
        Running { max, sum: self.sum_below(max) + other.sum_below(max) }
    }

    /// The summary of several others.
    #[inline(always)]
    pub fn total<const N: usize>(parts: &[Self; N]) -> Self {
        let (mut max, mut sum) = (FLOOR, -0.0);
        for part in parts {
            max = max.max(part.max);
        }
        for part in parts {
            sum += part.sum_below(max);
        }
        Running { max, sum }
    }

    /// The summary of each aligned run of `LANES`, a power of two. The whole warp calls it together.
    #[inline(always)]
    pub fn pooled<const LANES: u32>(self) -> Self {
        let max = across(LANES, self.max, f32::max);
        Running { max, sum: across(LANES, self.sum_below(max), |a, b| a + b) }
    }

    #[inline(always)]
    fn sum_below(self, max: f32) -> f32 {
        self.sum * exp_below(self.max, max)
    }

    /// What makes results of the line that this describes.
    #[inline(always)]
    pub fn scaler(self, options: &Options) -> Scaler {
        let factor = if options.logarithm { log(self.sum) } else { recip_approx(self.sum) };
        Scaler { max: self.max, factor, logarithm: options.logarithm }
    }
}

/// Turns a line's values into their softmax, or its logarithm.
#[derive(Clone, Copy)]
pub(super) struct Scaler {
    max: f32,
    /// The reciprocal of the sum, or its logarithm.
    factor: f32,
    logarithm: bool,
}

impl Scaler {
    /// The factor and the term that make results of the values that `own` has kept.
    #[inline(always)]
    pub fn for_kept(&self, own: &Running) -> [f32; 2] {
        match self.logarithm {
            true => [1.0, own.max - self.max - self.factor],
            false => [exp_below(own.max, self.max) * self.factor, 0.0],
        }
    }

    /// Makes results of values as they were read.
    #[inline(always)]
    pub fn apply<const N: usize>(&self, values: &mut [f32; N]) {
        match self.logarithm {
            true => each(values, |x| x - self.max - self.factor),
            false => each(values, |x| exp_below(x, self.max) * self.factor),
        }
    }
}
