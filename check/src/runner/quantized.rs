//! Quantised weights.

use anyhow::{Context, Result, ensure};
use warpsmith::{Float, Matmul, QuantType, QuantizedTensor};

use super::{Inputs, matmul, with_variant};
use crate::{AnyTensor, Case, with_float};

pub(super) fn run(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let (weights, up) = inputs.prepared(|| {
        let up = inputs.any("up").is_ok().then(|| load(case, inputs, "up"));
        Ok((load(case, inputs, "blocks")?, up.transpose()?))
    })?;
    match case.op() {
        "dequantize" => with_float!(case.output_dtype()?, T => dequantize::<T>(weights, inputs)),
        _ => with_float!(case.dtype()?, T => {
            let product = Matmul::quantized(inputs.get::<T>("x")?, weights);
            matmul::with_options(up.iter().fold(product, Matmul::gated), case, inputs)?.run()
        }),
    }
}

fn dequantize<T: Float>(weights: &QuantizedTensor, inputs: &Inputs) -> Result<AnyTensor> {
    let floats = match inputs.any("indices") {
        Ok(indices) => {
            with_variant!(indices, [I32 I64], indices => weights.dequantize_rows(indices))
        }
        Err(_) => weights.dequantize::<T>(),
    };
    Ok(floats?.into())
}

/// The input `name`, whose last axis counts bytes.
fn load(case: &Case, inputs: &Inputs, name: &str) -> Result<QuantizedTensor> {
    let (bytes, name) = (inputs.get::<u8>(name)?, case.block_format()?.name);
    let format =
        *QuantType::ALL.iter().find(|format| format.name() == name).context("no such type")?;
    let (&row, outer) = bytes.shape().split_last().context("a scalar is not a row of blocks")?;
    ensure!(row.is_multiple_of(format.block_bytes()), "{row} bytes are not whole {name} blocks");
    let shape = [outer, &[row / format.block_bytes() * format.block_len()]].concat();
    Ok(QuantizedTensor::from_blocks(bytes.device(), format, &bytes.to_vec()?, shape)?)
}
