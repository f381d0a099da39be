//! Matmul.

use anyhow::Result;
use warpsmith::{DType, Float, Matmul};

use super::{Inputs, epilogue};
use crate::{AnyTensor, Case, with_float};

pub fn run(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    with_float!(case.dtype()?, T => typed::<T>(case, inputs))
}

fn typed<T: Float>(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let mut matmul = Matmul::new(inputs.get::<T>("lhs")?, inputs.get::<T>("rhs")?)
        .scale(case.number("scale", 1.0)? as f32)
        .precision(epilogue::precision(case)?);
    if let Some(bias) = inputs.optional::<T>("bias")? {
        matmul = matmul.bias(bias);
    }
    if let Some(activation) = epilogue::activation(case)? {
        matmul = matmul.activation(activation);
    }
    if let Some(residual) = inputs.optional::<T>("residual")? {
        matmul = matmul.residual(residual);
    }
    Ok(if case.output_dtype()? == DType::F32 {
        matmul.output::<f32>().run()?.into()
    } else {
        matmul.run()?.into()
    })
}
