//! Running sums and sorts.

use anyhow::Result;
use warpsmith::{Element, Tensor};

use crate::{AnyTensor, Case};

pub fn run<T: Element>(case: &Case, x: &Tensor<T>) -> Result<AnyTensor> {
    let axis = case.option("axis")?.unwrap_or(-1);
    let (values, indices) = match (case.op(), case.option("k")?) {
        ("cumsum", _) => return Ok(x.cumsum(axis)?.into()),
        (_, Some(k)) if case.option("largest")? == Some(false) => x.topk_smallest(k, axis),
        (_, Some(k)) => x.topk(k, axis),
        _ if case.flag("descending")? => x.sort_descending(axis),
        _ => x.sort(axis),
    }?;
    Ok(if case.returns_other()? { indices.into() } else { values.into() })
}
