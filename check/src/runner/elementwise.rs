//! Unary and binary operations, casts, copies and Snake.

use anyhow::{Result, bail};
use warpsmith::{DType, Float, Number, Tensor};
use warpsmith_device::with_element;

use super::{Inputs, element, with_variant};
use crate::{AnyTensor, Case, CaseTensor, with_float, with_tensor};

pub fn unary(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    match inputs.any("x")? {
        x if x.dtype().float_type().is_some() => {
            with_variant!(x, [F32 F16 BF16], x => unary_on_floats(case, x))
        }
        x => with_variant!(x, [I32 I64 U8], x => {
            let [first, second] = case.integer_scalars()?;
            unary_on_numbers(case.op(), x, [element(first as f64), element(second as f64)])
        }),
    }
}

fn unary_on_numbers<T: Number>(
    op: &str,
    x: &Tensor<T>,
    [first, second]: [T::Scalar; 2],
) -> Result<AnyTensor> {
    let y = match op {
        "neg" => x.neg(),
        "abs" => x.abs(),
        "sqr" => x.sqr(),
        "sign" => x.sign(),
        "scale" => x.scale(first),
        "clamp" => x.clamp(first, second),
        other => bail!("{} has no operation {other}", T::DTYPE),
    };
    Ok(y?.into())
}

fn unary_on_floats<T: Float>(case: &Case, x: &Tensor<T>) -> Result<AnyTensor> {
    let [first, second] = case.unary_scalars()?.map(|scalar| scalar as f32);
    let y = match case.op() {
        "rsqrt" => x.rsqrt(),
        "floor" => x.floor(),
        "ceil" => x.ceil(),
        "round" => x.round(),
        "erf" => x.erf(),
        "softplus" => x.softplus(),
        "elu" => x.elu(first),
        "pow_scalar" => x.pow_scalar(first),
        "sqrt" => x.sqrt(),
        "recip" => x.recip(),
        "exp" => x.exp(),
        "log" => x.log(),
        "sin" => x.sin(),
        "cos" => x.cos(),
        "tanh" => x.tanh(),
        "sigmoid" => x.sigmoid(),
        "relu" => x.relu(),
        "gelu" => x.gelu(),
        "gelu_tanh" => x.gelu_tanh(),
        "silu" => x.silu(),
        "leaky_relu" => x.leaky_relu(first),
        other => return unary_on_numbers(other, x, [first, second]),
    };
    Ok(y?.into())
}

pub fn binary(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let lhs = inputs.any("lhs")?;
    match case.op() {
        "pow" => with_variant!(lhs, [F32 F16 BF16], lhs => Ok(lhs.pow(inputs.get("rhs")?)?.into())),
        "atan2" => {
            with_variant!(lhs, [F32 F16 BF16], lhs => Ok(lhs.atan2(inputs.get("rhs")?)?.into()))
        }
        "rem" => with_variant!(lhs, [I32 I64 U8], lhs => Ok(lhs.rem(inputs.get("rhs")?)?.into())),
        op => {
            with_variant!(lhs, [F32 F16 BF16 I32 I64 U8], lhs => binary_on_numbers(op, lhs, inputs.get("rhs")?))
        }
    }
}

fn binary_on_numbers<T: Number>(op: &str, lhs: &Tensor<T>, rhs: &Tensor<T>) -> Result<AnyTensor> {
    let y = match op {
        "add" => lhs.add(rhs),
        "sub" => lhs.sub(rhs),
        "mul" => lhs.mul(rhs),
        "div" => lhs.div(rhs),
        "maximum" => lhs.maximum(rhs),
        "minimum" => lhs.minimum(rhs),
        other => bail!("{other} is not a binary operation"),
    };
    Ok(y?.into())
}

pub fn convert(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let x = inputs.any("x")?;
    match case.op() {
        "contiguous" => Ok(with_tensor!(x, x => x.contiguous()?.into())),
        "fill" => Ok(with_tensor!(x, x => {
            let mut filled = x.clone();
            filled.fill(inputs.get("value")?.item()?)?;
            filled.into()
        })),
        _ => cast(x, case.output_dtype()?),
    }
}

pub fn cast(x: &AnyTensor, to: DType) -> Result<AnyTensor> {
    Ok(with_element!(to, U => with_tensor!(x, x => x.cast::<U>())?.into()))
}

pub fn snake<T: Float>(inputs: &Inputs) -> Result<AnyTensor> {
    let (x, alpha, inv_beta) =
        (inputs.get::<T>("x")?, inputs.any("alpha")?, inputs.any("inv_beta")?);
    let y = with_float!(alpha.dtype(), A => with_float!(inv_beta.dtype(), B => {
        x.snake(alpha.typed::<A>()?, inv_beta.typed::<B>()?)
    }));
    Ok(y?.into())
}
