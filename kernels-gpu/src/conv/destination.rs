//! Where a convolution's sums go, and what is fused into them.

use warpsmith_device::{Float, Global, unhoisted};

use super::Snake;
use super::view::{Images, Point};
use crate::gemm::Spaced;
use crate::gemm::epilogue::{Epilogue, PerChannel, View};
use crate::math::Activation;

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
    /// Applied after that.
    pub snake: Snake,
    /// Added after the activation. The second is only present with the first.
    pub residuals: [Images<T>; 2],
    /// Multiplies the sum of those.
    pub scale: f32,
    /// Applied last.
    pub then: Activation,
}

impl<T: Float> Output<T> {
    #[inline(always)]
    pub(super) fn epilogue(&self) -> Epilogue<Images<T>> {
        let (first, stride) = (self.bias.cast(), self.bias_stride);
        Epilogue {
            channel_bias: PerChannel { first, stride, is_f32: false },
            activation: self.activation,
            snake: self.snake.per_channel(),
            residuals: self.residuals,
            output_scale: self.scale,
            then: self.then,
            ..Epilogue::plain(self.y)
        }
    }

    /// Finishes and writes sums that lie `spacing` apart in a row, from `first` on and short of `width`.
    #[inline(always)]
    pub(super) fn write_in_row<const N: usize>(
        &self,
        first: Point,
        spacing: u64,
        width: u64,
        sums: [f32; N],
    ) {
        let (mut count, spacing) = (N as u32, unhoisted(spacing));
        while first.x + u64::from(count - 1) * spacing >= width {
            count -= 1;
        }
        let route = ImageRoute { first, channel_step: 0, y_step: 0, x_step: spacing };
        self.epilogue().write::<T, N>(first.channel, route, count, sums);
    }

    /// Whether anything follows the activation and Snake but the rounding.
    #[inline(always)]
    pub(super) fn has_ending(&self) -> bool {
        self.residuals[0].is_present()
            | (self.scale != 1.0)
            | !matches!(self.then, Activation::Identity)
    }
}

/// Evenly spaced elements of one image.
#[derive(Clone, Copy)]
pub struct ImageRoute {
    first: Point,
    channel_step: u32,
    y_step: u64,
    x_step: u64,
}

impl ImageRoute {
    /// Every `step`th channel at a position, from `channel` on.
    #[inline(always)]
    pub(super) fn across_channels(position: Point, channel: u32, step: u32) -> Self {
        ImageRoute {
            first: Point { channel, ..position },
            channel_step: step,
            y_step: 0,
            x_step: 0,
        }
    }
}

impl<E: Copy> View for Images<E> {
    type Route = ImageRoute;

    const ABSENT: Self = Self::NONE;

    #[inline(always)]
    fn is_present(&self) -> bool {
        !self.first.is_null()
    }

    #[inline(always)]
    fn along<T: Float>(&self, route: ImageRoute) -> Spaced<T> {
        let [_, by_channel, by_y, by_x] = self.strides;
        let step = by_channel.wrapping_mul(route.channel_step.into());
        let step = step.wrapping_add(by_y.wrapping_mul(route.y_step));
        let step = step.wrapping_add(by_x.wrapping_mul(route.x_step));
        Spaced::new(self.at(route.first).cast(), step)
    }
}
