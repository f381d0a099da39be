//! Work on quantised weights.

use super::matmul::Epilogue;
use crate::QuantizedTensor;
use crate::tensor::Reading;

/// With more rows than this, a product rounds the weights to the type of its other factor.
pub(crate) const MOST_EXACT_ROWS: usize = 8;

/// Rows of blocks that become floats, of which there is at least one.
pub(crate) struct Conversion<'a> {
    pub weights: &'a QuantizedTensor,
    /// The rows of a matrix to take, in place of all in their order.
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
