//! Scalar functions, and the error that the contract allows each before the final rounding.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use anyhow::{Result, bail};
use warpsmith::DType;
use warpsmith_device::dispatch::ElementType;

use crate::array::round;

/// A value, and how far from it a computation in f32 may land.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub value: f64,
    pub slack: f64,
}

impl Estimate {
    /// What a later operation reads, once this is stored as `dtype`.
    pub fn stored(self, dtype: DType) -> Self {
        let [low, value, high] =
            [-self.slack, 0.0, self.slack].map(|off| round(self.value + off, dtype));
        Self { value, slack: (high - value).max(value - low) }
    }
}

/// Results below this may be flushed to zero.
pub const TINY: f64 = pow2(-126);

pub const fn pow2(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The spacing of `dtype`'s values at `value`.
pub fn ulp(value: f64, dtype: DType) -> f64 {
    const EXPONENT: u64 = 0x7ff << 52;
    let (smallest_normal, epsilon) = match dtype.element_type() {
        ElementType::F16 => (pow2(-14), pow2(-10)),
        ElementType::BF16 => (TINY, pow2(-7)),
        ElementType::F32
        | ElementType::I32
        | ElementType::I64
        | ElementType::U8
        | ElementType::Bool => (TINY, pow2(-23)),
    };
    f64::from_bits(value.to_bits() & EXPONENT).max(smallest_normal) * epsilon
}

pub fn maximum(a: f32, b: f32) -> f32 {
    if a.is_nan() || a > b { a } else { b }
}

pub fn minimum(a: f32, b: f32) -> f32 {
    if a.is_nan() || a < b { a } else { b }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// A function of one value and up to two scalar options, by the kind of promise made for it.
#[derive(Clone, Copy)]
pub enum Unary {
    /// Computed in f32 and fixed to the bit.
    Exact(fn(f32, [f32; 2]) -> f32),
    /// Within 4 ulp in f32.
    Transcendental(fn(f64) -> f64),
    /// The same, with the first option.
    Shaped(fn(f64, f64) -> f64),
    /// `x` times a function between 0 and 1, whose error is absolute.
    Gated(fn(f64) -> f64),
}

impl Unary {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "neg" => Self::Exact(|x, _| -x),
            "abs" => Self::Exact(|x, _| x.abs()),
            "sqr" => Self::Exact(|x, _| x * x),
            "sqrt" => Self::Exact(|x, _| x.sqrt()),
            "recip" => Self::Exact(|x, _| 1.0 / x),
            "relu" => Self::Exact(|x, _| maximum(x, 0.0)),
            "leaky_relu" => Self::Exact(|x, [slope, _]| if x > 0.0 { x } else { x * slope }),
            "scale" => Self::Exact(|x, [factor, _]| x * factor),
            "clamp" => Self::Exact(|x, [low, high]| minimum(maximum(x, low), high)),
            "sign" => Self::Exact(|x, _| if x == 0.0 || x.is_nan() { 0.0 } else { x.signum() }),
            "rsqrt" => Self::Exact(|x, _| 1.0 / x.sqrt()),
            "floor" => Self::Exact(|x, _| x.floor()),
            "ceil" => Self::Exact(|x, _| x.ceil()),
            "round" => Self::Exact(|x, _| x.round_ties_even()),
            "isnan" => Self::Exact(|x, _| x.is_nan().into()),
            "logical_not" => Self::Exact(|x, _| (x == 0.0).into()),
            "erf" => Self::Transcendental(libm::erf),
            "softplus" => Self::Transcendental(|x| if x > 40.0 { x } else { x.exp().ln_1p() }),
            "elu" => Self::Shaped(|x, alpha| if x > 0.0 { x } else { alpha * x.exp_m1() }),
            "pow_scalar" => Self::Shaped(f64::powf),
            "exp" => Self::Transcendental(f64::exp),
            "log" => Self::Transcendental(f64::ln),
            "sin" => Self::Transcendental(f64::sin),
            "cos" => Self::Transcendental(f64::cos),
            "tanh" => Self::Transcendental(f64::tanh),
            "sigmoid" => Self::Transcendental(sigmoid),
            "silu" => Self::Gated(sigmoid),
            "gelu" => Self::Gated(|x| 0.5 * libm::erfc(-x / SQRT_2)),
            "gelu_tanh" => {
                Self::Gated(|x| sigmoid(2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))))
            }
            _ => bail!("unknown function `{name}`"),
        })
    }

    /// The function at `x`, for a result that will be rounded to `dtype`.
    pub fn estimate(self, x: f64, scalars: [f32; 2], dtype: DType) -> Estimate {
        match self {
            Self::Exact(f) => Estimate { value: f(x as f32, scalars).into(), slack: 0.0 },
            Self::Gated(gate) => Estimate { value: x * gate(x), slack: x.abs() * pow2(-21) },
            Self::Transcendental(f) => transcendental(f(x), dtype),
            Self::Shaped(f) => transcendental(f(x, scalars[0].into()), dtype),
        }
    }
}

fn transcendental(value: f64, dtype: DType) -> Estimate {
    let ulps = if dtype == DType::F32 { 3.0 } else { 0.0 };
    Estimate { value, slack: ulps * ulp(value, dtype) + TINY }
}

/// A function of two values, by the kind of promise made for it, as in [`Unary`].
#[derive(Clone, Copy)]
pub enum Binary {
    Exact(fn(f32, f32) -> f32),
    Transcendental(fn(f64, f64) -> f64),
    /// 1 or 0.
    Test(fn(f64, f64) -> bool),
}

impl Binary {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "add" => Self::Exact(|a, b| a + b),
            "sub" => Self::Exact(|a, b| a - b),
            "mul" => Self::Exact(|a, b| a * b),
            "div" => Self::Exact(|a, b| a / b),
            "maximum" => Self::Exact(maximum),
            "minimum" => Self::Exact(minimum),
            "pow" => Self::Transcendental(f64::powf),
            "atan2" => Self::Transcendental(f64::atan2),
            "eq" => Self::Test(|a, b| a == b),
            "ne" => Self::Test(|a, b| a != b),
            "lt" => Self::Test(|a, b| a < b),
            "le" => Self::Test(|a, b| a <= b),
            "gt" => Self::Test(|a, b| a > b),
            "ge" => Self::Test(|a, b| a >= b),
            "logical_and" => Self::Test(|a, b| a != 0.0 && b != 0.0),
            "logical_or" => Self::Test(|a, b| a != 0.0 || b != 0.0),
            "logical_xor" => Self::Test(|a, b| (a != 0.0) != (b != 0.0)),
            _ => bail!("floats have no function `{name}`"),
        })
    }

    /// The function at `a` and `b`, for a result that will be rounded to `dtype`.
    pub fn estimate(self, a: f64, b: f64, dtype: DType) -> Estimate {
        match self {
            Self::Exact(f) => Estimate { value: f(a as f32, b as f32).into(), slack: 0.0 },
            Self::Transcendental(f) => transcendental(f(a, b), dtype),
            Self::Test(f) => Estimate { value: f(a, b).into(), slack: 0.0 },
        }
    }
}

pub fn snake(x: f64, alpha: f64, inv_beta: f64) -> Estimate {
    let angle = alpha * x;
    Estimate {
        value: x + angle.sin().powi(2) * inv_beta,
        slack: (x.abs() + inv_beta.abs() * (2.0 + angle.abs())) * pow2(-21),
    }
}
