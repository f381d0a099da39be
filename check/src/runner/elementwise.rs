//! Unary and binary operations, casts, copies and Snake.

use anyhow::{Result, bail};
use warpsmith::{DType, Float, Tensor};

use super::Inputs;
use crate::{AnyTensor, Case, CaseTensor, with_float, with_tensor};

pub fn unary<T: Float>(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let x = inputs.get::<T>("x")?;
    let [first, second] = case.unary_scalars()?;
    let y = match case.op() {
        "neg" => x.neg(),
        "abs" => x.abs(),
        "sqr" => x.sqr(),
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
        "scale" => x.scale(first),
        "clamp" => x.clamp(first, second),
        other => bail!("{other} is not a unary operation"),
    };
    Ok(y?.into())
}

pub fn binary<T: Float>(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let (lhs, rhs) = (inputs.get::<T>("lhs")?, inputs.get::<T>("rhs")?);
    let y = match case.op() {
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
        _ => with_float!(x.dtype(), T => cast(x.typed::<T>()?, case.output_dtype()?)),
    }
}

pub fn cast<T: Float>(x: &Tensor<T>, to: DType) -> Result<AnyTensor> {
    Ok(warpsmith_device::with_element!(to, U => x.cast::<U>()?.into()))
}

pub fn snake<T: Float>(inputs: &Inputs) -> Result<AnyTensor> {
    let (x, alpha, inv_beta) =
        (inputs.get::<T>("x")?, inputs.any("alpha")?, inputs.any("inv_beta")?);
    let y = with_float!(alpha.dtype(), A => with_float!(inv_beta.dtype(), B => {
        x.snake(alpha.typed::<A>()?, inv_beta.typed::<B>()?)
    }));
    Ok(y?.into())
}
