//! A layer's weights, as floats or in blocks.

use warpsmith::{Checkpoint, Float, Matmul, Norm, QuantType, QuantizedTensor, Result, Tensor};

/// A matrix of `[outputs, inputs]`.
#[derive(Clone)]
pub enum Linear<T> {
    Dense(Tensor<T>),
    Quantized(Box<QuantizedTensor>),
}

/// Gives the matrix of a part of the model.
pub type LoadMatrix<T> = fn(&Checkpoint, [usize; 2]) -> Result<Linear<T>>;

impl<T: Float> Linear<T> {
    pub fn load(part: &Checkpoint, shape: [usize; 2]) -> Result<Self> {
        Ok(match part.quantized("weight", shape)? {
            Some(blocks) => Self::Quantized(Box::new(blocks)),
            None => Self::Dense(part.tensor("weight", shape)?),
        })
    }

    /// Joins the neighbours that are of one kind, so that one product serves them.
    pub fn joined(parts: &[Self]) -> Result<Vec<Self>> {
        let join = |run: &[Self]| {
            let (mut dense, mut blocks) = (Vec::new(), Vec::new());
            for part in run {
                match part {
                    Self::Dense(weight) => dense.push(weight),
                    Self::Quantized(weight) => blocks.push(&**weight),
                }
            }
            Ok(match run {
                [only] => only.clone(),
                [Self::Dense(_), ..] => Self::Dense(Tensor::cat(&dense, 0)?),
                _ => Self::Quantized(Box::new(QuantizedTensor::cat(&blocks)?)),
            })
        };
        parts.chunk_by(|a, b| a.format() == b.format()).map(join).collect()
    }

    fn format(&self) -> Option<QuantType> {
        match self {
            Self::Dense(_) => None,
            Self::Quantized(blocks) => Some(blocks.format()),
        }
    }

    pub fn times(&self, x: &Tensor<T>) -> Result<Matmul<T>> {
        Ok(match self {
            Self::Dense(weight) => Matmul::new(x, &weight.t()?),
            Self::Quantized(blocks) => Matmul::quantized(x, blocks),
        })
    }

    pub fn times_norm(&self, x: &Norm<T>) -> Result<Matmul<T>> {
        Ok(match self {
            Self::Dense(weight) => Matmul::normed(x, &weight.t()?),
            Self::Quantized(blocks) => Matmul::normed(x, &**blocks),
        })
    }

    pub fn gating(&self, product: Matmul<T>) -> Result<Matmul<T>> {
        Ok(match self {
            Self::Dense(weight) => product.gated(&weight.t()?),
            Self::Quantized(blocks) => product.gated(&**blocks),
        })
    }

    pub fn rows(&self, tokens: &Tensor<i64>) -> Result<Tensor<T>> {
        match self {
            Self::Dense(weight) => weight.index_select(0, tokens),
            Self::Quantized(blocks) => blocks.dequantize_rows(tokens),
        }
    }
}
