//! What image models need beside convolutions. Each result keeps a channels-last input's layout.

mod group_norm;
mod pool;
mod resize;

pub use group_norm::GroupNorm;
pub use pool::Pool2d;
pub use resize::Interpolation;
use warpsmith_kernels::index::WideDivisor;
use warpsmith_kernels::resample::{Axis, Method};

use crate::backend::{cpu, gpu};
use crate::problem::conv::OPTION_LIMIT;
use crate::problem::resample::Planes;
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

    fn has_channels_last(&self) -> bool {
        !self.0.is_sorted()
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
    let (outer, order) = (x.rank() - 2, Order::following(x.layout(), x.rank() - 3));
    let planes = planes(x.layout(), &order, method, rules);
    // SAFETY: either backend writes every element, or fails.
    let stored = unsafe {
        Tensor::written(x.device(), order.arrange(&planes.shape[2 - outer..]), |mut y| {
            if let Some(gpu) = x.device().gpu() {
                return gpu::resample::run(&x.reading(), &planes, gpu, &y);
            }
            cpu::resample::run::<T>(&x.reading(), planes.resampling(), &mut y);
            Ok(())
        })
    };
    stored?.permute(order.inverse())
}

fn planes(x: &Layout, order: &Order, method: Method, rules: [Rule; 2]) -> Planes {
    // An axis that is missing has one element, and one of one element no stride.
    let mut from_last = x
        .shape()
        .iter()
        .zip(x.strides())
        .rev()
        .map(|(&len, &stride)| (len, if len > 1 { stride } else { 0 }));
    let [width, height, channels, images] = [(); 4].map(|()| from_last.next().unwrap_or((1, 0)));
    let axis = |(len, stride): (usize, usize), rule: Rule| Axis {
        len: len as i64,
        stride: stride as i64,
        step: rule.step as i64,
        lead: rule.lead,
        divisor: WideDivisor::new(rule.divisor as u64),
        reach: rule.reach as i64,
        dilation: WideDivisor::new(rule.dilation as u64),
    };
    Planes {
        shape: [images.0, channels.0, rules[0].outputs, rules[1].outputs],
        channels_last: order.has_channels_last(),
        strides: [images.1, channels.1],
        axes: [axis(height, rules[0]), axis(width, rules[1])],
        method,
    }
}
