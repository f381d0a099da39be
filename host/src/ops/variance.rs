//! The variance, from means and fused passes.

use super::reduce::Reduction;
use crate::{Float, Fused, Result, Tensor};

impl<T: Float> Tensor<T> {
    /// The sum over `axes` of the squared distances from the mean, divided by the number of terms
    /// less `correction`. PyTorch's default is 1, and 0 gives the biased variance. It is computed in
    /// f32, about a mean of twice that precision, and rounded once.
    ///
    /// ```
    /// # use warpsmith::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::best()?, &[1e7f32, 1e7 + 1.0], [2])?;
    /// assert_eq!((x.var([], 0)?.item()?, x.var([], 1)?.item()?), (0.25, 0.5));
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn var(&self, axes: impl AsRef<[isize]>, correction: usize) -> Result<Self> {
        self.variance(axes.as_ref(), correction, |squares, axes| squares.mean(axes))
    }

    /// As [`var`](Self::var), keeping the axes.
    pub fn var_keepdim(&self, axes: impl AsRef<[isize]>, correction: usize) -> Result<Self> {
        self.variance(axes.as_ref(), correction, |squares, axes| squares.mean_keepdim(axes))
    }

    fn variance(
        &self,
        axes: &[isize],
        correction: usize,
        mean: fn(&Tensor<f32>, &[isize]) -> Result<Tensor<f32>>,
    ) -> Result<Self> {
        let terms = Reduction::new("var", self, axes, false)?.terms();
        let mut distances =
            Fused::new(|[x, rough]| x - rough)?.run_as::<f32>([self, &self.mean_keepdim(axes)?])?;
        let excess = distances.mean_keepdim(axes)?;
        distances.sub_in_place(&excess)?;
        distances.sqr_in_place()?;
        let factor = terms as f64 / terms.saturating_sub(correction) as f64;
        Fused::new(|[biased]| biased * factor as f32)?.run_as([&mean(&distances, axes)?])
    }
}
