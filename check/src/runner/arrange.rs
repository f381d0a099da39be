//! Operations that move elements without changing them.

use anyhow::{Result, ensure};
use warpsmith::{Element, Tensor};

use super::{Inputs, element};
use crate::{AnyTensor, Case};

/// `x` is the first input.
pub fn run<T: Element>(case: &Case, x: &Tensor<T>, inputs: &Inputs) -> Result<AnyTensor> {
    let parts = || {
        case.input_names().into_iter().map(|name| inputs.get::<T>(name)).collect::<Result<Vec<_>>>()
    };
    let number = |name| case.option(name).map(|number| number.unwrap_or(0));
    let y = match case.op() {
        "cat" => Tensor::cat(&parts()?, number("axis")?),
        "stack" => Tensor::stack(&parts()?, number("axis")?),
        "flip" => x.flip(case.list::<isize>("axes")?),
        "repeat" => x.repeat(case.list::<usize>("counts")?),
        "tril" => x.tril(number("diagonal")?),
        "triu" => x.triu(number("diagonal")?),
        _ => match case.mode()? {
            "reflect" => x.pad_reflect(&widths(case)?),
            "replicate" => x.pad_replicate(&widths(case)?),
            _ => x.pad(&widths(case)?, element(case.number("value", 0.0)?)),
        },
    };
    Ok(y?.into())
}

fn widths(case: &Case) -> Result<Vec<[usize; 2]>> {
    let amounts = case.list::<usize>("pad")?;
    let (pairs, odd) = amounts.as_chunks::<2>();
    ensure!(odd.is_empty(), "`pad` needs two numbers per padded axis");
    Ok(pairs.iter().rev().copied().collect())
}
