//! Scalar functions, and the error that the contract allows each before the final rounding.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use anyhow::{Result, bail};
use warpsmith::DType;
use warpsmith_device::dispatch::ElementType;

/// A value, and how far from it a computation in f32 may land.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub value: f64,
    pub slack: f64,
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
        ElementType::F32 | ElementType::I32 | ElementType::I64 => (TINY, pow2(-23)),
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
            Self::Transcendental(f) => {
                let value = f(x);
                let ulps = if dtype == DType::F32 { 3.0 } else { 0.0 };
                Estimate { value, slack: ulps * ulp(value, dtype) + TINY }
            }
        }
    }
}

/// A function of two values. All are computed in f32 and fixed to the bit.
pub fn binary(name: &str) -> Result<fn(f32, f32) -> f32> {
    Ok(match name {
        "add" => |a, b| a + b,
        "sub" => |a, b| a - b,
        "mul" => |a, b| a * b,
        "div" => |a, b| a / b,
        "maximum" => maximum,
        "minimum" => minimum,
        _ => bail!("unknown function `{name}`"),
    })
}

pub fn snake(x: f64, alpha: f64, inv_beta: f64) -> Estimate {
    let angle = alpha * x;
    Estimate {
        value: x + angle.sin().powi(2) * inv_beta,
        slack: (x.abs() + inv_beta.abs() * (2.0 + angle.abs())) * pow2(-21),
    }
}
