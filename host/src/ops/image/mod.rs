//! What image models need beside convolutions. Each result keeps a channels-last input's layout.

mod group_norm;
mod pool;
mod resize;

pub use group_norm::GroupNorm;
pub use pool::Pool2d;
pub use resize::Interpolation;
use warpsmith_kernels::index::{Strided, WideDivisor};
use warpsmith_kernels::resample::{Axis, Method, Resampling};

use crate::backend::{cpu, gpu};
use crate::problem::conv::OPTION_LIMIT;
use crate::tensor::{Dims, Layout};
use crate::{Float, Result, Tensor};

/// The order in memory of a result's axes.
struct Order(Vec<isize>);

impl Order {
    /// With the channels last if they are the closest together in `x`.
    fn following(x: &Layout, channel_axis: usize) -> Self {
        let (mut order, mut axes) =
            (Vec::from_iter(0..x.rank() as isize), x.axes().skip(channel_axis));
        let channels = axes.next().filter(|&(size, stride)| size > 1 && stride > 0);
        if channels.is_some_and(|(_, step)| axes.all(|(size, stride)| size == 1 || stride > step)) {
            order[channel_axis..].rotate_left(1);
        }
        Self(order)
    }

    /// A number for each axis, in this order.
    fn arrange(&self, numbers: &[usize]) -> Dims {
        let mut arranged = Dims::from_slice(numbers);
        arranged.iter_mut().zip(&self.0).for_each(|(to, &axis)| *to = numbers[axis as usize]);
        arranged
    }

    /// The order that undoes this one.
    fn inverse(&self) -> Vec<isize> {
        let mut inverse = Vec::from_iter(0..self.0.len() as isize);
        inverse.sort_by_key(|&place| self.0[place as usize]);
        inverse
    }
}

/// How one axis of a plane is resampled: as [`Axis`] says, with the length of the result.
#[derive(Clone, Copy)]
struct Rule {
    outputs: usize,
    step: usize,
    lead: i64,
    divisor: usize,
    reach: usize,
    dilation: usize,
}

/// The height and the width of `[N, C, H, W]` or `[C, H, W]`; the error is the cause alone.
fn plane(shape: &[usize]) -> Result<[usize; 2], String> {
    let (&[_, _, height, width] | &[_, height, width]) = shape else {
        return Err("the input must have rank 4, or 3 unbatched".into());
    };
    ensure_sizes("the height and the width", [height, width])
}

fn ensure_sizes(name: &str, sizes: [usize; 2]) -> Result<[usize; 2], String> {
    match sizes.iter().all(|size| (1..OPTION_LIMIT).contains(size)) {
        true => Ok(sizes),
        false => Err(format!("{name} must be at least 1 and below 2^31")),
    }
}

/// `x` has a [`plane`], which `rules` are for.
fn resample<T: Float>(x: &Tensor<T>, method: Method, rules: [Rule; 2]) -> Result<Tensor<T>> {
    let (shape, how, order) = resampling(x.layout(), method, rules);
    // SAFETY: either backend writes every element, or fails.
    let stored = unsafe {
        Tensor::written(x.device(), shape, |mut y| {
            if x.device().gpu().is_some() {
                return gpu::resample::run(&x.reading(), how, &y);
            }
            cpu::resample::run::<T>(&x.reading(), how, &mut y);
            Ok(())
        })
    };
    stored?.permute(order.inverse())
}

/// The shape of the result as it is stored, how to compute that, and the order of its axes.
fn resampling(x: &Layout, method: Method, rules: [Rule; 2]) -> (Dims, Resampling, Order) {
    let (outer, order) = (x.rank() - 2, Order::following(x, x.rank() - 3));
    let with_plane =
        |before: &[usize], plane: [usize; 2]| order.arrange(&[&before[..outer], &plane].concat());
    let shape = with_plane(x.shape(), rules.map(|rule| rule.outputs));
    let strides =
        [with_plane(x.strides(), [0, 0]), with_plane(&[0; 2], [1, 0]), with_plane(&[0; 2], [0, 1])];
    let axes = [0, 1].map(|axis| Axis {
        len: x.shape()[outer + axis] as i64,
        stride: x.strides()[outer + axis] as i64,
        step: rules[axis].step as i64,
        lead: rules[axis].lead,
        divisor: WideDivisor::new(rules[axis].divisor as u64),
        reach: rules[axis].reach as i64,
        dilation: WideDivisor::new(rules[axis].dilation as u64),
    });
    let outputs = Strided::new(&shape, strides.each_ref().map(|strides| &strides[..]));
    (shape, Resampling { outputs, axes, method }, order)
}
