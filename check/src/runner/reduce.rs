//! Reductions, softmax, norms, and the operations that rearrange elements.

use anyhow::{Result, bail, ensure};
use warpsmith::{Element, Float, Norm, Tensor};

use super::Inputs;
use crate::{AnyTensor, Array, Case, CaseTensor, with_tensor};

pub fn reduce<T: Float>(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let x = inputs.get::<T>("x")?;
    let (axes, keepdim) = (case.reduced_axes(x.rank())?, case.flag("keepdim")?);
    let y = match (case.op(), keepdim) {
        ("sum", false) => x.sum(axes),
        ("sum", true) => x.sum_keepdim(axes),
        ("mean", false) => x.mean(axes),
        ("mean", true) => x.mean_keepdim(axes),
        ("max", false) => x.max(axes),
        ("max", true) => x.max_keepdim(axes),
        ("min", false) => x.min(axes),
        ("min", true) => x.min_keepdim(axes),
        _ => return Ok(position(case, x, keepdim)?.into()),
    };
    Ok(y?.into())
}

fn position<T: Float>(case: &Case, x: &Tensor<T>, keepdim: bool) -> Result<Tensor<i64>> {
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
        "rms_norm" => Norm::rms(x),
        _ => Norm::layer(x),
    };
    let mut norm = norm.axis(axis).eps(case.number("eps", 1e-5)? as f32);
    if let Some(weight) = inputs.optional("weight")? {
        norm = norm.weight(weight);
    }
    if let Some(bias) = inputs.optional("bias")? {
        norm = norm.bias(bias);
    }
    Ok(norm.run()?.into())
}

pub fn arrange(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let axis = case.option("axis")?.unwrap_or(0);
    with_tensor!(inputs.any(case.input_names()[0])?, x => match case.op() {
        "cat" => {
            let parts = case.input_names().into_iter().map(|name| inputs.get(name));
            let parts: Vec<_> = [Ok(x)].into_iter().chain(parts.skip(1)).collect::<Result<_>>()?;
            Ok(Tensor::cat(&parts, axis)?.into())
        }
        "pad" => pad(case, x),
        _ => match inputs.any("indices")? {
            AnyTensor::I32(indices) => Ok(x.index_select(axis, indices)?.into()),
            AnyTensor::I64(indices) => Ok(x.index_select(axis, indices)?.into()),
            other => bail!("indices may not be {}", other.dtype()),
        },
    })
}

fn pad<T: Element>(case: &Case, x: &Tensor<T>) -> Result<AnyTensor> {
    let amounts = case.list::<usize>("pad")?;
    let (pairs, odd) = amounts.as_chunks::<2>();
    ensure!(odd.is_empty(), "`pad` needs two numbers per padded axis");
    let pairs: Vec<_> = pairs.iter().rev().copied().collect();
    let value = Array::new(T::DTYPE, &[], [case.number("value", 0.0)?]);
    let value = AnyTensor::upload(&warpsmith::Device::cpu(), &value)?.typed::<T>()?.to_vec()?[0];
    Ok(x.pad(&pairs, value)?.into())
}
