//! What the passes of a reduction compute, and what they hand each other.

pub(crate) use warpsmith_kernels::scan::Fold;

use crate::Tensor;

/// What the passes compute.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Goal {
    pub fold: Fold,
    /// Divides each sum, which then cannot overflow on the way.
    pub divisor: Option<f32>,
    /// Whether the position of each result is wanted too.
    pub indexed: bool,
}

/// The input or output of a pass: values, and where in the original line each came from.
pub(crate) struct Partial<T> {
    pub values: Tensor<T>,
    pub indices: Option<Tensor<i64>>,
}
