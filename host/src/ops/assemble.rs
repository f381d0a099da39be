//! Tensors put together from parts of others: `cat`, `pad` and `index_select`.

use std::borrow::Borrow;

use crate::backend::{cpu, gpu};
use crate::plan::gather::Selection;
use crate::tensor::{Dims, Layout};
use crate::{Element, Error, Result, Tensor};

/// The type of an index tensor: `i32` or `i64`.
pub trait IndexElement: Element + Into<i64> {}

impl IndexElement for i32 {}
impl IndexElement for i64 {}

impl<T: Element> Tensor<T> {
    /// Joins `parts` along `axis`. Their other axes must agree.
    ///
    /// ```
    /// use warpsmith::{Device, Tensor};
    ///
    /// let x = Tensor::from_slice(&Device::best()?, &[1, 2, 3, 4], [2, 2])?;
    /// assert_eq!(Tensor::cat(&[&x, &x.t()?], 1)?.to_vec()?, [1, 2, 1, 3, 3, 4, 2, 4]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn cat(parts: &[impl Borrow<Self>], axis: isize) -> Result<Self> {
        const OP: &str = "cat";
        let parts = || parts.iter().map(Borrow::borrow);
        let first =
            parts().next().ok_or_else(|| Error::invalid(OP, "there are no tensors to join"))?;
        let at = first.layout().axis(OP, axis)?;

        let mut shape = Dims::from_slice(first.shape());
        shape[at] = 0;
        for part in parts() {
            first.device().ensure_same(OP, part.device())?;
            let agrees = |i: usize| i == at || part.shape()[i] == shape[i];
            if part.rank() != first.rank() || !(0..first.rank()).all(agrees) {
                let (ours, theirs) = (first.shape(), part.shape());
                return Err(Error::invalid(
                    OP,
                    format!("shapes {ours:?} and {theirs:?} differ outside axis {axis}"),
                ));
            }
            shape[at] = shape[at].saturating_add(part.shape()[at]);
        }
        Layout::contiguous(OP, &shape)?;

        // SAFETY: the parts cover the axis.
        let mut joined = unsafe { Self::uninit(first.device(), shape) }?;
        let mut start = 0;
        for part in parts() {
            joined.narrow_mut(axis, start, part.shape()[at])?.copy_from(part)?;
            start += part.shape()[at];
        }
        Ok(joined)
    }

    /// Surrounds the tensor with `value`. `widths` has a `[before, after]` for each of the last
    /// axes, in the order of the shape.
    ///
    /// ```
    /// use warpsmith::{Device, Tensor};
    ///
    /// let x = Tensor::from_slice(&Device::best()?, &[1, 2, 3, 4], [2, 2])?;
    /// assert_eq!(x.pad(&[[1, 0]], 9)?.to_vec()?, [9, 1, 2, 9, 3, 4]);
    /// assert_eq!(x.pad(&[[0, 1], [2, 2]], 0)?.shape(), [3, 6]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn pad(&self, widths: &[[usize; 2]], value: T) -> Result<Self> {
        const OP: &str = "pad";
        let Some(first_axis) = self.rank().checked_sub(widths.len()) else {
            return Err(Error::invalid(
                OP,
                format!("widths {widths:?} name more axes than shape {:?} has", self.shape()),
            ));
        };
        let mut shape = Dims::from_slice(self.shape());
        for (size, &[before, after]) in shape[first_axis..].iter_mut().zip(widths) {
            *size = size.saturating_add(before).saturating_add(after);
        }
        Layout::contiguous(OP, &shape)?;

        // SAFETY: each axis in turn has its borders filled, and the copy writes what is left.
        let mut padded = unsafe { Self::uninit(self.device(), shape) }?;
        let mut rest = padded.view_mut()?;
        for (axis, &[before, after]) in (first_axis..).zip(widths) {
            let (len, axis) = (self.shape()[axis], axis as isize);
            rest.reborrow().narrow(axis, 0, before)?.fill(value)?;
            rest.reborrow().narrow(axis, before + len, after)?.fill(value)?;
            rest = rest.narrow(axis, before, len)?;
        }
        rest.copy_from(self)?;
        Ok(padded)
    }

    /// The slices along `axis` that the vector `indices` names, in its order.
    ///
    /// An index that is negative or past the end is an error. To find that out the call waits for
    /// the device, so it cannot be part of a [`Graph`](crate::Graph).
    ///
    /// ```
    /// use warpsmith::{Device, Tensor};
    ///
    /// let device = Device::best()?;
    /// let table = Tensor::from_slice(&device, &[0.0f32, 0.5, 1.0, 1.5, 2.0, 2.5], [3, 2])?;
    /// let tokens = Tensor::from_slice(&device, &[2, 0, 2], [3])?;
    /// assert_eq!(table.index_select(0, &tokens)?.to_vec()?, [2.0, 2.5, 0.0, 0.5, 2.0, 2.5]);
    /// assert!(table.index_select(1, &tokens).is_err());
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn index_select<I: IndexElement>(&self, axis: isize, indices: &Tensor<I>) -> Result<Self> {
        const OP: &str = "index_select";
        self.device().ensure_same(OP, indices.device())?;
        let at = self.layout().axis(OP, axis)?;
        let &[count] = indices.shape() else {
            let cause = format!(
                "the indices into shape {:?} have shape {:?}, not one axis",
                self.shape(),
                indices.shape()
            );
            return Err(Error::invalid(OP, cause));
        };
        let mut shape = Dims::from_slice(self.shape());
        let len = std::mem::replace(&mut shape[at], count);
        Layout::contiguous(OP, &shape)?;
        let check_on_host = || {
            let indices = indices.to_vec()?.into_iter().map(Into::into);
            let Some((place, index)) =
                indices.enumerate().find(|&(_, index): &(_, i64)| index as usize >= len)
            else {
                return Ok(());
            };
            let cause = format!(
                "index {index}, at place {place}, is out of range for axis {axis} of shape {:?}",
                self.shape()
            );
            Err(Error::invalid(OP, cause))
        };
        if self.is_empty() || count == 0 {
            check_on_host()?;
            return Self::zeros(self.device(), shape);
        }

        // SAFETY: either backend writes every element.
        let mut selected = unsafe { Self::uninit(self.device(), shape) }?;
        let selection = Selection::new(self.layout(), at, indices.layout());
        if self.device().gpu().is_none() {
            check_on_host()?;
            cpu::gather::run(self, &selection, indices, &mut selected)?;
        } else if !gpu::gather::run(self, selection, indices, &mut selected)? {
            check_on_host()?;
        }
        Ok(selected)
    }
}
