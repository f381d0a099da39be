//! Moves [`Array`]s to and from device tensors of any type.

use std::any::Any;
use std::ops::Range;

use anyhow::{Context, Result};
use warpsmith::{AnyTensor, Bool, Device, DeviceKind, Element, Tensor, bf16, f16, with_tensor};
use warpsmith_device::dispatch::ElementType;
use warpsmith_device::with_element;

use crate::array::element_count;
use crate::{Array, View};

/// What a case needs of an [`AnyTensor`].
pub trait CaseTensor: Sized {
    /// Copies `array` to `device`.
    fn upload(device: &Device, array: &Array) -> Result<Self>;

    /// The tensor, which must hold `T`.
    fn typed<T: Element>(&self) -> Result<&Tensor<T>>;

    /// Copies every element to the host.
    fn download(&self) -> Result<Array>;

    /// Copies the elements at some consecutive row-major positions to the host.
    fn download_range(&self, range: Range<usize>) -> Result<Vec<f64>>;

    /// Another view of the same storage.
    fn view(&self, view: &View) -> Result<Self>;
}

impl CaseTensor for AnyTensor {
    fn upload(device: &Device, array: &Array) -> Result<Self> {
        with_element!(array.dtype(), T => upload::<T>(device, array))
    }

    fn typed<T: Element>(&self) -> Result<&Tensor<T>> {
        self.downcast()
            .with_context(|| format!("types differ: {} where {} is needed", self.dtype(), T::DTYPE))
    }

    fn download(&self) -> Result<Array> {
        Ok(Array::new(self.dtype(), self.shape(), to_f64(self)?))
    }

    fn download_range(&self, range: Range<usize>) -> Result<Vec<f64>> {
        if range == (0..element_count(self.shape())) {
            return to_f64(self);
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
            values.extend(to_f64(&self.view(&View { shape, strides, offset })?)?);
        }
        Ok(values)
    }

    fn view(&self, View { shape, strides, offset }: &View) -> Result<Self> {
        Ok(with_tensor!(self, tensor => tensor.as_strided(shape, strides, *offset)?.into()))
    }
}

fn to_f64(tensor: &AnyTensor) -> Result<Vec<f64>> {
    Ok(match tensor {
        AnyTensor::F32(tensor) => tensor.to_vec()?.into_iter().map(f64::from).collect(),
        AnyTensor::F16(tensor) => tensor.to_vec()?.into_iter().map(f64::from).collect(),
        AnyTensor::BF16(tensor) => tensor.to_vec()?.into_iter().map(f64::from).collect(),
        AnyTensor::I32(tensor) => tensor.to_vec()?.into_iter().map(f64::from).collect(),
        AnyTensor::I64(tensor) => tensor.to_vec()?.into_iter().map(|v| v as f64).collect(),
        AnyTensor::U8(tensor) => tensor.to_vec()?.into_iter().map(f64::from).collect(),
        AnyTensor::Bool(tensor) => tensor.to_vec()?.into_iter().map(|v| v.get().into()).collect(),
    })
}

/// `value`, which a `T` holds exactly.
pub(crate) fn narrow<T: Element>(value: f64) -> T {
    fn same<T: Element>(value: impl Any) -> T {
        *(&value as &dyn Any).downcast_ref().expect("each type has its own `DType`")
    }
    match T::DTYPE.element_type() {
        ElementType::F32 => same(value as f32),
        ElementType::F16 => same(f16::from_f32(value as f32)),
        ElementType::BF16 => same(bf16::from_f32(value as f32)),
        ElementType::I32 => same(value as i32),
        ElementType::I64 => same(value as i64),
        ElementType::U8 => same(value as u8),
        ElementType::Bool => same(Bool::from(value != 0.0)),
    }
}

fn upload<T: Element>(device: &Device, array: &Array) -> Result<AnyTensor> {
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
