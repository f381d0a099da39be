//! Reading and writing at places that a tensor names.

use anyhow::Result;
use warpsmith::{IndexElement, Tensor};

use super::{Inputs, with_variant};
use crate::{AnyTensor, Case, with_tensor};

pub fn run(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    with_variant!(inputs.any("indices")?, [I32 I64], indices => run_with(case, indices, inputs))
}

fn run_with<I: IndexElement>(
    case: &Case,
    indices: &Tensor<I>,
    inputs: &Inputs,
) -> Result<AnyTensor> {
    let (mut x, axis) = (inputs.any("x")?.clone(), case.option("axis")?.unwrap_or(0));
    match case.op() {
        "index_select" => return Ok(with_tensor!(x, x => x.index_select(axis, indices)?.into())),
        "gather" => return Ok(with_tensor!(x, x => x.gather(axis, indices)?.into())),
        "index_copy" => {
            with_tensor!(&mut x, x => x.index_copy(axis, indices, inputs.get("source")?)?)
        }
        _ => {
            with_variant!(&mut x, [F32 F16 BF16 I32 I64 U8], x => x.index_add(axis, indices, inputs.get("source")?)?)
        }
    }
    Ok(x)
}
