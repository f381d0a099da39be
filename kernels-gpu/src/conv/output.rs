//! What happens to a sum on its way to memory: activation, residuals, scale and one rounding.

use warpsmith_device::{Float, Global, rolled, unhoisted};

use super::view::{ALL, Floats, Images, Point, Run};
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
    /// Added after the activation. The second is only present with the first.
    pub residuals: [Images<T>; 2],
    /// Multiplies everything.
    pub scale: f32,
}

/// Where a run of results goes, and where its residuals come from.
#[derive(Clone, Copy)]
pub(super) struct Cursor<T> {
    pub y: Run<T>,
    residuals: [Run<T>; 2],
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

    /// Whether [`activate`](Self::activate) does anything.
    #[inline(always)]
    pub(super) fn has_activation(&self) -> bool {
        !matches!(self.activation, Activation::Identity) || !self.snake[0].first.is_null()
    }

    /// Whether a result is just its sum plus the bias.
    #[inline(always)]
    pub(super) fn is_plain(&self) -> bool {
        !self.has_activation() & self.residuals[0].first.is_null() & (self.scale == 1.0)
    }

    /// Applies the activation and Snake to values of one channel.
    #[inline(always)]
    pub(super) fn activate<const N: usize>(&self, channel: u32, values: &mut [f32; N]) {
        self.activation.apply(values);
        if !self.snake[0].first.is_null() {
            let parameter =
                |i: usize| self.snake[i].parameter::<T>(u64::from(channel) * self.snake_strides[i]);
            let (alpha, inv_beta) = (parameter(0), parameter(1));
            each(values, |value| snake(value, alpha, inv_beta));
        }
    }

    /// Finishes and writes sums without a bias that lie `spacing` apart in a row, from `first` on
    /// and short of `width`.
    #[inline(always)]
    pub(super) fn write_run<const N: usize>(
        &self,
        first: Point,
        spacing: u64,
        width: u64,
        mut sums: [f32; N],
    ) {
        let bias = self.bias(first.channel);
        each(&mut sums, |sum| sum + bias);
        if self.has_activation() {
            // Activations are long, so the quarters rotate past one copy of them.
            for _ in rolled(0..N as u32 / 4) {
                let mut quarter = [sums[0], sums[1], sums[2], sums[3]];
                self.activate(first.channel, &mut quarter);
                for i in 0..N {
                    sums[i] = if i + 4 < N { sums[i + 4] } else { quarter[i % 4] };
                }
            }
        }
        let (mut count, spacing) = (N as u32, unhoisted(spacing));
        while first.x + u64::from(count - 1) * spacing >= width {
            count -= 1;
        }
        let mut cursor = self.cursor(
            #[inline(always)]
            |images| Run::new(images.at(first), images.strides[3].wrapping_mul(spacing)),
        );
        let results = self.finish::<1, N>(&mut cursor, count, bytemuck::cast(sums));
        if count == N as u32 {
            cursor.y.store(ALL, results);
        } else {
            cursor.y.store(count, results);
        }
    }

    /// The cursor whose run in each tensor is `run` of it.
    #[inline(always)]
    pub(super) fn cursor(&self, run: impl Fn(&Images<T>) -> Run<T>) -> Cursor<T> {
        let mut residuals = [Run::new(Global::NULL, 0); 2];
        if !self.residuals[0].first.is_null() {
            residuals = [run(&self.residuals[0]), run(&self.residuals[1])];
        }
        Cursor { y: run(&self.y), residuals }
    }

    /// Adds the cursor's next `count` residuals to activated values, scales them and rounds them.
    /// Each is a vector of `WIDTH`.
    #[inline(always)]
    pub(super) fn finish<const WIDTH: usize, const N: usize>(
        &self,
        cursor: &mut Cursor<T>,
        count: u32,
        mut values: [[f32; WIDTH]; N],
    ) -> [[T; WIDTH]; N] {
        if !self.residuals[0].first.is_null() {
            let mut add = |added: [[T; WIDTH]; N]| {
                for i in 0..N {
                    let added = T::widen(added[i]);
                    for j in 0..WIDTH {
                        values[i][j] += added[j];
                    }
                }
            };
            let first = cursor.residuals[0].load_as(count);
            if self.residuals[1].first.is_null() {
                add(first);
            } else {
                let second = cursor.residuals[1].load_as(count);
                add(first);
                add(second);
            }
        }
        let mut rounded = [[T::default(); WIDTH]; N];
        for i in 0..N {
            each(&mut values[i], |value| value * self.scale);
            rounded[i] = T::narrow(values[i]);
        }
        rounded
    }

    /// Whether all the cursor's elements can move 16 bytes at a time.
    #[inline(always)]
    pub(super) fn takes_vectors(&self, cursor: &Cursor<T>) -> bool {
        let allows =
            |i: usize| self.residuals[i].first.is_null() || cursor.residuals[i].is_vector();
        cursor.y.is_vector() && allows(0) && allows(1)
    }
}

impl<T: Float> Cursor<T> {
    /// The cursor whose elements are `step` apart in every tensor.
    #[inline(always)]
    pub fn by(self, step: u64) -> Self {
        let [first, second] = self.residuals;
        Self { y: self.y.by(step), residuals: [first.by(step), second.by(step)] }
    }
}
