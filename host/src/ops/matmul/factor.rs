//! The right side of a product.

use crate::tensor::Layout;
use crate::{Device, Float, QuantizedTensor, Result, Tensor};

/// What [`Matmul::gated`](crate::Matmul::gated) takes: a [`Tensor`] of `[K, N]`, or a
/// [`QuantizedTensor`] of `[N, K]`.
pub trait Weights<T> {
    #[doc(hidden)]
    fn factor(&self) -> Factor<T>;
}

impl<T: Float> Weights<T> for Tensor<T> {
    fn factor(&self) -> Factor<T> {
        Factor::Dense(self.clone())
    }
}

impl<T: Float> Weights<T> for QuantizedTensor {
    fn factor(&self) -> Factor<T> {
        Factor::Quantized(Box::new(self.clone()))
    }
}

#[derive(Clone)]
#[allow(missing_debug_implementations, reason = "no caller can name it")]
pub enum Factor<T> {
    Dense(Tensor<T>),
    Quantized(Box<QuantizedTensor>),
}

impl<T: Float> Factor<T> {
    pub(super) fn shape(&self) -> &[usize] {
        match self {
            Self::Dense(tensor) => tensor.shape(),
            Self::Quantized(weights) => weights.shape(),
        }
    }

    pub(super) fn device(&self) -> &Device {
        match self {
            Self::Dense(tensor) => tensor.device(),
            Self::Quantized(weights) => weights.device(),
        }
    }

    pub(super) fn quantized(&self) -> Option<&QuantizedTensor> {
        match self {
            Self::Dense(_) => None,
            Self::Quantized(weights) => Some(weights),
        }
    }

    /// The elements by batch, N and K. There is at least one axis.
    pub(super) fn lines(&self) -> Result<Layout> {
        match self {
            Self::Dense(vector) if vector.rank() == 1 => vector.layout().unsqueeze(0),
            Self::Dense(tensor) => tensor.layout().transpose(-2, -1),
            Self::Quantized(weights) => Ok(*weights.layout()),
        }
    }
}
