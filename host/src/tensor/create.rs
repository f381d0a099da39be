//! Constructors.

use std::sync::Arc;

use warpsmith_device::{Element, Float};

use super::{Layout, Storage, Tensor, random};
use crate::backend::{Access, Buffer, try_zeroed_vec};
use crate::{Device, Error, Result};

impl<T: Element> Tensor<T> {
    /// A copy of `data`, which holds the elements in row-major order.
    pub fn from_slice(device: &Device, data: &[T], shape: impl AsRef<[usize]>) -> Result<Self> {
        let layout = Layout::contiguous("from_slice", shape.as_ref())?;
        ensure_fills("from_slice", data.len(), &layout)?;
        // SAFETY: the upload writes every element.
        let mut tensor = unsafe { Self::uninit(device, shape) }?;
        tensor.upload(data)?;
        Ok(tensor)
    }

    /// A tensor of zeros.
    pub fn zeros(device: &Device, shape: impl AsRef<[usize]>) -> Result<Self> {
        let layout = Layout::contiguous("zeros", shape.as_ref())?;
        let buffer = device.backend().allocate_zeroed(layout.len() * size_of::<T>())?;
        Ok(Self::from_buffer(device, buffer, layout))
    }

    /// A tensor whose every element is `value`.
    pub fn full(device: &Device, shape: impl AsRef<[usize]>, value: T) -> Result<Self> {
        let layout = Layout::contiguous("full", shape.as_ref())?;
        // The driver repeats patterns of up to four bytes.
        if size_of::<T>() > 4 {
            return Self::generate(device, &layout, |elements| elements.fill(value));
        }
        // SAFETY: the fill writes every element.
        let tensor = unsafe { Self::uninit(device, shape) }?;
        device.backend().fill(&tensor.operand(Access::Write), bytemuck::bytes_of(&value))?;
        Ok(tensor)
    }

    /// A contiguous tensor whose elements are unwritten.
    ///
    /// # Safety
    /// Every element is written before it is read, or before the tensor reaches a user.
    pub(crate) unsafe fn uninit(device: &Device, shape: impl AsRef<[usize]>) -> Result<Self> {
        let layout = Layout::contiguous("allocating a tensor", shape.as_ref())?;
        let buffer = device.backend().allocate(layout.len() * size_of::<T>())?;
        Ok(Self::from_buffer(device, buffer, layout))
    }

    /// `buffer` holds the elements of `layout`, which is contiguous and starts at 0.
    pub(crate) fn from_buffer(device: &Device, buffer: Buffer, layout: Layout) -> Self {
        let storage = Arc::new(Storage { buffer, bytes: layout.len() * size_of::<T>() });
        Self::new_handle(device.clone(), storage, layout)
    }

    /// A contiguous tensor whose elements `write` sets, all of them, on the host.
    fn generate(device: &Device, layout: &Layout, write: impl FnOnce(&mut [T])) -> Result<Self> {
        // SAFETY: either branch writes every element.
        let mut tensor = unsafe { Self::uninit(device, layout.shape()) }?;
        if device.gpu().is_some() {
            let mut elements = try_zeroed_vec(layout.len())?;
            write(&mut elements);
            tensor.upload(&elements)?;
        } else {
            write(tensor.view_mut()?.host_mut());
        }
        Ok(tensor)
    }
}

impl<T: Float> Tensor<T> {
    /// Samples of the standard normal distribution.
    ///
    /// An element depends only on the seed and its row-major position: not on the device, the shape
    /// or the number of threads. f16 and bf16 get the f32 samples, rounded.
    pub fn randn(device: &Device, shape: impl AsRef<[usize]>, seed: u64) -> Result<Self> {
        let layout = Layout::contiguous("randn", shape.as_ref())?;
        Self::generate(device, &layout, |elements| {
            random::fill_normal(T::FLOAT_TYPE, bytemuck::cast_slice_mut(elements), seed);
        })
    }
}

/// Refuses `len` values for a layout of another size.
pub(crate) fn ensure_fills(op: &'static str, len: usize, layout: &Layout) -> Result<()> {
    if len == layout.len() {
        return Ok(());
    }
    let cause =
        format!("shape {:?} has {} elements, and the data has {len}", layout.shape(), layout.len());
    Err(Error::invalid(op, cause))
}
