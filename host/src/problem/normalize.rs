//! Softmax and the norms.

use warpsmith_kernels::normalize::Options;

use crate::Tensor;

/// What is done to each line.
pub(crate) struct Normalization<T> {
    pub is_softmax: bool,
    pub options: Options,
    /// Contiguous, as is the bias.
    pub weight: Option<Tensor<T>>,
    pub bias: Option<Tensor<T>>,
}
