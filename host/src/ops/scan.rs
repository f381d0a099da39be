//! Running sums.

use crate::backend::{cpu, gpu};
use crate::problem::reduce::Fold;
use crate::problem::scan::Scan;
use crate::{Element, Result, Tensor};

impl<T: Element> Tensor<T> {
    /// The sum up to each element along `axis`, that element included. Floats are summed in f32, and
    /// each result is rounded once. Other types give i64.
    ///
    /// ```
    /// # use warpsmith::{Device, Tensor};
    /// let lengths = Tensor::<i32>::from_slice(&Device::best()?, &[3, 1, 4], [3])?;
    /// assert_eq!(lengths.cumsum(0)?.to_vec()?, [3i64, 4, 8]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn cumsum(&self, axis: isize) -> Result<Tensor<T::Total>> {
        let layout = self.layout().with_an_axis()?;
        let axis = layout.axis("cumsum", axis)?;
        self.scan(Scan::new(layout.shape(), axis..axis + 1, Fold::Sum, true), self.shape())
    }

    /// The results of `scan`, in `shape`. Either that is empty, or this tensor is not.
    pub(super) fn scan(&self, scan: Scan, shape: &[usize]) -> Result<Tensor<T::Total>> {
        let x = self.contiguous()?;
        // SAFETY: either backend writes every element.
        unsafe {
            Tensor::written(x.device(), shape, |mut y| {
                match x.device().gpu() {
                    Some(gpu) => gpu::scan::run(&x.reading(), scan, gpu, &y)?,
                    None => cpu::scan::run(&x.reading(), scan, &mut y),
                }
                Ok(())
            })
        }
    }
}
