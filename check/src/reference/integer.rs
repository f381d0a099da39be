//! Elementwise operations on integers, which wrap around.

use anyhow::{Result, bail};
use warpsmith::DType;
use warpsmith_device::dispatch::ElementType;

use super::Reference;
use super::operand::Operand;
use crate::{Case, INTEGERS};

/// `n` as `dtype` holds it: wrapped into an integer, or rounded once to a float.
pub fn convert(n: i64, dtype: DType) -> f64 {
    let rounded = |digits: i32| {
        let step = 2f64.powi((64 - n.unsigned_abs().leading_zeros() as i32 - digits).max(0));
        (n as f64 / step).round_ties_even() * step
    };
    match dtype.element_type() {
        ElementType::F32 => rounded(24),
        ElementType::F16 => rounded(11),
        ElementType::BF16 => rounded(8),
        ElementType::I32 => f64::from(n as i32),
        ElementType::I64 => n as f64,
        ElementType::U8 => f64::from(n as u8),
        ElementType::Bool => f64::from(n != 0),
    }
}

pub fn unary(case: &Case) -> Result<Reference> {
    let (x, scalars) = (Operand::typed(case, "x", &INTEGERS)?, case.integer_scalars()?);
    let f: fn(i64, [i64; 2]) -> i64 = match case.op() {
        "neg" => |x, _| x.wrapping_neg(),
        "abs" => |x, _| x.wrapping_abs(),
        "sqr" => |x, _| x.wrapping_mul(x),
        "sign" => |x, _| x.signum(),
        "scale" => |x, [factor, _]| x.wrapping_mul(factor),
        "clamp" => |x, [low, high]| x.max(low).min(high),
        other => bail!("integers have no function `{other}`"),
    };
    Reference::exact(case.output_dtype()?, x.shape.clone(), move |i| {
        convert(f(x.at(i) as i64, scalars), x.dtype())
    })
}

pub fn binary(case: &Case) -> Result<Reference> {
    let [lhs, rhs] = Operand::pair(case, &INTEGERS)?;
    let f: fn(i64, i64) -> i64 = match case.op() {
        "add" => i64::wrapping_add,
        "sub" => i64::wrapping_sub,
        "mul" => i64::wrapping_mul,
        "div" => |a, b| a.checked_div(b).unwrap_or(0),
        "rem" => |a, b| a.checked_rem(b).unwrap_or(a),
        "maximum" => i64::max,
        "minimum" => i64::min,
        other => bail!("integers have no function `{other}`"),
    };
    Reference::exact(case.output_dtype()?, lhs.shape.clone(), move |i| {
        convert(f(lhs.at(i) as i64, rhs.at(i) as i64), lhs.dtype())
    })
}
