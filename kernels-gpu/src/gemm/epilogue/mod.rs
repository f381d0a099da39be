//! From f32 sums to results in memory, for matmuls and convolutions alike.
//!
//! An [`Epilogue`] is the arithmetic. A family supplies only the addresses: a [`View`] of each
//! tensor, and a [`Placement`] of each tile. Sums leave in one of four ways.
//!
//! | Way | For | Fuses |
//! |---|---|---|
//! | [`Epilogue::write`] | a few sums of one thread, straight from its registers | everything |
//! | [`drain`] | any tile, through shared memory, in the output's order | everything |
//! | [`Backlog`] | Hopper: aligned halves, by tensor copies behind the next tile | a linear layer |
//! | [`Stretches`] | Hopper: unaligned rows of halves, by bulk copies behind the next tile | a bias |

mod backlog;
mod drain;
mod portion;
mod stretches;
mod view;
mod writers;

pub use backlog::{BACKLOG_BYTES, Backlog, STORE_TILE};
pub use drain::{Piece, Placement, Staging, drain};
pub use portion::Portion;
pub use stretches::Stretches;
pub use view::{PerChannel, View};
pub use writers::Writers;

use warpsmith_device::math::fma;
use warpsmith_device::{Float, rolled};

use super::{ALL, Spaced};
use crate::math::{Activation, each, snake};

/// With one rounding, at the end:
///
/// `out = output_scale * (snake(activation(scale * (sum + channel_bias) + bias)) + residuals)`
///
/// A kernel builds one from its parameters. What its family never has is a constant there, and
/// leaves no code.
#[derive(Clone, Copy)]
pub struct Epilogue<V> {
    /// The results.
    pub out: V,
    /// A convolution's bias.
    pub channel_bias: PerChannel,
    /// Multiplies the sum.
    pub scale: f32,
    /// A matmul's bias, which may differ at every result.
    pub bias: V,
    /// The function in the middle.
    pub activation: Activation,
    /// Snake's `alpha` and `inv_beta`.
    pub snake: [PerChannel; 2],
    /// The second is only present with the first.
    pub residuals: [V; 2],
    /// Multiplies everything.
    pub output_scale: f32,
}

/// Where a thread's next result goes, and where its residuals come from.
#[derive(Clone, Copy)]
struct Addresses<T> {
    out: Spaced<T>,
    residuals: [Spaced<T>; 2],
}

