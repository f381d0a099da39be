//! A 1x1 convolution of halves is a linear layer. Matmul's kernels start sooner, can split a long
//! depth, and have the copy engine bring the residual. So is any layer of its input's [patches](plan::conv::patches).

use crate::backend::gpu;
use crate::limits::GpuLimits;
use crate::plan;
use crate::problem::conv::{Call, Direction, Problem};
use crate::problem::matmul::MAX_SIZE;
use crate::tensor::Layout;
use crate::{Activation, Arch, Float, Matmul, Result, Tensor, TensorMut};

/// The results of the smallest tile of `wgmma_fused`, the one kernel with a quick way to add a bias to each row.
const FUSED_TILE: usize = 128 * 96;
/// With fewer channels out, or pixels in a plane, too much of such tiles would be empty.
const FEWEST_IN_PLANES: [usize; 2] = [64, 512];

pub(super) struct Linear<'a, T> {
    call: &'a Call<T>,
    problem: &'a Problem,
    x: Input<T>,
    weight: Tensor<T>,
    residual: Option<Tensor<T>>,
    matrices: Matrices,
    rectifies: bool,
}

enum Input<T> {
    Matrices(Tensor<T>),
    /// A copy of this shape, which is yet to be made.
    Patches([usize; 2]),
}

/// How the images are matrices.
#[derive(Clone, Copy)]
enum Matrices {
    /// One has a row for each pixel, and a column for each index of this axis.
    Pixels(usize),
    /// Each image has a row for each index of this axis.
    Planes(usize),
}

impl<'a, T: Float> Linear<'a, T> {
    /// The call as a matmul, if it is one whose operands need no copy, or one of patches that pay. `out` is not empty.
    pub fn of(
        call: &'a Call<T>,
        problem: &'a Problem,
        gpu: &GpuLimits,
        out: &TensorMut<'_, T>,
    ) -> Option<Self> {
        let filter = &problem.filter;
        let is_pointwise = filter.direction == Direction::Forward
            && filter.groups == 1
            && filter.taps.iter().all(|taps| taps.count == 1 && taps.stride == 1)
            && problem.output == problem.input;
        let patches = plan::conv::patches(problem, gpu).filter(|_| !is_pointwise);
        let fills_hopper = gpu.arch == Arch::Sm90a
            && out.layout().len() >= gpu.multiprocessors as usize * FUSED_TILE;
        let rectifies = call.then == Activation::Relu && gpu.arch == Arch::Sm90a;
        let has_matmuls_epilogue = call.input_slope.is_none()
            && call.input_snake.is_none()
            && call.snake.is_none()
            && call.residuals.len() < 2
            && call.output_scale == 1.0
            && (call.then == Activation::Identity || rectifies);
        if size_of::<T>() != 2 || !(is_pointwise || patches.is_some()) || !has_matmuls_epilogue {
            return None;
        }

        let channel_axis = out.layout().rank() - filter.axes - 1;
        let has_large_planes = fills_hopper
            && is_pointwise
            && filter.outputs >= FEWEST_IN_PLANES[0]
            && filter.outputs.is_multiple_of(8)
            && problem.output[0] * problem.output[1] >= FEWEST_IN_PLANES[1];
        let matrices = [Matrices::Pixels(channel_axis)]
            .into_iter()
            .chain(has_large_planes.then_some(Matrices::Planes(channel_axis)))
            .find(|matrices| matrices.of(out.layout(), out.address()).is_some())?;
        let weight = call.weight.downcast::<T>()?;
        let (x, weight) = match patches {
            Some(shape) => {
                (Input::Patches(shape), Matrices::Planes(0).view(weight)?.squeeze(0).ok()?)
            }
            None => (Input::Matrices(matrices.view(&call.x)?), Matrices::Pixels(1).view(weight)?),
        };
        let residual = match call.residuals.first() {
            Some(residual) => Some(matrices.view(residual)?),
            None => None,
        };
        Some(Self { call, problem, x, weight, residual, matrices, rectifies })
    }

    /// Returns whether a kernel took it.
    pub fn try_run(&self, gpu: &GpuLimits, out: &mut TensorMut<'_, T>) -> Result<bool> {
        let Self { call, problem, weight, .. } = self;
        let x = match &self.x {
            Input::Matrices(x) => x.clone(),
            // SAFETY: the kernel writes every element.
            Input::Patches(shape) => unsafe {
                Tensor::written(call.x.device(), shape, |to| {
                    gpu::conv::copy_patches(&call.x.reading(), problem, &to)
                })
            }?,
        };
        let (product, bias) = match self.matrices {
            Matrices::Pixels(_) => (Matmul::new(&x, &weight.t()?), call.bias.clone()),
            Matrices::Planes(_) => (
                Matmul::new(weight, &x),
                call.bias.as_ref().map(|bias| bias.unsqueeze(1)).transpose()?,
            ),
        };
        let product = bias.iter().fold(product.activation(call.activation), Matmul::bias);
        let product = self.residual.iter().fold(product, Matmul::residual);

        let (order, shape) = self.matrices.arrangement(out.layout().shape());
        let mut out = out.reborrow().permute(order)?.reshape(shape)?;
        match self.rectifies {
            true => product.try_rectified(gpu, out),
            false => product.run_into(&mut out).map(|()| true),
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
