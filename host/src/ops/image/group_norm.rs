//! Group norm.

use std::fmt;

use super::Order;
use crate::backend::gpu;
use crate::problem::normalize::Groups;
use crate::{Activation, Error, Expr, Float, Fused, Norm, Result, Tensor, TensorMut};

const OP: &str = "group_norm";

/// `activation(normalised * weight + bias)`, where each image's channels are normalised in groups,
/// as in PyTorch's `group_norm`. It is computed in f32 and rounded once.
///
/// The input is any view of `[N, C, ..]`. With as many groups as channels it is an instance norm.
///
/// ```
/// use warpsmith::{Activation, Device, GroupNorm, Tensor};
///
/// let x = Tensor::from_slice(&Device::best()?, &[1.0f32, 3.0, 50.0, 10.0], [1, 2, 2])?;
/// let y = GroupNorm::new(&x, 2).eps(0.0).activation(Activation::Relu).run()?;
/// assert!(y.to_vec()?.iter().map(|y| y.round()).eq([0.0, 1.0, 1.0, 0.0]));
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "nothing is computed until `run`"]
pub struct GroupNorm<T> {
    x: Tensor<T>,
    groups: usize,
    weight: Option<Tensor<T>>,
    bias: Option<Tensor<T>>,
    eps: f32,
    activation: Activation,
}

impl<T: Float> GroupNorm<T> {
    /// Normalises `x` in this many groups, which divides its channels.
    pub fn new(x: &Tensor<T>, groups: usize) -> Self {
        let activation = Activation::Identity;
        Self { x: x.clone(), groups, weight: None, bias: None, eps: 1e-5, activation }
    }

    /// A factor for each channel.
    pub fn weight(self, weight: &Tensor<T>) -> Self {
        Self { weight: Some(weight.clone()), ..self }
    }

    /// A term for each channel.
    pub fn bias(self, bias: &Tensor<T>) -> Self {
        Self { bias: Some(bias.clone()), ..self }
    }

    /// What is added to the variance; 1e-5 by default.
    pub fn eps(self, eps: f32) -> Self {
        Self { eps, ..self }
    }

    /// Applies a function to each element, after the bias.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Computes the result into a new tensor, channels-last if the input is.
    pub fn run(&self) -> Result<Tensor<T>> {
        let Self { x, groups, eps, .. } = self;
        let &[_, channels, ..] = x.shape() else {
            return Err(self.refuse("the input must be [N, C, ..]".into()));
        };
        if *groups == 0 || !channels.is_multiple_of(*groups) {
            return Err(self.refuse(format!("groups {groups} does not divide the channels")));
        }
        if !(0.0..f32::INFINITY).contains(eps) {
            return Err(self.refuse(format!("eps is {eps}; it must be finite and not negative")));
        }
        for (name, table) in [("weight", &self.weight), ("bias", &self.bias)] {
            let Some(table) = table else { continue };
            x.device().ensure_same(OP, table.device())?;
            if table.shape() != [channels] {
                return Err(
                    self.refuse(format!("the {name} is {:?}, not [{channels}]", table.shape()))
                );
            }
        }

        let order = Order::following(x.layout(), 1);
        // SAFETY: either way writes every element, or fails and the tensor is dropped.
        let mut stored = unsafe { Tensor::uninit(x.device(), order.arrange(x.shape())) }?;
        if !x.is_empty() && !self.run_kernels(&order, &mut stored)? {
            self.run_composed(&mut stored.view_mut()?.permute(order.inverse())?)?;
        }
        stored.permute(order.inverse())
    }

    /// `false` if the device has none for it.
    fn run_kernels(&self, order: &Order, stored: &mut Tensor<T>) -> Result<bool> {
        let &Self { ref x, eps, activation, .. } = self;
        let Some(limits) = x.device().gpu() else { return Ok(false) };
        let (images, channels, channels_last) =
            (x.shape()[0], x.shape()[1], order.has_channels_last());
        let (positions, size) = (x.len() / images / channels, channels / self.groups);
        let groups = Groups { images, channels, positions, size, channels_last, eps, activation };
        let tables = [self.weight.as_ref(), self.bias.as_ref()];
        gpu::group_norm::run(&x.permute(&order.0)?.contiguous()?, &groups, tables, limits, stored)
    }

    /// As a layer norm in f32 and a fused pass.
    fn run_composed(&self, y: &mut TensorMut<'_, T>) -> Result<()> {
        let (x, count) = (&self.x, self.x.shape()[0] * self.groups);
        let along_channels = |table: &Option<Tensor<T>>, default: f32| match table {
            Some(table) => (2..x.rank()).try_fold(table.clone(), |table, _| table.unsqueeze(1)),
            None => Tensor::full(x.device(), [], T::from_f32(default)),
        };
        let (weight, bias) = (along_channels(&self.weight, 1.0)?, along_channels(&self.bias, 0.0)?);
        let lines = x.cast::<f32>()?.reshape([count, x.len() / count])?;
        let normalised = Norm::layer(&lines).eps(self.eps).run()?.reshape(x.shape())?;
        let finish = Fused::new(|[x, weight, bias]| activated(x * weight + bias, self.activation))?;
        finish.run_into([normalised.as_input(), weight.as_input(), bias.as_input()], y)
    }

    fn refuse(&self, cause: String) -> Error {
        Error::invalid(OP, format!("input {:?}: {cause}", self.x.shape()))
    }
}

fn activated(x: Expr<'_>, activation: Activation) -> Expr<'_> {
    match activation {
        Activation::Identity => x,
        Activation::Relu => x.relu(),
        Activation::LeakyRelu(slope) => x.leaky_relu(slope),
        Activation::Gelu => x.gelu(),
        Activation::GeluTanh => x.gelu_tanh(),
        Activation::Silu => x.silu(),
        Activation::Tanh => x.tanh(),
        Activation::Sigmoid => x.sigmoid(),
        _ => unreachable!("the kernels' crate is pinned to this version"),
    }
}

impl<T: Float> fmt::Debug for GroupNorm<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GroupNorm<{}>({:?} in {} groups)", T::DTYPE, self.x.shape(), self.groups)
    }
}
