//! Softmax, RMS norm and layer norm.

use warpsmith_kernels::normalize::Options;

use super::reduce::with_an_axis;
use crate::backend::{cpu, gpu};
use crate::problem::axes::Lines;
use crate::problem::normalize::Normalization;
use crate::{Error, Float, Result, Tensor};

impl<T: Float> Tensor<T> {
    /// `e^x / Σ e^x` along `axis`, computed in f32 relative to the largest value, so that large
    /// logits do not overflow. As in PyTorch, a line with a NaN, with `inf` or with nothing but
    /// `-inf` becomes NaN.
    ///
    /// ```
    /// use warpsmith::{Device, Tensor};
    ///
    /// let logits = Tensor::from_slice(&Device::best()?, &[1e30, f32::NEG_INFINITY, 1e30], [3])?;
    /// assert_eq!(logits.softmax(-1)?.to_vec()?, [0.5, 0.0, 0.5]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn softmax(&self, axis: isize) -> Result<Self> {
        let axis = with_an_axis(self.layout())?.axis("softmax", axis)?;
        normalize(self, axis, &Normalization { norm: None, weight: None, bias: None })
    }

    /// `x / sqrt(mean(x²) + eps) * weight` along the last axis. [`Norm`] has the other options.
    pub fn rms_norm(&self, weight: &Self, eps: f32) -> Result<Self> {
        Norm::rms(self).weight(weight).eps(eps).run()
    }

    /// `(x - mean) / sqrt(variance + eps) * weight + bias` along the last axis. [`Norm`] has the
    /// other options.
    pub fn layer_norm(&self, weight: &Self, bias: &Self, eps: f32) -> Result<Self> {
        Norm::layer(self).weight(weight).bias(bias).eps(eps).run()
    }
}

/// An RMS norm or a layer norm along one axis.
///
/// It is computed in f32 and rounded once. The variance is the biased one, taken about the mean and
/// in a scale at which no finite input overflows.
///
/// ```
/// use warpsmith::{Device, Norm, Tensor};
///
/// let device = Device::best()?;
/// let x = Tensor::from_slice(&device, &[1.0f32, 10.0, 3.0, 30.0], [2, 2])?;
/// let bias = Tensor::from_slice(&device, &[5.0, 6.0], [2])?;
/// let y = Norm::layer(&x).axis(0).bias(&bias).run()?;
/// assert_eq!(y.to_vec()?.iter().map(|y| y.round()).collect::<Vec<_>>(), [4.0, 4.0, 7.0, 7.0]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Norm<T: Float> {
    x: Tensor<T>,
    weight: Option<Tensor<T>>,
    bias: Option<Tensor<T>>,
    axis: isize,
    options: Options,
}

impl<T: Float> Norm<T> {
    /// `x / sqrt(mean(x²) + eps)`.
    pub fn rms(x: &Tensor<T>) -> Self {
        let options = Options { eps: 1e-5, centered: false };
        Self { x: x.clone(), weight: None, bias: None, axis: -1, options }
    }

    /// `(x - mean) / sqrt(variance + eps)`.
    pub fn layer(x: &Tensor<T>) -> Self {
        let mut norm = Self::rms(x);
        norm.options.centered = true;
        norm
    }

    /// Multiplies the result by `weight`, a vector as long as the axis.
    pub fn weight(self, weight: &Tensor<T>) -> Self {
        Self { weight: Some(weight.clone()), ..self }
    }

    /// Adds `bias`, a vector as long as the axis, after the weight.
    pub fn bias(self, bias: &Tensor<T>) -> Self {
        Self { bias: Some(bias.clone()), ..self }
    }

    /// Sets `eps`, which is finite and not negative. The default is 1e-5.
    pub fn eps(mut self, eps: f32) -> Self {
        self.options.eps = eps;
        self
    }

    /// Normalises along `axis`. The default is the last.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    /// The result, with the shape of `x`.
    pub fn run(&self) -> Result<Tensor<T>> {
        let Self { x, options, .. } = self;
        let op = if options.centered { "layer_norm" } else { "rms_norm" };
        let axis = x.layout().axis(op, self.axis)?;
        if !(0.0..f32::INFINITY).contains(&options.eps) {
            let cause = format!(
                "eps is {} for shape {:?}; it must be finite and not negative",
                options.eps,
                x.shape()
            );
            return Err(Error::invalid(op, cause));
        }
        let table = |name: &str, table: &Option<Tensor<T>>| {
            let Some(table) = table else { return Ok(None) };
            x.device().ensure_same(op, table.device())?;
            if table.shape() != [x.shape()[axis]] {
                let (theirs, ours, len) = (table.shape(), x.shape(), x.shape()[axis]);
                let cause = format!(
                    "the {name} has shape {theirs:?}, and axis {axis} of {ours:?} needs [{len}]"
                );
                return Err(Error::invalid(op, cause));
            }
            table.contiguous().map(Some)
        };
        let (weight, bias) = (table("weight", &self.weight)?, table("bias", &self.bias)?);
        normalize(x, axis, &Normalization { norm: Some(*options), weight, bias })
    }
}

fn normalize<T: Float>(x: &Tensor<T>, axis: usize, how: &Normalization<T>) -> Result<Tensor<T>> {
    if x.is_empty() {
        return Tensor::zeros(x.device(), x.shape());
    }
    let layout = with_an_axis(x.layout())?;
    let gpu = x.device().gpu();
    if gpu.is_none() && layout.shape()[axis + 1..].iter().any(|&size| size > 1) {
        // The CPU vectorises along a line, so it needs the line to be the last axis.
        let swapped = x.transpose(axis as isize, -1)?;
        return normalize(&swapped, x.rank() - 1, how)?.transpose(axis as isize, -1)?.contiguous();
    }
    let Some(lines) = Lines::in_order(&layout, axis) else {
        return normalize(&x.contiguous()?, axis, how);
    };

    // SAFETY: either backend writes every element.
    let mut y = unsafe { Tensor::uninit(x.device(), x.shape()) }?;
    match gpu {
        Some(gpu) => gpu::normalize::run(x, &lines, how, gpu, &mut y)?,
        None => cpu::normalize::run(x, &lines, how, &mut y)?,
    }
    Ok(y)
}
