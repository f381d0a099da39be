//! Softmax, RMS norm and layer norm.

use std::fmt;

use warpsmith_kernels::normalize::Options;

use crate::backend::{cpu, gpu};
use crate::problem::axes::Lines;
use crate::problem::matmul::RowNorm;
use crate::problem::normalize::Normalization;
use crate::{AnyTensor, Error, Float, Result, Tensor};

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
        self.exponential_norm("softmax", axis, false)
    }

    /// `x - ln Σ e^x` along `axis`: the logarithm of [`softmax`](Self::softmax), also where that is
    /// too small for f32.
    pub fn log_softmax(&self, axis: isize) -> Result<Self> {
        self.exponential_norm("log_softmax", axis, true)
    }

    fn exponential_norm(&self, op: &'static str, axis: isize, logarithm: bool) -> Result<Self> {
        let axis = self.layout().with_an_axis()?.axis(op, axis)?;
        let options = Options { logarithm, ..Options::default() };
        normalize(
            self,
            axis,
            &Normalization { is_softmax: true, options, weight: None, bias: None },
        )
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
#[derive(Clone)]
#[must_use]
pub struct Norm<T> {
    x: Tensor<T>,
    weight: Option<AnyTensor>,
    bias: Option<AnyTensor>,
    axis: isize,
    options: Options,
}

impl<T: Float> Norm<T> {
    /// `x / sqrt(mean(x²) + eps)`.
    pub fn rms(x: &Tensor<T>) -> Self {
        let options = Options { eps: 1e-5, centered: false, logarithm: false };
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
        Self { weight: Some(weight.clone().into()), ..self }
    }

    /// Adds `bias`, a vector as long as the axis, after the weight.
    pub fn bias(self, bias: &Tensor<T>) -> Self {
        Self { bias: Some(bias.clone().into()), ..self }
    }

    /// As [`weight`](Self::weight), in f32 whatever the input's type.
    pub fn weight_f32(self, weight: &Tensor<f32>) -> Self {
        Self { weight: Some(weight.clone().into()), ..self }
    }

    /// As [`bias`](Self::bias), in f32 whatever the input's type.
    pub fn bias_f32(self, bias: &Tensor<f32>) -> Self {
        Self { bias: Some(bias.clone().into()), ..self }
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
        let (axis, tables) = (self.check()?, self.tables()?);
        let is_mixed = tables.iter().flatten().any(|table| table.dtype() != T::DTYPE);
        if let Some(gpu) = self.x.device().gpu()
            && gpu::held_norm::takes(&self.x, None, axis, &tables)
            && (is_mixed || gpu::held_norm::pays(&self.x, gpu))
        {
            return gpu::held_norm::run(&self.x, None, &tables, self.options, gpu).map(|(_, y)| y);
        }
        match is_mixed {
            true => normalize(&self.x.cast::<f32>()?, axis, &self.in_one_type(tables)?)?.cast(),
            false => normalize(&self.x, axis, &self.in_one_type(tables)?),
        }
    }

    /// `x + residual`, of one shape, and the norm of that sum: the step between two layers of a
    /// transformer. The sum is rounded to `T` before it is normalised.
    ///
    /// It is one launch for contiguous rows whose length is a multiple of 8, up to 8,192.
    ///
    /// ```
    /// # use warpsmith::{Device, Norm, Tensor};
    /// let x = Tensor::from_slice(&Device::best()?, &[1.0f32, -1.0], [2])?;
    /// let (sum, normed) = Norm::rms(&x).run_on_sum(&x)?;
    /// assert_eq!((sum.to_vec()?, normed.round()?.to_vec()?), (vec![2.0, -2.0], vec![1.0, -1.0]));
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn run_on_sum(&self, residual: &Tensor<T>) -> Result<(Tensor<T>, Tensor<T>)> {
        let (axis, tables) = (self.check()?, self.tables()?);
        self.x.device().ensure_same(self.op(), residual.device())?;
        if residual.shape() != self.x.shape() {
            let cause = format!(
                "the residual has shape {:?}, and the input {:?}",
                residual.shape(),
                self.x.shape()
            );
            return Err(Error::invalid(self.op(), cause));
        }
        if let Some(gpu) = self.x.device().gpu()
            && gpu::held_norm::takes(&self.x, Some(residual), axis, &tables)
        {
            return gpu::held_norm::run(&self.x, Some(residual), &tables, self.options, gpu);
        }
        let on_sum = Self { x: self.x.add(residual)?, ..self.clone() };
        on_sum.run().map(|normed| (on_sum.x, normed))
    }

    pub(super) fn input(&self) -> &Tensor<T> {
        &self.x
    }

    /// The same in the form that a product's kernel takes, if it has that.
    pub(super) fn of_rows(&self) -> Result<Option<RowNorm<'_>>> {
        let is_plain =
            self.check()? + 1 == self.x.rank() && !self.options.centered && self.bias.is_none();
        let weight = self.weight.as_ref().map(AnyTensor::reading);
        let weight = weight.filter(|weight| {
            is_plain && weight.dtype == T::DTYPE && weight.is_in_packs(16 / size_of::<T>())
        });
        Ok(weight.map(|weight| RowNorm { weight, eps: self.options.eps }))
    }

    fn op(&self) -> &'static str {
        if self.options.centered { "layer_norm" } else { "rms_norm" }
    }

    /// The normalisation with its `tables` as `U`, which holds them exactly.
    fn in_one_type<U: Float>(&self, tables: [Option<AnyTensor>; 2]) -> Result<Normalization<U>> {
        let convert = |table: AnyTensor| {
            table.downcast().map_or_else(
                || table.downcast::<T>().expect("a table is T or f32").cast(),
                |table| Ok(table.clone()),
            )
        };
        let [weight, bias] = tables.map(|table| table.map(convert).transpose());
        Ok(Normalization { is_softmax: false, options: self.options, weight: weight?, bias: bias? })
    }

    /// The weight and the bias, contiguous.
    fn tables(&self) -> Result<[Option<AnyTensor>; 2]> {
        let contiguous =
            |table: &Option<AnyTensor>| table.as_ref().map(AnyTensor::contiguous).transpose();
        Ok([contiguous(&self.weight)?, contiguous(&self.bias)?])
    }

    /// The position of the axis, if the arguments suit each other.
    pub(super) fn check(&self) -> Result<usize> {
        let (Self { x, options, .. }, op) = (self, self.op());
        let axis = x.layout().axis(op, self.axis)?;
        if !(0.0..f32::INFINITY).contains(&options.eps) {
            let cause = format!(
                "eps is {} for shape {:?}; it must be finite and not negative",
                options.eps,
                x.shape()
            );
            return Err(Error::invalid(op, cause));
        }
        for (name, table) in [("weight", &self.weight), ("bias", &self.bias)] {
            let Some(table) = table else { continue };
            x.device().ensure_same(op, table.device())?;
            if table.shape() != [x.shape()[axis]] {
                let (theirs, ours, len) = (table.shape(), x.shape(), x.shape()[axis]);
                let cause = format!(
                    "the {name} has shape {theirs:?}, and axis {axis} of {ours:?} needs [{len}]"
                );
                return Err(Error::invalid(op, cause));
            }
        }
        Ok(axis)
    }
}

impl<T: Float> fmt::Debug for Norm<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Norm<{}>({} of {:?} along {})", T::DTYPE, self.op(), self.x.shape(), self.axis)
    }
}

fn normalize<T: Float>(x: &Tensor<T>, axis: usize, how: &Normalization<T>) -> Result<Tensor<T>> {
    if x.is_empty() {
        return Tensor::zeros(x.device(), x.shape());
    }
    let layout = x.layout().with_an_axis()?;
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
        Some(gpu)
            if how.is_softmax && gpu::held_softmax::run(x, axis, how.options, gpu, &mut y)? => {}
        Some(gpu) => gpu::normalize::run(x, &lines, how, gpu, &mut y)?,
        None => cpu::normalize::run(x, &lines, how, &mut y)?,
    }
    Ok(y)
}
