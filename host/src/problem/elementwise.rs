//! Operations in which each output depends on one element of each input.

use smallvec::SmallVec;
use warpsmith_kernels::elementwise::{Binary, Constant, Integral, Program, Step, Unary};

use crate::DType;

/// What to compute from each position's inputs.
#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    /// No inputs: these bits, from the lowest.
    Fill(u64),
    /// The bits of an input of the output's type.
    Copy,
    /// From a float. Between equal types, the same as a copy.
    Cast,
    Unary(Unary),
    Binary(Binary),
    /// Of `x`, `alpha` and `inv_beta`, in any float types.
    Snake,
    Fused(&'a Program),
    /// Of one or two integers or masks.
    Integral(Integral),
    /// Of a tensor, a mask, and what replaces the tensor where that is true.
    Choose(Constant),
}

impl Operation<'_> {
    /// The cast between two types.
    pub fn cast(from: DType, to: DType) -> Self {
        static IDENTITY: Program = Program::of([Step::FIRST]);
        match from.float_type() {
            _ if from == to => Self::Copy,
            None => Self::Integral(Integral::IDENTITY),
            Some(_) if to.size() == 1 => Self::Fused(&IDENTITY),
            Some(_) => Self::Cast,
        }
    }
}

/// The output first, then the inputs.
pub(crate) type PerTensor<T> = SmallVec<[T; 4]>;
