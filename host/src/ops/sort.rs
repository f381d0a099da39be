//! Stable sorts, and the first elements of one.

use warpsmith_kernels::sort::Order;

use crate::backend::{cpu, gpu};
use crate::problem::sort::{MAX_LEN, Sorting};
use crate::tensor::{Dims, Layout, Reading, Writing};
use crate::{Element, Error, Result, Tensor};

/// # Sorting
///
/// Each gives the elements in order, and their indices along the axis. Equal elements keep their
/// order. NaN is the largest value, and the two zeros are equal. An axis has at most 2^30 elements.
///
/// ```
/// use warpsmith::{Device, Tensor};
///
/// let x = Tensor::from_slice(&Device::best()?, &[2.0f32, 7.0, 1.0, 7.0], [4])?;
/// let (values, indices) = x.topk(3, 0)?;
/// assert_eq!((values.to_vec()?, indices.to_vec()?), (vec![7.0, 7.0, 2.0], vec![1, 3, 0]));
/// # Ok::<(), warpsmith::Error>(())
/// ```
impl<T: Element> Tensor<T> {
    /// Along `axis`, from the smallest up.
    pub fn sort(&self, axis: isize) -> Result<(Self, Tensor<i64>)> {
        self.sorted("sort", axis, None, false)
    }

    /// Along `axis`, from the largest down.
    pub fn sort_descending(&self, axis: isize) -> Result<(Self, Tensor<i64>)> {
        self.sorted("sort", axis, None, true)
    }

    /// The first `k` of [`sort_descending`](Self::sort_descending).
    pub fn topk(&self, k: usize, axis: isize) -> Result<(Self, Tensor<i64>)> {
        self.sorted("topk", axis, Some(k), true)
    }

    /// The first `k` of [`sort`](Self::sort).
    pub fn topk_smallest(&self, k: usize, axis: isize) -> Result<(Self, Tensor<i64>)> {
        self.sorted("topk", axis, Some(k), false)
    }

    fn sorted(
        &self,
        op: &'static str,
        axis: isize,
        k: Option<usize>,
        descending: bool,
    ) -> Result<(Self, Tensor<i64>)> {
        let (axis, shape) = result_shape(op, self.layout(), axis, k)?;
        // SAFETY: a sort writes every value and every index.
        let (mut values, mut indices) = unsafe {
            (Self::uninit(self.device(), &shape)?, Tensor::uninit(self.device(), &shape)?)
        };
        if !values.is_empty() {
            run(
                &self.reading(),
                axis,
                descending,
                [values.view_mut()?.writing(), indices.view_mut()?.writing()],
            )?;
        }
        Ok((values, indices))
    }
}

/// The position of `axis`, and the shape with `k` elements along it.
fn result_shape(
    op: &'static str,
    x: &Layout,
    axis: isize,
    k: Option<usize>,
) -> Result<(usize, Dims)> {
    let layout = x.with_an_axis()?;
    let at = layout.axis(op, axis)?;
    let (len, mut shape) = (layout.shape()[at], Dims::from_slice(layout.shape()));
    shape[at] = k.unwrap_or(len);
    let refuse = |cause: String| {
        Err(Error::invalid(op, format!("axis {axis} of shape {:?} {cause}", x.shape())))
    };
    if shape[at] > len {
        return refuse(format!("has fewer elements than k, which is {}", shape[at]));
    }
    if len > MAX_LEN {
        return refuse(format!("is longer than the limit, {MAX_LEN}"));
    }
    if x.rank() == 0 && shape[at] == 1 {
        shape.clear();
    }
    Ok((at, shape))
}

fn run(x: &Reading, axis: usize, descending: bool, results: [Writing; 2]) -> Result<()> {
    let layouts = [&x.layout.with_an_axis()?, &results[0].layout.with_an_axis()?];
    let sorting = Sorting::new(Order { dtype: x.dtype, descending }, layouts, axis);
    match x.device.gpu() {
        Some(_) => gpu::sort::run(x, &sorting, results),
        None => cpu::sort::run(x, &sorting, results),
    }
}
