//! Conversion to and from the `ndarray` crate's arrays.

use ndarray::{ArrayD, ArrayRef, Dimension};
use warpsmith_device::Element;

use crate::backend::try_zeroed_vec;
use crate::{Device, Error, Result, Tensor};

impl<T: Element> Tensor<T> {
    /// A copy of an `ndarray` array or view, whatever its strides. Needs the feature `ndarray`.
    ///
    /// ```
    /// use warpsmith::{Device, Tensor};
    ///
    /// let array = ndarray::array![[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]];
    /// let mirrored = array.slice(ndarray::s![.., ..;-1]);
    /// let tensor = Tensor::from_ndarray(&Device::best()?, &mirrored)?;
    /// assert_eq!(tensor.to_vec()?, [3.0, 2.0, 1.0, 6.0, 5.0, 4.0]);
    /// assert_eq!(tensor.t()?.to_ndarray()?, mirrored.t().into_dyn());
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn from_ndarray<D: Dimension>(device: &Device, array: &ArrayRef<T, D>) -> Result<Self> {
        if let Some(elements) = array.as_slice() {
            return Self::from_slice(device, elements, array.shape());
        }
        let mut elements = try_zeroed_vec(array.len())?;
        elements.iter_mut().zip(array.iter()).for_each(|(to, from)| *to = *from);
        Self::from_slice(device, &elements, array.shape())
    }

    /// A row-major copy as an `ndarray` array. Needs the feature `ndarray`.
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.shape(), self.to_vec()?)
            .map_err(|cause| Error::invalid("to_ndarray", cause))
    }
}
