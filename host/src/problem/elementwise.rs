//! Operations in which each output depends on one element of each input.

use smallvec::SmallVec;
use warpsmith_kernels::elementwise::{Binary, Program, Unary};

/// What to compute from each position's inputs.
#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    /// No inputs: these bits, from the lowest.
    Fill(u64),
    /// The bits of an input of the output's type.
    Copy,
    /// Between equal types, the same as a copy.
    Cast,
    Unary(Unary),
    Binary(Binary),
    /// Of `x`, `alpha` and `inv_beta`, in any float types.
    Snake,
    Fused(&'a Program),
}

/// The output first, then the inputs.
pub(crate) type PerTensor<T> = SmallVec<[T; 4]>;
