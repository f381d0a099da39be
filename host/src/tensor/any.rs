//! Tensors whose element type is known only at run time.

use std::any::Any;

use warpsmith_device::dispatch::ElementType;
use warpsmith_device::{DType, Element, bf16, f16};

use super::{Layout, Tensor};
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
        }
    };
}

impl<T: Element> From<Tensor<T>> for AnyTensor {
    fn from(tensor: Tensor<T>) -> Self {
        fn same<U: Element>(slot: &mut dyn Any) -> Tensor<U> {
            slot.downcast_mut().and_then(Option::take).expect("each DType stands for one type")
        }
        let slot = &mut Some(tensor);
        match T::DTYPE.element_type() {
            ElementType::F32 => Self::F32(same(slot)),
            ElementType::F16 => Self::F16(same(slot)),
            ElementType::BF16 => Self::BF16(same(slot)),
            ElementType::I32 => Self::I32(same(slot)),
            ElementType::I64 => Self::I64(same(slot)),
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

    /// As [`Tensor::operand`].
    pub(crate) fn operand(&self, access: Access) -> Operand {
        with_tensor!(self, tensor => tensor.operand(access))
    }
}
