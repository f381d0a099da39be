//! From f32 sums to results in memory, for matmuls and convolutions alike.
//!
//! An [`Epilogue`] is the arithmetic. A family supplies only the addresses: a [`View`] of each
//! tensor, and a [`Placement`] of each tile. Sums leave in one of six ways.
//!
//! | Way | For | Fuses |
//! |---|---|---|
//! | [`Epilogue::write`] | a few sums of one thread, straight from its registers | everything |
//! | [`Epilogue::write_quads`] | the same in aligned fours, whose addends came early | all that a matmul has |
//! | [`drain`] | any tile, through shared memory, in the output's order | everything |
//! | [`Backlog`] | Hopper: aligned halves, by tensor copies behind the next tile | a linear layer |
//! | [`Outbox`] | the same, by a warpgroup whose twin multiplies the next tile | all that a matmul has |
//! | [`Unfinished`] | the same, where one tile takes both warpgroups: half of it waits in registers | the same |

mod backlog;
mod drain;
mod outbox;
mod portion;
mod quads;
mod unfinished;
mod view;
mod writers;

pub use backlog::{BACKLOG_BYTES, Backlog, STORE_TILE};
pub use drain::{Piece, Placement, Staging, drain};
pub use outbox::{Outbox, SLAB};
pub use portion::Portion;
pub use quads::{Addends, QUADS, Quads};
pub use unfinished::{UNFINISHED_TILE, Unfinished};
pub use view::{Bias, PerChannel, View};
pub use writers::Writers;

use warpsmith_device::Float;
use warpsmith_device::math::fma;
use warpsmith_tile::from_word;

use super::{ALL, Spaced};
use crate::math::{Activation, each, in_groups, relu, snake};

/// With one rounding, at the end:
///
/// `out = then(output_scale * (snake(activation(scale * (sum + channel_bias) + bias)) + residuals))`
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
    /// Multiplies all of those.
    pub output_scale: f32,
    /// The function at the end.
    pub then: Activation,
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
            then: Activation::Identity,
        }
    }

    /// Whether a result is just its sum and its channel's bias.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        let ends_plainly = (self.output_scale == 1.0) & matches!(self.then, Activation::Identity);
        !self.activates() & !self.residuals[0].is_present() & ends_plainly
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
        self.activate_rolled::<T, N>(channel, &mut sums);
        self.finish_any::<T, N>(&mut self.addresses(route), count, sums);
    }

    /// The bits of one result's residual, if it `exists`. Only to use them is to wait for them.
    #[inline(always)]
    pub fn start_residual<T: Float>(&self, route: V::Route, exists: bool) -> u32 {
        let residual = &self.residuals[0];
        let (at, wanted) = (residual.along::<T>(route).advance(), exists & residual.is_present());
        if residual.holds_f32::<T>() {
            at.cast::<f32>().load_word_if(wanted)
        } else {
            at.load_word_if(wanted)
        }
    }

    /// As [`write`](Self::write), for one sum of a matmul, whose `residual` was [started](Self::start_residual). A `gate` multiplies it after the activation.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn write_gated<T: Float>(
        &self,
        route: V::Route,
        sum: f32,
        gate: Option<f32>,
        residual: u32,
    ) {
        let [mut value] = self.scale_and_bias::<T, 1, 1>([(route, 1)], [[sum]]);
        self.activation.apply(&mut value);
        let value = gate.map_or(value[0], |gate| value[0] * gate);
        let residual = match (self.residuals[0].is_present(), self.residuals[0].holds_f32::<T>()) {
            (false, _) => -0.0,
            (true, true) => f32::from_bits(residual),
            (true, false) => from_word::<T>(residual).to_f32(),
        };
        self.out.store::<T, 1, 1>(&mut self.out.along(route), 1, &[[value + residual]]);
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

    /// As [`activate`](Self::activate), with one copy of its long code for any number of values.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn activate_rolled<T: Float, const N: usize>(&self, channel: u32, values: &mut [f32; N]) {
        if N <= 4 {
            self.activate::<T, N>(channel, values);
        } else if self.activates() {
            in_groups::<4, N>(
                values,
                #[inline(always)]
                |four| self.activate::<T, 4>(channel, four),
            );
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

    /// Does what is left to `count` activated vectors of `WIDTH`, and writes them. A kernel has many
    /// copies of this, so it serves only a `then` that [is short](Activation::is_short).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn finish<T: Float, const WIDTH: usize, const N: usize>(
        &self,
        at: &mut Addresses<T>,
        count: u32,
        values: [[f32; WIDTH]; N],
    ) {
        let values = self.add_and_rectify(at, count, values);
        self.store(at, count, &values);
    }

    /// As [`finish`](Self::finish), for single values and any `then`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn finish_any<T: Float, const N: usize>(
        &self,
        at: &mut Addresses<T>,
        count: u32,
        values: [f32; N],
    ) {
        let mut values = self.add_and_rectify::<T, 1, N>(at, count, bytemuck::cast(values));
        if !self.then.is_short() {
            in_groups::<1, N>(
                bytemuck::cast_mut(&mut values),
                #[inline(always)]
                |one| self.then.apply(one),
            );
        }
        self.store(at, count, &values);
    }

    /// Adds the residuals, scales, and applies a `then` that is a ReLU.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn add_and_rectify<T: Float, const WIDTH: usize, const N: usize>(
        &self,
        at: &mut Addresses<T>,
        count: u32,
        mut values: [[f32; WIDTH]; N],
    ) -> [[f32; WIDTH]; N] {
        let ([first, second], [from_first, from_second]) = (&self.residuals, &mut at.residuals);
        if first.is_present() && second.is_present() {
            // Both are on their way before the first is waited for.
            let added = (first.load(from_first, count), second.load(from_second, count));
            add(&mut values, &added.0);
            add(&mut values, &added.1);
        } else if first.is_present() {
            add(&mut values, &first.load(from_first, count));
        }
        self.scale_and_rectify(&mut values);
        values
    }

    /// What follows the residuals, where `then` [is short](Activation::is_short).
    #[inline(always)]
    pub fn scale_and_rectify<const WIDTH: usize, const N: usize>(
        &self,
        values: &mut [[f32; WIDTH]; N],
    ) {
        for i in 0..N {
            each(&mut values[i], |value| value * self.output_scale);
        }
        if matches!(self.then, Activation::Relu) {
            for i in 0..N {
                each(&mut values[i], relu);
            }
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn store<T: Float, const WIDTH: usize, const N: usize>(
        &self,
        at: &mut Addresses<T>,
        count: u32,
        values: &[[f32; WIDTH]; N],
    ) {
        if count >= N as u32 {
            self.out.store(&mut at.out, ALL, values);
        } else {
            self.out.store(&mut at.out, count, values);
        }
    }
}

/// Adds vectors element by element.
#[inline(always)]
pub fn add<const WIDTH: usize, const N: usize>(
    to: &mut [[f32; WIDTH]; N],
    added: &[[f32; WIDTH]; N],
) {
    combine(to, added, |a, b| a + b);
}

#[inline(always)]
fn combine<const WIDTH: usize, const N: usize>(
    values: &mut [[f32; WIDTH]; N],
    others: &[[f32; WIDTH]; N],
    f: impl Fn(f32, f32) -> f32,
) {
    for i in 0..N {
        for j in 0..WIDTH {
            values[i][j] = f(values[i][j], others[i][j]);
        }
    }
}
