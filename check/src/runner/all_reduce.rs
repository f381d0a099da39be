//! All-reduce, with each rank on a stream of its own.

use anyhow::{Result, ensure};
use warpsmith::{Float, all_reduce};

use super::Inputs;
use crate::{AnyTensor, Case};

pub fn run<T: Float>(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let mut ranks = Vec::new();
    for name in case.input_names() {
        let rank = inputs.get::<T>(name)?;
        ranks.push(rank.to_device(&rank.device().new_stream()?)?);
    }
    all_reduce(&mut ranks)?;
    let bits = |rank: usize| -> Result<Vec<u32>> {
        Ok(ranks[rank].to_vec()?.into_iter().map(|value| value.to_f32().to_bits()).collect())
    };
    let first = bits(0)?;
    for rank in 1..ranks.len() {
        ensure!(bits(rank)? == first, "rank {rank} does not have the bits of rank 0");
    }
    Ok(ranks.swap_remove(0).into())
}
