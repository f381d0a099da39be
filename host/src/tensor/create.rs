//! Constructors.

use std::sync::Arc;

use warpsmith_device::{Element, Float, Number};
use warpsmith_kernels::elementwise::{convert, convert_integers};

use super::{Layout, Scalar, Storage, Tensor, random};
use crate::backend::{Access, Backend, Buffer, try_zeroed_vec};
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
        if device.has_allocator() {
            return Self::full(device, shape, T::zeroed());
        }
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
        let buffer = device.allocate(T::DTYPE, layout.shape(), Backend::allocate)?;
        Ok(Self::from_buffer(device, buffer, layout))
    }

    /// `buffer` holds the elements of `layout`, which is contiguous and starts at 0.
    #[inline]
    pub(crate) fn from_buffer(device: &Device, buffer: Buffer, layout: Layout) -> Self {
        let storage = Storage { buffer, bytes: layout.len() * size_of::<T>(), borrowed: None };
        Self::new_handle(device.clone(), Arc::new(storage), layout)
    }

    /// `buffer` is another library's, and spans `layout`, which starts at 0.
    #[inline]
    pub(crate) fn borrowing(
        device: &Device,
        buffer: Buffer,
        layout: Layout,
        access: Access,
    ) -> Self {
        let bytes = layout.span() * size_of::<T>();
        let storage = Storage { buffer, bytes, borrowed: Some(access) };
        Self::new_handle(device.clone(), Arc::new(storage), layout)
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

impl<T: Number> Tensor<T> {
    /// The vector `start`, `start + step` and so on, up to `end` and without it. Floats are worked
    /// out in f64, and then rounded.
    ///
    /// ```
    /// # use warpsmith::{Device, Tensor};
    /// let device = Device::best()?;
    /// assert_eq!(Tensor::<i64>::arange(&device, 5, 0, -2)?.to_vec()?, [5, 3, 1]);
    /// assert_eq!(Tensor::<f32>::arange(&device, 0.0, 1.0, 0.5)?.to_vec()?, [0.0, 0.5]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `step` is 0 or leads away from `end`, or a number is not finite.
    pub fn arange(
        device: &Device,
        start: T::Scalar,
        end: T::Scalar,
        step: T::Scalar,
    ) -> Result<Self> {
        const OP: &str = "arange";
        let range = [start, end, step].map(Scalar::of);
        let len = steps(range).ok_or_else(|| {
            Error::invalid(OP, format!("steps of {step} do not lead from {start} to {end}"))
        })?;
        let element = |i: usize| match range {
            [Scalar::Whole(start), _, Scalar::Whole(step)] => {
                convert_integers(&[start.wrapping_add(step.wrapping_mul(i as i64))])
            }
            [start, _, step] => {
                convert([(f64::from(start.real()) + i as f64 * f64::from(step.real())) as f32])
            }
        };
        Self::generate(device, &Layout::contiguous(OP, &[len])?, |elements| {
            elements.iter_mut().enumerate().for_each(|(i, to)| [*to] = element(i));
        })
    }
}

/// How many steps of the third number lead from the first to the second, if any do.
fn steps(range: [Scalar; 3]) -> Option<usize> {
    if let Scalar::Whole(_) = range[0] {
        let [start, end, step] = range.map(|number| i128::from(number.whole()));
        let leads = step != 0 && (end - start).signum() != -step.signum();
        return leads.then(|| end.abs_diff(start).div_ceil(step.unsigned_abs()) as usize);
    }
    let [start, end, step] = range.map(|number| f64::from(number.real()));
    let count = (end - start) / step;
    // 0.3 / 0.1 is just over 3 in f32. A step that only rounding keeps short of the end is not taken.
    let slack = (start.abs().max(end.abs()) / step.abs() * f64::from(f32::EPSILON)).min(0.25);
    (count.is_finite() && step.is_finite() && count >= 0.0)
        .then(|| ((count - slack).ceil() as usize).max((count > 0.0).into()))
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
