//! Random tensors and tokens.

use anyhow::Result;
use warpsmith::{Float, Generator, Sampler};

use super::Inputs;
use crate::{AnyTensor, Case};

/// Every call is the first of its generator.
pub fn run<T: Float>(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let x = inputs.get::<T>("x")?;
    let mut generator = Generator::new(x.device(), case.option("seed")?.unwrap_or(0))?;
    Ok(match case.op() {
        "rand_like" => generator.uniform::<T>(x.shape())?.into(),
        "randn_like" => generator.normal::<T>(x.shape())?.into(),
        _ => Sampler::new(x)
            .temperature(case.number("temperature", 1.0)? as f32)
            .top_k(case.option("top_k")?.unwrap_or(usize::MAX))
            .top_p(case.number("top_p", 1.0)? as f32)
            .run(&mut generator)?
            .into(),
    })
}
