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

/// A group norm of a tensor that is not empty, and is contiguous with its channels first or last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Groups {
    pub images: usize,
    pub channels: usize,
    /// The elements of one channel of an image.
    pub positions: usize,
    /// The channels of a group.
    pub size: usize,
    pub channels_last: bool,
    pub eps: f32,
    pub activation: crate::Activation,
}
