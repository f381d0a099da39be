//! Other arrangements of the same storage. Axes count from the end when they are negative.

use smallvec::SmallVec;
use warpsmith_device::Element;

use super::{Layout, MAX_RANK, Tensor};
use crate::Result;

impl<T: Element> Tensor<T> {
    /// The same elements, in row-major order, in another shape. One size may be -1, and is then
    /// inferred. As in PyTorch this is a view where strides can express it, and else a copy.
    ///
    /// ```
    /// # use warpsmith::{Device, Tensor};
    /// let x = Tensor::<f32>::zeros(&Device::cpu(), [2, 3, 4])?;
    /// assert_eq!(x.reshape([-1, 4])?.shape(), [6, 4]);
    /// assert_eq!(x.reshape([x.len()])?.shape(), [24]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn reshape<N: Copy + TryInto<i128>>(&self, shape: impl AsRef<[N]>) -> Result<Self> {
        let target = self.layout.infer_shape(&widen(shape.as_ref()))?;
        match self.layout.reshape(&target) {
            Some(layout) => Ok(self.with_layout(layout)),
            None => Ok(self.copy_to(&self.device)?.with_layout(target)),
        }
    }

    /// The view whose axis `i` is axis `order[i]` of this tensor.
    pub fn permute(&self, order: impl AsRef<[isize]>) -> Result<Self> {
        Ok(self.with_layout(self.layout.permute(order.as_ref())?))
    }

    /// The view with axes `a` and `b` swapped.
    pub fn transpose(&self, a: isize, b: isize) -> Result<Self> {
        Ok(self.with_layout(self.layout.transpose(a, b)?))
    }

    /// The view with the last two axes swapped: the transpose of a matrix, or of each in a batch.
    pub fn t(&self) -> Result<Self> {
        self.transpose(-2, -1)
    }

    /// The view of `len` positions along `axis`, from `start`.
    pub fn narrow(&self, axis: isize, start: usize, len: usize) -> Result<Self> {
        Ok(self.with_layout(self.layout.narrow(axis, start, len)?))
    }

    /// The view of position `index` (from the end if negative) along `axis`, without that axis.
    pub fn select(&self, axis: isize, index: isize) -> Result<Self> {
        Ok(self.with_layout(self.layout.select(axis, index)?))
    }

    /// The view without `axis` if that has size 1; otherwise, as in PyTorch, the tensor as it is.
    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        Ok(self.with_layout(self.layout.squeeze(axis)?))
    }

    /// The view with a new axis of size 1, at position `axis` of the result.
    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        Ok(self.with_layout(self.layout.unsqueeze(axis)?))
    }

    /// The view that repeats axes of size 1, and new leading axes, to fill `shape`.
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        Ok(self.with_layout(self.layout.broadcast_to("broadcast_to", shape.as_ref())?))
    }

    /// Any view of the storage: element `index` is at `offset + Σ index[i] * strides[i]`, counted
    /// in elements from the start of the storage.
    ///
    /// ```
    /// # use warpsmith::{Device, Tensor};
    /// let signal = Tensor::from_slice(&Device::cpu(), &[1, 2, 3, 4], [4])?;
    /// let windows = signal.as_strided([3, 2], [1, 1], 0)?;
    /// assert_eq!(windows.to_vec()?, [1, 2, 2, 3, 3, 4]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an element would lie outside the storage.
    pub fn as_strided(
        &self,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[usize]>,
        offset: usize,
    ) -> Result<Self> {
        let capacity = self.storage.len::<T>();
        Ok(self.with_layout(Layout::strided(shape.as_ref(), strides.as_ref(), offset, capacity)?))
    }
}

/// Sizes of any integer type, so that both `[-1, 4]` and `[rows, 4]` are shapes.
pub(super) fn widen<N: Copy + TryInto<i128>>(sizes: &[N]) -> SmallVec<[i128; MAX_RANK]> {
    sizes.iter().map(|&size| size.try_into().unwrap_or(i128::MAX)).collect()
}
