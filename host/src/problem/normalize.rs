//! Softmax and the norms.

use warpsmith_kernels::normalize::Options;

use crate::Tensor;

/// What is done to each line.
pub(crate) struct Normalization<T> {
    /// None for softmax.
    pub norm: Option<Options>,
    /// Contiguous, as is the bias.
    pub weight: Option<Tensor<T>>,
    pub bias: Option<Tensor<T>>,
}
