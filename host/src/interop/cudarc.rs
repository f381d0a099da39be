//! The `cudarc` crate's contexts, streams and slices.

use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, DevicePtrMut};
use warpsmith_device::Element;

use crate::backend::{Backend, cuda};
use crate::{Device, Result, Tensor};

impl Device {
    /// A device that queues its work on the caller's stream, in the caller's context.
    ///
    /// Make one for each stream and clone it: each has its own cache of memory.
    pub fn from_cudarc(stream: &Arc<CudaStream>) -> Result<Self> {
        Ok(Self::new(Backend::Cuda(cuda::Stream::from_cudarc(stream)?)))
    }
}

impl<T: Element> Tensor<T> {
    /// A tensor of one axis whose storage is `slice`. Operations wait for the slice's pending work.
    ///
    /// Writes reach the slice as long as the tensor is its only handle; as always, a tensor that
    /// shares its storage moves to a copy first.
    ///
    /// ```no_run
    /// use warpsmith::cudarc::driver::CudaContext;
    /// use warpsmith::{Device, Tensor};
    ///
    /// let stream = CudaContext::new(0)?.new_stream()?;
    /// let device = Device::from_cudarc(&stream)?;
    /// let mut x = Tensor::from_cudarc(&device, stream.alloc_zeros::<f32>(6)?)?.reshape([2, 3])?;
    /// x.select_mut(0, 1)?.upload(&[1.0, 2.0, 3.0])?;
    /// let slice = x.into_cudarc().expect("nothing else holds the slice");
    /// assert_eq!(stream.clone_dtoh(&slice)?, [0.0, 0.0, 0.0, 1.0, 2.0, 3.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the slice is not in `device`'s memory. It is dropped then.
    pub fn from_cudarc(device: &Device, mut slice: CudaSlice<T>) -> Result<Self> {
        let home = slice.stream().clone();
        // This also makes `home` wait for the other streams that cudarc has seen use the slice.
        let (address, _) = slice.device_ptr_mut(&home);
        // SAFETY: a slice owns its memory, and views of it are borrows.
        unsafe { Self::adopt("from_cudarc", device, (address, slice.len()), slice, Some(home)) }
    }

    /// The slice that [`from_cudarc`](Self::from_cudarc) took. Later work on it waits for ours.
    ///
    /// # Errors
    /// The tensor comes back if it is not the whole of such a slice in its order, or if another
    /// tensor or a graph still holds the memory.
    #[allow(clippy::result_large_err, reason = "the caller gets its tensor back")]
    pub fn into_cudarc(self) -> Result<CudaSlice<T>, Self> {
        let mut slice = self.disown(|slice: &CudaSlice<T>| Some(slice.stream().clone()))?;
        let home = slice.stream().clone();
        // Tells cudarc's own tracking of a write that ends here.
        drop(slice.device_ptr_mut(&home));
        Ok(slice)
    }
}
