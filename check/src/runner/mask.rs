//! Comparisons, logic, and choices by a mask.

use anyhow::{Result, bail};
use warpsmith::{Bool, Element, Tensor};

use super::{Inputs, element, with_variant};
use crate::{AnyTensor, Case, with_tensor};

pub fn run(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let (first, mask) = (inputs.any(case.input_names()[0])?, |name| inputs.get::<Bool>(name));
    let y = match case.op() {
        "where" => {
            return with_tensor!(first, lhs => Ok(mask("condition")?.where_cond(lhs, inputs.get("rhs")?)?.into()));
        }
        "masked_fill" => {
            let value = case.number("value", 0.0)?;
            return with_tensor!(first, x => Ok(x.masked_fill(mask("mask")?, element(value))?.into()));
        }
        "isnan" => with_variant!(first, [F32 F16 BF16], x => x.isnan()?),
        "logical_not" => (!mask("x")?)?,
        "logical_and" => (mask("lhs")? & mask("rhs")?)?,
        "logical_or" => (mask("lhs")? | mask("rhs")?)?,
        "logical_xor" => (mask("lhs")? ^ mask("rhs")?)?,
        op => with_tensor!(first, lhs => compare(op, lhs, inputs.get("rhs")?)?),
    };
    Ok(y.into())
}

fn compare<T: Element>(op: &str, lhs: &Tensor<T>, rhs: &Tensor<T>) -> Result<Tensor<Bool>> {
    Ok(match op {
        "eq" => lhs.eq(rhs),
        "ne" => lhs.ne(rhs),
        "lt" => lhs.lt(rhs),
        "le" => lhs.le(rhs),
        "gt" => lhs.gt(rhs),
        "ge" => lhs.ge(rhs),
        other => bail!("{other} is not a comparison"),
    }?)
}
