//! References to tensors whose types may differ.

use std::fmt;

use warpsmith_device::FloatOrBool;

use crate::Tensor;
use crate::ops::elementwise::Input;

/// A borrowed tensor of any float type, or a mask, as an input of a [`Fused`](crate::Fused) expression.
#[derive(Clone, Copy)]
pub struct FusedInput<'a>(pub(super) &'a dyn Input);

impl<T: FloatOrBool> Tensor<T> {
    /// This tensor as one of a [`Fused`](crate::Fused) expression's inputs of mixed types.
    pub fn as_input(&self) -> FusedInput<'_> {
        FusedInput(self)
    }
}

impl<'a, T: FloatOrBool> From<&'a Tensor<T>> for FusedInput<'a> {
    fn from(tensor: &'a Tensor<T>) -> Self {
        tensor.as_input()
    }
}

impl fmt::Debug for FusedInput<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FusedInput<{}>({:?})", self.0.view().dtype, self.0.layout())
    }
}
