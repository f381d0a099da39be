//! Matrix products.

use super::Precision;
use crate::tensor::{Layout, Reading};
use crate::{Activation, AnyTensor};

pub(crate) const OP: &str = "matmul";

/// The largest M, N or K: tile coordinates are 32-bit and signed, and reach a little past the end.
pub(crate) const MAX_SIZE: usize = (1 << 31) - 1024;

/// A checked call, with everything broadcast to the batch axes of the output.
pub(crate) struct Call<'a> {
    /// The lhs and the rhs, as the caller gave them. The rhs of an f32 lhs may be halves.
    pub operands: [Reading<'a>; 2],
    /// Their elements, by batch, M and K, and by batch, N and K.
    pub layouts: [Layout; 2],
    /// Second weights, whose product multiplies the activated one. They have the type and the strides
    /// of the rhs, and both start on 16 bytes.
    pub up: Option<Reading<'a>>,
    pub epilogue: &'a Epilogue,
    /// Whether a ReLU follows the residual.
    pub rectifies: bool,
    pub precision: Precision,
}

/// An RMS norm of the rows of the lhs.
pub(crate) struct RowNorm<'a> {
    /// Contiguous and of the type of the lhs, and it starts on 16 bytes.
    pub weight: Reading<'a>,
    pub eps: f32,
}

/// What becomes of the sums.
pub(crate) struct Epilogue {
    pub scale: f32,
    /// The batch, M and N, as is the residual.
    pub bias: Option<AnyTensor>,
    pub activation: Activation,
    pub residual: Option<AnyTensor>,
}

/// The batch axes and the last two of a layout of at least two axes.
pub(crate) fn split_matrix(layout: &Layout) -> (&[usize], [usize; 2]) {
    let (batch, matrix) = layout.shape().split_at(layout.rank() - 2);
    (batch, [matrix[0], matrix[1]])
}
