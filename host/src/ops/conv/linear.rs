//! A 1x1 convolution of halves is a linear layer. Matmul's kernels start sooner, can split a long
//! depth, and have the copy engine bring the residual.

use crate::limits::GpuLimits;
use crate::problem::conv::{Call, Direction, Problem};
use crate::problem::matmul::MAX_SIZE;
use crate::tensor::Layout;
use crate::{Activation, Arch, Float, Matmul, Result, Tensor, TensorMut};

/// The results of the smallest tile of `wgmma_fused`, the one kernel with a ReLU after the residual, and
/// with a quick way to add a bias to each row.
const FUSED_TILE: usize = 128 * 96;
/// With fewer channels out, or pixels in a plane, too much of such tiles would be empty.
const FEWEST_IN_PLANES: [usize; 2] = [64, 512];

pub(super) struct Linear<T> {
    product: Matmul<T>,
    matrices: Matrices,
    rectifies: bool,
}

/// How the images are matrices.
#[derive(Clone, Copy)]
enum Matrices {
    /// One has a row for each pixel, and a column for each index of this axis.
    Pixels(usize),
    /// Each image has a row for each index of this axis.
    Planes(usize),
}

impl<T: Float> Linear<T> {
    /// The call as a matmul, if it is one whose operands need no copy. `out` is not empty.
    pub fn of(
        call: &Call<T>,
        problem: &Problem,
        gpu: &GpuLimits,
        out: &TensorMut<'_, T>,
    ) -> Option<Self> {
        let filter = &problem.filter;
        let is_pointwise = filter.direction == Direction::Forward
            && filter.groups == 1
            && filter.taps.iter().all(|taps| taps.count == 1 && taps.stride == 1)
            && problem.output == problem.input;
        let fills_hopper = gpu.arch == Arch::Sm90a
            && out.layout().len() >= gpu.multiprocessors as usize * FUSED_TILE;
        let rectifies = call.then == Activation::Relu && fills_hopper;
        let has_matmuls_epilogue = call.input_slope.is_none()
            && call.input_snake.is_none()
            && call.snake.is_none()
            && call.residuals.len() < 2
            && call.output_scale == 1.0
            && (call.then == Activation::Identity || rectifies);
        if size_of::<T>() != 2 || !is_pointwise || !has_matmuls_epilogue {
            return None;
        }

        let channel_axis = out.layout().rank() - filter.axes - 1;
        let has_large_planes = fills_hopper
            && filter.outputs >= FEWEST_IN_PLANES[0]
            && filter.outputs.is_multiple_of(8)
            && problem.output[0] * problem.output[1] >= FEWEST_IN_PLANES[1];
        let matrices = [Matrices::Pixels(channel_axis)]
            .into_iter()
            .chain(has_large_planes.then_some(Matrices::Planes(channel_axis)))
            .find(|matrices| matrices.of(out.layout(), out.address()).is_some())?;
        let (x, weight) =
            (matrices.view(&call.x)?, Matrices::Pixels(1).view(call.weight.downcast::<T>()?)?);
        let (product, bias) = match matrices {
            Matrices::Pixels(_) => (Matmul::new(&x, &weight.t().ok()?), call.bias.clone()),
            Matrices::Planes(_) => (
                Matmul::new(&weight, &x),
                call.bias.as_ref().map(|bias| bias.unsqueeze(1)).transpose().ok()?,
            ),
        };
        let product = bias.iter().fold(product.activation(call.activation), Matmul::bias);
        let product = call.residuals.iter().try_fold(product, |product, residual| {
            Some(product.residual(&matrices.view(residual)?))
        })?;
        Some(Self { product, matrices, rectifies })
    }

    /// Returns whether a kernel took it.
    pub fn try_run(&self, gpu: &GpuLimits, out: &mut TensorMut<'_, T>) -> Result<bool> {
        let (order, shape) = self.matrices.arrangement(out.layout().shape());
        let mut out = out.reborrow().permute(order)?.reshape(shape)?;
        match self.rectifies {
            true => self.product.try_rectified(gpu, out),
            false => self.product.run_into(&mut out).map(|()| true),
        }
    }
}

impl Matrices {
    /// The order in which to take the axes of `shape`, and the shape to give them.
    fn arrangement(self, shape: &[usize]) -> (Vec<isize>, Vec<usize>) {
        let (Self::Pixels(axis) | Self::Planes(axis)) = self;
        let [images, pixels] =
            [&shape[..axis], &shape[axis + 1..]].map(|sizes| sizes.iter().product::<usize>());
        let mut order = Vec::from_iter(0..shape.len() as isize);
        match self {
            Self::Pixels(_) => {
                order[axis..].rotate_left(1);
                (order, vec![images * pixels, shape[axis]])
            }
            Self::Planes(_) => (order, vec![images, shape[axis], pixels]),
        }
    }

    /// The layout of halves as these matrices, if their rows are aligned vectors.
    fn of(self, layout: &Layout, address: u64) -> Option<Layout> {
        let (order, shape) = self.arrangement(layout.shape());
        let matrices =
            layout.permute(&order).ok()?.reshape(&Layout::contiguous("conv", &shape).ok()?)?;
        let (&step, pitches) = matrices.strides().split_last()?;
        let starts = pitches
            .iter()
            .fold(shape.last()? | (address as usize / 2), |starts, pitch| starts | pitch);
        let fits = shape.iter().all(|size| (1..=MAX_SIZE).contains(size));
        (step == 1 && starts.is_multiple_of(8) && fits).then_some(matrices)
    }

    fn view<T: Float>(self, tensor: &Tensor<T>) -> Option<Tensor<T>> {
        Some(tensor.with_layout(self.of(tensor.layout(), tensor.address())?))
    }
}
