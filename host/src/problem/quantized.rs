//! Work on quantised weights.

use warpsmith_kernels::quantized::MOST_ROWS;

use super::matmul::Epilogue;
use crate::tensor::Reading;
use crate::{DType, QuantizedTensor};

/// The most rows of a type that multiply the weights as they are decoded. For more, the weights are first
/// converted to that type, which rounds them unless it is f32.
pub(crate) fn most_thin_rows(dtype: DType) -> usize {
    if dtype == DType::F32 { 8 } else { MOST_ROWS }
}

/// Rows of blocks that become floats, of which there is at least one.
pub(crate) struct Conversion<'a> {
    pub weights: &'a QuantizedTensor,
    /// The rows of a matrix to take, in place of all in their order. They are contiguous.
    pub indices: Option<Reading<'a>>,
}

/// A few rows times a matrix of N rows of blocks. No size is 0.
pub(crate) struct ThinProduct<'a> {
    /// Contiguous and aligned.
    pub x: Reading<'a>,
    pub weights: &'a QuantizedTensor,
    /// Weights of the same format and shape, whose product multiplies the activated one.
    pub up: Option<&'a QuantizedTensor>,
    pub epilogue: &'a Epilogue,
}
