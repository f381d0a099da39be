//! Planes of a given size, from planes of any.

use warpsmith_kernels::resample::Method;

use super::{Rule, ensure_sizes, plane, resample};
use crate::{Error, Float, Result, Tensor};

/// How [`Tensor::interpolate`] finds a value between the inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// Output `o` is input `o * inputs / outputs`, rounded down.
    Nearest,
    /// Linear along each axis, with the outer edges of the first and last elements aligned.
    Linear,
    /// The same with their centres aligned: PyTorch's `align_corners=True`.
    LinearAlignCorners,
}

impl<T: Float> Tensor<T> {
    /// Resizes `[N, C, H, W]` to two sizes, or `[N, C, L]` to one, as PyTorch's `interpolate`.
    ///
    /// ```
    /// use warpsmith::{Device, Interpolation, Tensor};
    ///
    /// let x = Tensor::from_slice(&Device::best()?, &[0.0f32, 4.0], [1, 1, 1, 2])?;
    /// assert_eq!(x.interpolate([1, 4], Interpolation::Nearest)?.to_vec()?, [0.0, 0.0, 4.0, 4.0]);
    /// assert_eq!(x.interpolate([1, 4], Interpolation::Linear)?.to_vec()?, [0.0, 1.0, 3.0, 4.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn interpolate(&self, size: impl AsRef<[usize]>, how: Interpolation) -> Result<Self> {
        const OP: &str = "interpolate";
        let method = if how == Interpolation::Nearest { Method::Nearest } else { Method::Linear };
        let rule = |inputs: usize, outputs: usize| match how {
            Interpolation::Nearest => proportional(inputs, outputs),
            Interpolation::Linear => Rule {
                lead: outputs as i64 - inputs as i64,
                outputs,
                ..proportional(2 * inputs, 2 * outputs)
            },
            Interpolation::LinearAlignCorners => {
                Rule { outputs, ..proportional(inputs - 1, (outputs - 1).max(1)) }
            }
        };
        match (size.as_ref(), self.rank()) {
            (&[len], 3) => self.unsqueeze(2)?.resize(OP, [1, len], method, rule)?.squeeze(2),
            (&[height, width], 4) => self.resize(OP, [height, width], method, rule),
            (size, _) => Err(Error::invalid(
                OP,
                format!(
                    "input {:?}, size {size:?}: rank 4 takes two sizes, and rank 3 one",
                    self.shape()
                ),
            )),
        }
    }

    /// The means over `size` even shares of each plane of `[N, C, H, W]` or `[C, H, W]`, as PyTorch's
    /// `adaptive_avg_pool2d`. An input that two shares touch counts in both.
    pub fn adaptive_avg_pool2d(&self, size: [usize; 2]) -> Result<Self> {
        if size == [1, 1] && plane(self.shape()).is_ok() {
            return self.mean_keepdim([-2, -1]);
        }
        self.resize("adaptive_avg_pool2d", size, Method::AdaptiveMean, proportional)
    }

    fn resize(
        &self,
        op: &'static str,
        size: [usize; 2],
        method: Method,
        rule: impl Fn(usize, usize) -> Rule,
    ) -> Result<Self> {
        let inputs = ensure_sizes("the size", size).and(plane(self.shape())).map_err(|cause| {
            Error::invalid(op, format!("input {:?}, size {size:?}: {cause}", self.shape()))
        })?;
        resample(self, method, [0, 1].map(|axis| rule(inputs[axis], size[axis])))
    }
}

/// Places output `o` at input `o * inputs / outputs`.
fn proportional(inputs: usize, outputs: usize) -> Rule {
    Rule { outputs, step: inputs, lead: 0, divisor: outputs, reach: 0, dilation: 1 }
}