impl<V: View> Epilogue<V> {
    /// The epilogue that only rounds.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn plain(out: V) -> Self {
        Epilogue {
            out,
            channel_bias: PerChannel::ABSENT,
            scale: 1.0,
            bias: V::ABSENT,
            activation: Activation::Identity,
            snake: [PerChannel::ABSENT; 2],
            residuals: [V::ABSENT; 2],
            output_scale: 1.0,
        }
    }

    /// Whether a result is just its sum and its channel's bias.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        !self.activates() & !self.residuals[0].is_present() & (self.output_scale == 1.0)
    }

    /// Finishes and writes the first `count` of a thread's sums, which lie along `route` in `channel`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn write<T: Float, const N: usize>(
        &self,
        channel: u32,
        route: V::Route,
        count: u32,
        mut sums: [f32; N],
    ) {
        let channel_bias = self.channel_bias::<T>(channel);
        each(&mut sums, |sum| sum + channel_bias);
        [sums] = self.scale_and_bias::<T, N, 1>([(route, count)], [sums]);
        if N <= 4 {
            self.activate::<T, N>(channel, &mut sums);
        } else if self.activates() {
            // Activations are long, so the values rotate past one copy of them, four at a time.
            for _ in rolled(0..N as u32 / 4) {
                let mut four: [f32; 4] = core::array::from_fn(|i| sums[i]);
                self.activate::<T, 4>(channel, &mut four);
                for i in 0..N {
                    sums[i] = if i + 4 < N { sums[i + 4] } else { four[i % 4] };
                }
            }
        }
        self.finish::<T, 1, N>(&mut self.addresses(route), count, bytemuck::cast(sums));
    }

    /// The bias of a channel that exists. Adding -0 changes nothing, not even the sign of a zero.
    #[inline(always)]
    pub fn channel_bias<T: Float>(&self, channel: u32) -> f32 {
        if self.channel_bias.is_present() { self.channel_bias.get::<T>(channel) } else { -0.0 }
    }

    /// Whether anything happens between the channel's bias and the residuals.
    #[inline(always)]
    fn activates(&self) -> bool {
        let is_identity = matches!(self.activation, Activation::Identity);
        (self.scale != 1.0) | self.bias.is_present() | !is_identity | self.snake[0].is_present()
    }

    /// `scale * sum + bias`, for the sums along `K` routes, of which the counted ones exist.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn scale_and_bias<T: Float, const N: usize, const K: usize>(
        &self,
        routes: [(V::Route, u32); K],
        mut sums: [[f32; N]; K],
    ) -> [[f32; N]; K] {
        let biases = match (self.bias.is_present(), self.bias.holds_f32::<T>()) {
            (false, _) => [[-0.0; N]; K],
            (true, true) => self.biases::<T, f32, N, K>(&routes),
            (true, false) => self.biases::<T, T, N, K>(&routes),
        };
        for k in 0..K {
            for i in 0..N {
                sums[k][i] = fma(sums[k][i], self.scale, biases[k][i]);
            }
        }
        sums
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn biases<T: Float, E: Float, const N: usize, const K: usize>(
        &self,
        routes: &[(V::Route, u32); K],
    ) -> [[f32; N]; K] {
        let mut biases = [[0.0; N]; K];
        for k in 0..K {
            let (route, count) = routes[k];
            biases[k] = bytemuck::cast(self.bias.along::<T>(route).load_widened::<E, 1, N>(count));
        }
        biases
    }

    /// Applies the activation and Snake to values of one channel.
    #[inline(always)]
    fn activate<T: Float, const N: usize>(&self, channel: u32, values: &mut [f32; N]) {
        self.activation.apply(values);
        if self.snake[0].is_present() {
            let (alpha, inv_beta) =
                (self.snake[0].get::<T>(channel), self.snake[1].get::<T>(channel));
            each(values, |value| snake(value, alpha, inv_beta));
        }
    }

    #[inline(always)]
    fn addresses<T: Float>(&self, route: V::Route) -> Addresses<T> {
        let mut residuals = [V::ABSENT.along(route); 2];
        if self.residuals[0].is_present() {
            residuals = [self.residuals[0].along(route), self.residuals[1].along(route)];
        }
        Addresses { out: self.out.along(route), residuals }
    }

    /// Adds the residuals to `count` activated vectors of `WIDTH`, and scales, rounds and writes them.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn finish<T: Float, const WIDTH: usize, const N: usize>(
        &self,
        at: &mut Addresses<T>,
        count: u32,
        mut values: [[f32; WIDTH]; N],
    ) {
        let ([first, second], [from_first, from_second]) = (&self.residuals, &mut at.residuals);
        if first.is_present() && second.is_present() {
            // Both are on their way before the first is waited for.
            let added = (first.load(from_first, count), second.load(from_second, count));
            add(&mut values, &added.0);
            add(&mut values, &added.1);
        } else if first.is_present() {
            add(&mut values, &first.load(from_first, count));
        }
        for i in 0..N {
            each(&mut values[i], |value| value * self.output_scale);
        }
        if count >= N as u32 {
            self.out.store(&mut at.out, ALL, &values);
        } else {
            self.out.store(&mut at.out, count, &values);
        }
    }
}

#[inline(always)]
fn add<const WIDTH: usize, const N: usize>(to: &mut [[f32; WIDTH]; N], added: &[[f32; WIDTH]; N]) {
    for i in 0..N {
        for j in 0..WIDTH {
            to[i][j] += added[i][j];
        }
    }
}
