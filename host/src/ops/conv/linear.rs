//! A 1x1 convolution of channels-last halves is a linear layer. Matmul's kernels start sooner, and
//! can split a long depth.

use crate::problem::conv::{Call, Direction, Problem};
use crate::problem::matmul::MAX_SIZE;
use crate::tensor::Layout;
use crate::{Activation, Float, Matmul, Result, Tensor, TensorMut};

pub(super) struct Linear<T> {
    product: Matmul<T>,
    channel_axis: usize,
}

impl<T: Float> Linear<T> {
    /// The call as a matmul, if it is one whose operands need no copy. `out` is not empty.
    pub fn of(call: &Call<T>, problem: &Problem, out: &TensorMut<'_, T>) -> Option<Self> {
        let filter = &problem.filter;
        let is_pointwise = filter.direction == Direction::Forward
            && filter.groups == 1
            && filter.taps.iter().all(|taps| taps.count == 1 && taps.stride == 1)
            && problem.output == problem.input;
        let has_matmuls_epilogue = call.input_slope.is_none()
            && call.input_snake.is_none()
            && call.snake.is_none()
            && call.residuals.len() < 2
            && call.output_scale == 1.0
            && call.then == Activation::Identity;
        if size_of::<T>() != 2 || !is_pointwise || !has_matmuls_epilogue {
            return None;
        }

        let channel_axis = out.layout().rank() - filter.axes - 1;
        let matrix = |tensor: &Tensor<T>, axis: usize| {
            Some(tensor.with_layout(rows(tensor.layout(), tensor.address(), axis)?))
        };
        rows(out.layout(), out.address(), channel_axis)?;
        let weight = matrix(call.weight.downcast::<T>()?, 1)?.t().ok()?;
        let product = Matmul::new(&matrix(&call.x, channel_axis)?, &weight);
        let product = call.bias.iter().fold(product.activation(call.activation), Matmul::bias);
        let product = call.residuals.iter().try_fold(product, |product, residual| {
            Some(product.residual(&matrix(residual, channel_axis)?))
        })?;
        Some(Self { product, channel_axis })
    }

    pub fn run_into(&self, out: &mut TensorMut<'_, T>) -> Result<()> {
        let (layout, axis) = (out.layout(), self.channel_axis);
        let (order, columns) = (ending_in(axis, layout.rank()), layout.shape()[axis]);
        let shape = [layout.len() / columns, columns];
        self.product.run_into(&mut out.reborrow().permute(order)?.reshape(shape)?)
    }
}

/// The layout of halves as a matrix with a column for each index of `axis`, if its rows are aligned
/// vectors.
fn rows(layout: &Layout, address: u64, axis: usize) -> Option<Layout> {
    let columns = layout.shape()[axis];
    let whole = Layout::contiguous("conv", &[layout.len().checked_div(columns)?, columns]).ok()?;
    let matrix = layout.permute(&ending_in(axis, layout.rank())).ok()?.reshape(&whole)?;
    let is_aligned = matrix.strides()[1] == 1
        && (matrix.strides()[0] | columns | (address as usize / 2)).is_multiple_of(8);
    (is_aligned && matrix.shape().iter().all(|&size| size <= MAX_SIZE)).then_some(matrix)
}

/// The order of the axes that moves one to the end.
fn ending_in(axis: usize, rank: usize) -> Vec<isize> {
    (0..rank).filter(|&other| other != axis).chain([axis]).map(|axis| axis as isize).collect()
}
