//! Pooling over a sliding window.

use std::fmt;

use warpsmith_kernels::resample::Method;

use super::{Rule, plane, resample};
use crate::{Error, Float, PerAxis, Result, Tensor};

/// PyTorch's `max_pool2d` and `avg_pool2d`, of any view of `[N, C, H, W]` or `[C, H, W]`.
///
/// ```
/// use warpsmith::{Device, Pool2d, Tensor};
///
/// let x = Tensor::from_slice(&Device::best()?, &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [1, 2, 3])?;
/// assert_eq!(Pool2d::max(&x, 2).stride(1).run()?.to_vec()?, [5.0, 6.0]);
/// assert_eq!(Pool2d::avg(&x, 2).ceil_mode().run()?.to_vec()?, [3.0, 4.5]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "nothing is computed until `run`"]
pub struct Pool2d<T> {
    x: Tensor<T>,
    options: Options,
}

#[derive(Clone, Debug)]
struct Options {
    is_max: bool,
    kernel: PerAxis,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
    ceil_mode: bool,
    counts_padding: bool,
}

impl<T: Float> Pool2d<T> {
    /// The greatest element of each window, or NaN if it has one.
    pub fn max(x: &Tensor<T>, kernel: impl Into<PerAxis>) -> Self {
        Self { x: x.clone(), options: Options::new(true, kernel.into()) }
    }

    /// The mean of each window, summed in f32 and rounded once.
    pub fn avg(x: &Tensor<T>, kernel: impl Into<PerAxis>) -> Self {
        Self { x: x.clone(), options: Options::new(false, kernel.into()) }
    }

    /// The distance between windows; the kernel's size by default.
    pub fn stride(mut self, stride: impl Into<PerAxis>) -> Self {
        self.options.stride = stride.into();
        self
    }

    /// The padding at each end of an axis, at most half the kernel; 0 by default.
    pub fn padding(mut self, padding: impl Into<PerAxis>) -> Self {
        self.options.padding = padding.into();
        self
    }

    /// The distance between a window's elements, for [`max`](Self::max); 1 by default.
    pub fn dilation(mut self, dilation: impl Into<PerAxis>) -> Self {
        self.options.dilation = dilation.into();
        self
    }

    /// Keeps a last window that reaches past the end, unless it starts in the padding.
    pub fn ceil_mode(mut self) -> Self {
        self.options.ceil_mode = true;
        self
    }

    /// Whether a mean counts the padding as zeros, which it does by default.
    pub fn count_include_pad(mut self, counts: bool) -> Self {
        self.options.counts_padding = counts;
        self
    }

    /// Computes the result into a new tensor, channels-last if the input is.
    pub fn run(&self) -> Result<Tensor<T>> {
        let (op, method) = match (self.options.is_max, self.options.counts_padding) {
            (true, _) => ("max_pool2d", Method::Max),
            (false, true) => ("avg_pool2d", Method::PaddedMean),
            (false, false) => ("avg_pool2d", Method::Mean),
        };
        let refuse = |cause| Error::invalid(op, format!("input {:?}: {cause}", self.x.shape()));
        resample(&self.x, method, self.options.rules(self.x.shape()).map_err(refuse)?)
    }
}

impl Options {
    fn new(is_max: bool, kernel: PerAxis) -> Self {
        let (stride, padding, dilation) = (kernel.clone(), 0.into(), 1.into());
        Self { is_max, kernel, stride, padding, dilation, ceil_mode: false, counts_padding: true }
    }

    /// The error is the cause alone.
    fn rules(&self, shape: &[usize]) -> Result<[Rule; 2], String> {
        let (lens, kernels) = (plane(shape)?, self.kernel.resolve("kernel", 2, 1)?);
        let (strides, paddings) =
            (self.stride.resolve("stride", 2, 1)?, self.padding.resolve("padding", 2, 0)?);
        let dilations = self.dilation.resolve("dilation", 2, 1)?;
        if !self.is_max && dilations != [1, 1] {
            return Err("a mean takes no dilation".into());
        }
        let rule = |axis: usize| {
            let [len, kernel, step, padding, dilation] =
                [lens, kernels, strides, paddings, dilations].map(|pair| pair[axis]);
            if padding > kernel / 2 {
                return Err(format!("padding {padding} is more than half of kernel {kernel}"));
            }
            let (reach, overhang) =
                ((kernel - 1) * dilation + 1, if self.ceil_mode { step - 1 } else { 0 });
            let room = (len + 2 * padding + overhang).checked_sub(reach).ok_or_else(|| {
                format!("kernel {kernel} with dilation {dilation} is longer than {len} with padding {padding}")
            })?;
            let outputs = (room / step + 1).min((len + padding).div_ceil(step));
            Ok(Rule { outputs, step, lead: padding as i64, divisor: 1, reach, dilation })
        };
        Ok([rule(0)?, rule(1)?])
    }
}

impl<T: Float> fmt::Debug for Pool2d<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pool2d<{}>({:?}, {:?})", T::DTYPE, self.x.shape(), self.options)
    }
}
