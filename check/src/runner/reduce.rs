//! Reductions, softmax and the norms.

use anyhow::Result;
use warpsmith::{Bool, Element, Float, Norm, Tensor};

use super::{Inputs, with_variant};
use crate::{AnyTensor, Case, CaseTensor, with_tensor};

pub fn reduce(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let x = inputs.any("x")?;
    let (axes, keepdim) = (&case.reduced_axes(x.shape().len())?, case.flag("keepdim")?);
    let correction = case.option("correction")?.unwrap_or(1);
    macro_rules! either {
        ($x:expr, $plain:ident, $keeping:ident $(, $more:expr)?) => {
            if keepdim { $x.$keeping(axes $(, $more)?) } else { $x.$plain(axes $(, $more)?) }?.into()
        };
    }
    Ok(match case.op() {
        "sum" => with_tensor!(x, x => either!(x, sum, sum_keepdim)),
        "max" => with_tensor!(x, x => either!(x, max, max_keepdim)),
        "min" => with_tensor!(x, x => either!(x, min, min_keepdim)),
        "mean" => with_variant!(x, [F32 F16 BF16], x => either!(x, mean, mean_keepdim)),
        "var" => with_variant!(x, [F32 F16 BF16], x => either!(x, var, var_keepdim, correction)),
        "any" => either!(x.typed::<Bool>()?, any, any_keepdim),
        "all" => either!(x.typed::<Bool>()?, all, all_keepdim),
        _ => with_tensor!(x, x => position(case, x, keepdim)?.into()),
    })
}

fn position<T: Element>(case: &Case, x: &Tensor<T>, keepdim: bool) -> Result<Tensor<i64>> {
    // As in PyTorch, no axis means the position in the flattened tensor.
    let Some(axis) = case.option("axis")? else {
        let flat = x.reshape([-1])?;
        let found = if case.op() == "argmax" { flat.argmax(0) } else { flat.argmin(0) }?;
        return Ok(if keepdim { found.broadcast_to(vec![1; x.rank()])? } else { found });
    };
    Ok(match (case.op(), keepdim) {
        ("argmax", false) => x.argmax(axis),
        ("argmax", true) => x.argmax_keepdim(axis),
        (_, false) => x.argmin(axis),
        (_, true) => x.argmin_keepdim(axis),
    }?)
}

pub fn normalize<T: Float>(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let (x, axis) = (inputs.get::<T>("x")?, case.option("axis")?.unwrap_or(-1));
    let norm = match case.op() {
        "softmax" => return Ok(x.softmax(axis)?.into()),
        "log_softmax" => return Ok(x.log_softmax(axis)?.into()),
        "rms_norm" => Norm::rms(x),
        _ => Norm::layer(x),
    };
    let mut norm = norm.axis(axis).eps(case.number("eps", 1e-5)? as f32);
    if let Ok(weight) = inputs.any("weight") {
        norm = if let Some(wide) = weight.downcast() {
            norm.weight_f32(wide)
        } else {
            norm.weight(inputs.get("weight")?)
        };
    }
    if let Ok(bias) = inputs.any("bias") {
        norm = if let Some(wide) = bias.downcast() {
            norm.bias_f32(wide)
        } else {
            norm.bias(inputs.get("bias")?)
        };
    }
    let (sum, normed) = match inputs.optional("residual")? {
        Some(residual) => norm.run_on_sum(residual)?,
        None => (x.clone(), norm.run()?),
    };
    Ok(if case.returns_other()? { sum } else { normed }.into())
}
