//! Tensors whose element type is known only at run time.

use std::any::Any;

use warpsmith_device::dispatch::ElementType;
use warpsmith_device::{Bool, DType, Element, bf16, f16};

use super::{Layout, Reading, Tensor};
use crate::backend::{Access, Operand};
use crate::{Device, Result};

/// A [`Tensor`] of any element type.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant is named after its type")]
pub enum AnyTensor {
    F32(Tensor<f32>),
    F16(Tensor<f16>),
    BF16(Tensor<bf16>),
    I32(Tensor<i32>),
    I64(Tensor<i64>),
    U8(Tensor<u8>),
    Bool(Tensor<Bool>),
}

/// Evaluates `$body` with `$tensor` bound to the typed tensor inside an [`AnyTensor`].
#[doc(hidden)]
#[macro_export]
macro_rules! with_tensor {
    ($any:expr, $tensor:ident => $body:expr) => {
        match $any {
            $crate::AnyTensor::F32($tensor) => $body,
            $crate::AnyTensor::F16($tensor) => $body,
            $crate::AnyTensor::BF16($tensor) => $body,
            $crate::AnyTensor::I32($tensor) => $body,
            $crate::AnyTensor::I64($tensor) => $body,
            $crate::AnyTensor::U8($tensor) => $body,
            $crate::AnyTensor::Bool($tensor) => $body,
        }
    };
}

/// For generic code that has matched `T::DTYPE`. Both panic unless `U` is `T`.
impl<T: Element> Tensor<T> {
    pub(crate) fn as_type<U: Element>(&self) -> &Tensor<U> {
        (self as &dyn Any).downcast_ref().expect("each DType stands for one type")
    }

    pub(crate) fn into_type<U: Element>(self) -> Tensor<U> {
        let slot: &mut dyn Any = &mut Some(self);
        slot.downcast_mut().and_then(Option::take).expect("each DType stands for one type")
    }
}

impl<T: Element> From<Tensor<T>> for AnyTensor {
    #[inline]
    fn from(tensor: Tensor<T>) -> Self {
        match T::DTYPE.element_type() {
            ElementType::F32 => Self::F32(tensor.into_type()),
            ElementType::F16 => Self::F16(tensor.into_type()),
            ElementType::BF16 => Self::BF16(tensor.into_type()),
            ElementType::I32 => Self::I32(tensor.into_type()),
            ElementType::I64 => Self::I64(tensor.into_type()),
            ElementType::U8 => Self::U8(tensor.into_type()),
            ElementType::Bool => Self::Bool(tensor.into_type()),
        }
    }
}

impl AnyTensor {
    /// The element type.
    pub fn dtype(&self) -> DType {
        with_tensor!(self, tensor => tensor.dtype())
    }

    /// The device that holds the elements.
    pub fn device(&self) -> &Device {
        with_tensor!(self, tensor => tensor.device())
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout().shape()
    }

    /// The tensor, if its elements are `T`.
    pub fn downcast<T: Element>(&self) -> Option<&Tensor<T>> {
        with_tensor!(self, tensor => (tensor as &dyn Any).downcast_ref())
    }

    pub(crate) fn layout(&self) -> &Layout {
        with_tensor!(self, tensor => tensor.layout())
    }

    /// As [`Tensor::with_layout`].
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        with_tensor!(self, tensor => tensor.with_layout(layout).into())
    }

    pub(crate) fn narrow(&self, axis: isize, start: usize, len: usize) -> Result<Self> {
        Ok(self.with_layout(self.layout().narrow(axis, start, len)?))
    }

    pub(crate) fn contiguous(&self) -> Result<Self> {
        Ok(with_tensor!(self, tensor => tensor.contiguous()?.into()))
    }

    pub(crate) fn reading(&self) -> Reading<'_> {
        with_tensor!(self, tensor => tensor.reading())
    }

    /// As [`Tensor::operand`].
    pub(crate) fn operand(&self, access: Access) -> Operand {
        with_tensor!(self, tensor => tensor.operand(access))
    }
}
