//! Tensors joined from others.

use std::borrow::Borrow;

use crate::tensor::{Dims, Layout};
use crate::{Element, Error, Result, Tensor};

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

    /// Joins `parts`, of one shape, along a new axis at position `axis` of the result.
    pub fn stack(parts: &[impl Borrow<Self>], axis: isize) -> Result<Self> {
        const OP: &str = "stack";
        let parts = || parts.iter().map(Borrow::borrow);
        let first =
            parts().next().ok_or_else(|| Error::invalid(OP, "there are no tensors to join"))?;
        if let Some(other) = parts().find(|part| part.shape() != first.shape()) {
            return Err(Error::invalid(
                OP,
                format!("shapes {:?} and {:?} differ", first.shape(), other.shape()),
            ));
        }
        Self::cat(&parts().map(|part| part.unsqueeze(axis)).collect::<Result<Vec<_>>>()?, axis)
    }
}
