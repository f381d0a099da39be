//! The tensors of an elementwise operation, as both backends take them.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::{Access, Operand};
use crate::tensor::{Layout, MAX_RANK};
use crate::{DType, Element, Result, Tensor, TensorMut};

/// A tensor of any type, so that the backends are compiled once and not for each caller.
#[derive(Clone)]
pub(crate) struct View {
    pub dtype: DType,
    pub layout: Layout,
    /// From the first element to the last.
    pub memory: Operand,
}

impl View {
    pub fn to_read<T: Element>(tensor: &Tensor<T>) -> Self {
        Self { dtype: T::DTYPE, layout: *tensor.layout(), memory: tensor.operand(Access::Read) }
    }

    pub fn to_write<T: Element>(mut tensor: TensorMut<T>) -> Self {
        Self { dtype: T::DTYPE, layout: *tensor.layout(), memory: tensor.operand() }
    }
}

/// Permutes the axes of all the views so that row-major order walks the output, which is the first,
/// through ascending addresses.
pub(crate) fn follow_output(views: &mut [View]) -> Result<()> {
    let output = views[0].layout;
    if output.is_contiguous() {
        return Ok(());
    }
    let mut order: SmallVec<[isize; MAX_RANK]> = (0..output.rank() as isize).collect();
    order.sort_by_key(|&axis| Reverse(output.strides()[axis as usize]));
    for view in views {
        view.layout = view.layout.permute(&order)?;
    }
    Ok(())
}
