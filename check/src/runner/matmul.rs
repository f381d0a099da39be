//! Matmul.

use anyhow::{Result, ensure};
use warpsmith::{DType, Float, Matmul, Norm, Tensor, Weights};

use super::{Inputs, Planned, epilogue};
use crate::{Case, CaseTensor, with_float};

pub(super) fn builder(case: &Case, inputs: &Inputs) -> Result<Box<dyn Planned>> {
    let (dtype, weights) = (case.dtype()?, inputs.any("rhs")?.dtype());
    if dtype == DType::F32 && weights != dtype && weights.float_type().is_some() {
        return with_float!(weights, W => {
            let rhs = inputs.get::<W>("rhs")?;
            with_weights(Matmul::mixed(inputs.get("lhs")?, rhs), rhs, case, inputs)
        });
    }
    with_float!(dtype, T => {
        let rhs = inputs.get::<T>("rhs")?;
        with_weights(Matmul::new(inputs.get("lhs")?, rhs), rhs, case, inputs)
    })
}

/// Adds those of any norm, and any second weights, which have the type of the first.
fn with_weights<T: Float, W: Float>(
    mut product: Matmul<T>,
    first: &Tensor<W>,
    case: &Case,
    inputs: &Inputs,
) -> Result<Box<dyn Planned>>
where
    Tensor<W>: Weights<T>,
{
    match inputs.optional("norm_weight")? {
        Some(weight) => {
            let norm = Norm::rms(inputs.get("lhs")?).weight(weight);
            product = Matmul::normed(&norm.eps(case.number("eps", 1e-5)? as f32), first);
        }
        None => ensure!(case.option::<f64>("eps")?.is_none(), "`eps` needs a `norm_weight`"),
    }
    with_options(inputs.optional::<W>("up")?.into_iter().fold(product, Matmul::gated), case, inputs)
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
