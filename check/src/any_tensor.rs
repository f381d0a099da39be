//! Device tensors whose element type is known only at run time.

use std::any::Any;
use std::ops::Range;

use anyhow::{Context, Result, bail};
use warpsmith::{DType, Device, DeviceKind, Element, Tensor, bf16, f16};

use crate::array::element_count;
use crate::{Array, View};

/// A [`Tensor`] of any element type.
#[derive(Clone)]
#[allow(missing_docs, reason = "each variant is named after its type")]
pub enum AnyTensor {
    F32(Tensor<f32>),
    F16(Tensor<f16>),
    BF16(Tensor<bf16>),
    I32(Tensor<i32>),
    I64(Tensor<i64>),
}

/// Evaluates `$body` with `$tensor` bound to the typed tensor inside an [`AnyTensor`].
#[macro_export]
macro_rules! with_tensor {
    ($any:expr, $tensor:ident => $body:expr) => {
        match $any {
            $crate::AnyTensor::F32($tensor) => $body,
            $crate::AnyTensor::F16($tensor) => $body,
            $crate::AnyTensor::BF16($tensor) => $body,
            $crate::AnyTensor::I32($tensor) => $body,
            $crate::AnyTensor::I64($tensor) => $body,
        }
    };
}

impl<T: Element> From<Tensor<T>> for AnyTensor {
    fn from(tensor: Tensor<T>) -> Self {
        fn same<U: Element>(tensor: &dyn Any) -> Tensor<U> {
            tensor.downcast_ref().cloned().expect("each DType stands for one type")
        }
        match T::DTYPE {
            DType::F32 => Self::F32(same(&tensor)),
            DType::F16 => Self::F16(same(&tensor)),
            DType::BF16 => Self::BF16(same(&tensor)),
            DType::I32 => Self::I32(same(&tensor)),
            _ => Self::I64(same(&tensor)),
        }
    }
}

impl AnyTensor {
    /// Copies `array` to `device`.
    pub fn upload(device: &Device, array: &Array) -> Result<Self> {
        match array.dtype() {
            DType::F32 => upload(device, array, |v| v as f32),
            DType::F16 => upload(device, array, |v| f16::from_f32(v as f32)),
            DType::BF16 => upload(device, array, |v| bf16::from_f32(v as f32)),
            DType::I32 => upload(device, array, |v| v as i32),
            DType::I64 => upload(device, array, |v| v as i64),
            other => bail!("cannot upload {other} values"),
        }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        fn of<T: Element>(_: &Tensor<T>) -> DType {
            T::DTYPE
        }
        with_tensor!(self, tensor => of(tensor))
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        with_tensor!(self, tensor => tensor.shape())
    }

    /// The tensor, if its elements are `T`.
    pub fn typed<T: Element>(&self) -> Result<&Tensor<T>> {
        with_tensor!(self, tensor => (tensor as &dyn Any).downcast_ref())
            .with_context(|| format!("types differ: {} where {} is needed", self.dtype(), T::DTYPE))
    }

    /// Copies every element to the host.
    pub fn download(&self) -> Result<Array> {
        Ok(Array::new(self.dtype(), self.shape(), self.to_f64()?))
    }

    /// Copies the elements at some consecutive row-major positions to the host.
    pub(crate) fn download_range(&self, range: Range<usize>) -> Result<Vec<f64>> {
        if range == (0..element_count(self.shape())) {
            return self.to_f64();
        }
        let row_len = self.shape().last().copied().unwrap_or(1);
        let strides = with_tensor!(self, tensor => tensor.strides());
        let mut values = Vec::with_capacity(range.len());
        while values.len() < range.len() {
            let start = range.start + values.len();
            let mut offset = with_tensor!(self, tensor => tensor.offset());
            let mut rest = start;
            for (size, stride) in self.shape().iter().zip(strides).rev() {
                offset += rest % size * stride;
                rest /= size;
            }
            let shape = vec![(row_len - start % row_len).min(range.end - start)];
            let strides = vec![strides.last().copied().unwrap_or(1)];
            values.extend(self.view(&View { shape, strides, offset })?.to_f64()?);
        }
        Ok(values)
    }

    /// Another view of the same storage.
    pub(crate) fn view(&self, View { shape, strides, offset }: &View) -> Result<Self> {
        Ok(with_tensor!(self, tensor => tensor.as_strided(shape, strides, *offset)?.into()))
    }

    fn to_f64(&self) -> Result<Vec<f64>> {
        Ok(match self {
            Self::F32(tensor) => tensor.to_vec()?.into_iter().map(f64::from).collect(),
            Self::F16(tensor) => tensor.to_vec()?.into_iter().map(f64::from).collect(),
            Self::BF16(tensor) => tensor.to_vec()?.into_iter().map(f64::from).collect(),
            Self::I32(tensor) => tensor.to_vec()?.into_iter().map(f64::from).collect(),
            Self::I64(tensor) => tensor.to_vec()?.into_iter().map(|v| v as f64).collect(),
        })
    }
}

fn upload<T: Element>(device: &Device, array: &Array, narrow: fn(f64) -> T) -> Result<AnyTensor> {
    let period: Vec<T> = array.period().iter().copied().map(narrow).collect();
    if period.len() == array.len() {
        return Ok(Tensor::from_slice(device, &period, array.shape())?.into());
    }
    // A GPU repeats the period far faster than the bus could bring it; a simulated one does not.
    let maker = if device.info().kind == DeviceKind::Cuda { device } else { &Device::cpu() };
    let (repeats, rest) = (array.len() / period.len(), array.len() % period.len());
    let period = Tensor::from_slice(maker, &period, [period.len()])?;
    let mut flat = Tensor::zeros(maker, [array.len()])?;
    let whole = flat.narrow_mut(0, 0, repeats * period.len())?;
    whole.reshape([repeats, period.len()])?.copy_from(&period)?;
    flat.narrow_mut(0, repeats * period.len(), rest)?.copy_from(&period.narrow(0, 0, rest)?)?;
    Ok(flat.to_device(device)?.reshape(array.shape())?.into())
}
