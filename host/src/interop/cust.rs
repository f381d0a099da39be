//! The `cust` crate's streams and buffers.

use std::sync::Arc;

use cust::memory::{DeviceBuffer, DeviceCopy};
use cust::stream::Stream;
use warpsmith_device::{Bool, Element, bf16, f16};

use crate::backend::{Backend, cuda};
use crate::{Device, Result, Tensor};

/// The type of a `cust` buffer that holds this element. `cust` does not know these versions of
/// `f16` and `bf16`, so they travel as their bits.
pub trait CustElement: Element {
    /// `u16` for the two half types, `u8` for `Bool`, else the type itself.
    type Stored: DeviceCopy + Send + Sync + 'static;
}

macro_rules! stored_as {
    ($($element:ty => $stored:ty),*) => {$(
        impl CustElement for $element {
            type Stored = $stored;
        }
    )*};
}
stored_as!(f32 => f32, f16 => u16, bf16 => u16, i32 => i32, i64 => i64, u8 => u8, Bool => u8);

impl Device {
    /// A device that queues its work on the caller's stream.
    ///
    /// # Errors
    /// If the stream belongs to one of `cust`'s legacy contexts.
    pub fn from_cust(stream: &Arc<Stream>) -> Result<Self> {
        Ok(Self::new(Backend::Cuda(cuda::Stream::from_cust(stream.clone())?)))
    }
}

impl<T: CustElement> Tensor<T> {
    /// As [`from_cudarc`](Self::from_cudarc). Operations wait for `cust`'s blocking copies and for
    /// the work on `device`'s stream; work on the buffer from any other stream must be finished.
    pub fn from_cust(device: &Device, buffer: DeviceBuffer<T::Stored>) -> Result<Self> {
        let range = (buffer.as_device_ptr().as_raw(), buffer.len());
        // SAFETY: a buffer owns its memory, and slices of it are borrows.
        unsafe { Self::adopt("from_cust", device, range, buffer, None) }
    }

    /// As [`into_cudarc`](Self::into_cudarc). `cust`'s blocking copies and later work on this
    /// tensor's stream wait for ours.
    #[allow(clippy::result_large_err, reason = "the caller gets its tensor back")]
    pub fn into_cust(self) -> Result<DeviceBuffer<T::Stored>, Self> {
        self.disown(|_| None)
    }
}
