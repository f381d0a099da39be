//! Matmul.

use anyhow::Result;
use warpsmith::{DType, Float, Matmul};

use super::{Inputs, Planned, epilogue};
use crate::{Case, CaseTensor, with_float};

pub(super) fn builder(case: &Case, inputs: &Inputs) -> Result<Box<dyn Planned>> {
    with_float!(case.dtype()?, T => typed::<T>(case, inputs))
}

fn typed<T: Float>(case: &Case, inputs: &Inputs) -> Result<Box<dyn Planned>> {
    let product = Matmul::new(inputs.get::<T>("lhs")?, inputs.get::<T>("rhs")?);
    with_options(inputs.optional::<T>("up")?.into_iter().fold(product, Matmul::gated), case, inputs)
}

pub(super) fn with_options<T: Float>(
    product: Matmul<T>,
    case: &Case,
    inputs: &Inputs,
) -> Result<Box<dyn Planned>> {
    let mut matmul =
        product.scale(case.number("scale", 1.0)? as f32).precision(epilogue::precision(case)?);
    if let Ok(bias) = inputs.any("bias") {
        matmul = with_float!(bias.dtype(), B => matmul.bias(bias.typed::<B>()?));
    }
    if let Some(activation) = epilogue::activation(case)? {
        matmul = matmul.activation(activation);
    }
    if let Ok(residual) = inputs.any("residual") {
        matmul = with_float!(residual.dtype(), R => matmul.residual(residual.typed::<R>()?));
    }
    Ok(if case.output_dtype()? == DType::F32 {
        Box::new(matmul.output::<f32>())
    } else {
        Box::new(matmul)
    })
}
