//! What happens to a sum on its way to memory: activation, residuals, scale and one rounding.

use warpsmith_device::{Float, Global, unhoisted};

use super::view::{Floats, Images, Point, is_vector, load_run, widen_each};
use crate::math::{Activation, each, snake};

/// The destination of a convolution, and the operations fused into it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Output<T> {
    /// Where the results go.
    pub y: Images<T>,
    /// One value for each channel, or null.
    pub bias: Global<T>,
    /// Elements between the bias's values.
    pub bias_stride: u64,
    /// Applied after the bias.
    pub activation: Activation,
    /// Snake's `alpha` and `inv_beta` for each channel, or none.
    pub snake: [Floats; 2],
    /// Elements between the values of each.
    pub snake_strides: [u64; 2],
    /// Added after the activation.
    pub residuals: [Images<T>; 2],
    /// Multiplies everything.
    pub scale: f32,
}

/// How the results of one call of [`Output::store`] follow each other.
#[derive(Clone, Copy)]
pub(super) enum Along {
    Channels,
    /// In one row, this many columns apart.
    Row(u64),
}

impl Along {
    #[inline(always)]
    fn step<T>(self, images: &Images<T>) -> u64 {
        match self {
            Self::Channels => unhoisted(images.strides[1]),
            Self::Row(columns) => unhoisted(images.strides[3]).wrapping_mul(columns),
        }
    }
}

impl<T: Float> Output<T> {
    /// The bias of a channel that exists.
    #[inline(always)]
    pub(super) fn bias(&self, channel: u32) -> f32 {
        if self.bias.is_null() {
            return 0.0;
        }
        self.bias.add(u64::from(channel) * self.bias_stride).load_readonly().to_f32()
    }

    /// Finishes and writes the first `count` of `values`, which already hold their bias.
    #[inline(always)]
    pub(super) fn store<const N: usize>(
        &self,
        first: Point,
        along: Along,
        count: u32,
        mut values: [f32; N],
    ) {
        // The residuals are on their way while the activation computes.
        let mut added = [[T::default(); N]; 2];
        for (added, residual) in added.iter_mut().zip(&self.residuals) {
            if !residual.first.is_null() {
                *added = load_run(residual.at(first), along.step(residual), count);
            }
        }
        self.activation.apply(&mut values);
        if !self.snake[0].first.is_null() {
            self.apply_snake(first.channel, along, count, &mut values);
        }
        for (added, residual) in added.iter().zip(&self.residuals) {
            if !residual.first.is_null() {
                let added = widen_each(added);
                for i in 0..N {
                    values[i] += added[i];
                }
            }
        }
        each(&mut values, |value| value * self.scale);

        let rounded = T::narrow(values);
        let (mut to, step) = (self.y.at(first), along.step(&self.y));
        if matches!(along, Along::Channels) && is_vector::<T, N>(to, step, count) {
            return to.store_array(rounded);
        }
        for i in 0..N {
            if (i as u32) < count {
                to.store(rounded[i]);
            }
            to = to.add(step);
        }
    }

    #[inline(always)]
    fn apply_snake<const N: usize>(
        &self,
        channel: u32,
        along: Along,
        count: u32,
        values: &mut [f32; N],
    ) {
        let mut parameters = [[0.0; N]; 2];
        for which in 0..2 {
            let stride = unhoisted(self.snake_strides[which]);
            let offset = |i: u64| u64::from(channel) * stride + i * stride;
            parameters[which] = match along {
                Along::Channels => self.snake[which].parameters::<T, N>(count, offset),
                Along::Row(_) => [self.snake[which].parameters::<T, 1>(1, offset)[0]; N],
            };
        }
        for i in 0..N {
            values[i] = snake(values[i], parameters[0][i], parameters[1][i]);
        }
    }
}
