//! Streams and memory that another library goes on owning, by their handles and addresses.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;

use cudarc::driver::sys::CUstream;

use crate::backend::{Access, Backend, Loan, Owner, cuda};
use crate::tensor::{Dims, Layout};
use crate::{Device, Element, Error, Result, Tensor};

/// Where another library keeps a tensor's elements, for [`Tensor::from_raw_parts`].
#[must_use]
pub struct RawParts<T> {
    address: u64,
    shape: Dims,
    strides: Option<Dims>,
    access: Access,
    owner: Option<Owner>,
    element: PhantomData<T>,
}

impl<T: Element> RawParts<T> {
    /// Elements that may only be read, in row-major order from `first` on.
    pub fn new(first: *const T, shape: impl AsRef<[usize]>) -> Self {
        Self {
            address: first.expose_provenance() as u64,
            shape: shape.as_ref().into(),
            strides: None,
            access: Access::Read,
            owner: None,
            element: PhantomData,
        }
    }

    /// The same for elements that may be written.
    pub fn new_mut(first: *mut T, shape: impl AsRef<[usize]>) -> Self {
        Self { access: Access::Write, ..Self::new(first, shape) }
    }

    /// How many elements each axis steps over.
    pub fn strides(self, strides: impl AsRef<[usize]>) -> Self {
        Self { strides: Some(strides.as_ref().into()), ..self }
    }

    /// What keeps the memory allocated. It is dropped once, on any thread, when no tensor or graph
    /// holds the memory and the work on it is done.
    ///
    /// Nothing waits for that work. The stream looks whether it is done when it is waited for and
    /// when it gives back other memory, and waits only when it is dropped itself.
    pub fn owner(self, owner: impl Any + Send + Sync) -> Self {
        Self { owner: Some(Box::new(owner)), ..self }
    }
}

impl<T: Element> Tensor<T> {
    /// A tensor on another library's memory, which is not copied.
    ///
    /// Our work follows what `device`'s stream has been given. When the last handle is dropped,
    /// that stream waits for our work on any other. A write lands in this memory or fails: it fails
    /// if the memory is read-only, if elements repeat, or while a clone or a view is alive.
    ///
    /// ```
    /// use warpsmith::{Device, RawParts, Tensor};
    ///
    /// let mut theirs = [1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0];
    /// let columns = RawParts::new_mut(theirs.as_mut_ptr(), [2, 2]).strides([3, 2]);
    /// // SAFETY: the array is not used until the tensor is gone.
    /// unsafe { Tensor::from_raw_parts(&Device::cpu(), columns) }?.neg_in_place()?;
    /// assert_eq!(theirs, [-1.0, 2.0, -3.0, -4.0, 5.0, -6.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    ///
    /// # Safety
    /// This concerns all the memory from the first element to the last.
    /// - It is `device`'s: the host's for the CPU and the simulator, where it is initialised.
    /// - It stays allocated while the [`owner`](RawParts::owner) lives. Without one, it does until
    ///   no tensor or graph holds it, and is then freed in the order of `device`'s stream.
    /// - Others write it, and read what we write, only between our calls. On a GPU they do so on
    ///   `device`'s stream, and after [`as_ptr`](Self::as_ptr) or [`as_mut_ptr`](Self::as_mut_ptr)
    ///   if we have used it on another.
    /// - No call or graph that writes this tensor takes another tensor on that memory.
    ///
    /// # Errors
    /// If the address is null or not aligned, the tensor is too large, or a graph is being captured.
    pub unsafe fn from_raw_parts(device: &Device, parts: RawParts<T>) -> Result<Self> {
        const OP: &str = "from_raw_parts";
        let layout = match &parts.strides {
            Some(strides) => Layout::spanning(OP, &parts.shape, strides),
            None => Layout::contiguous(OP, &parts.shape),
        };
        // SAFETY: the caller's promise.
        unsafe { Self::on_loan(OP, device, (parts.address, &layout?), parts.access, parts.owner) }
    }

    /// # Safety
    /// As for [`from_raw_parts`](Self::from_raw_parts). The layout starts at 0.
    #[inline]
    pub(super) unsafe fn on_loan(
        op: &'static str,
        device: &Device,
        (address, layout): (u64, &Layout),
        access: Access,
        owner: Option<Owner>,
    ) -> Result<Self> {
        device.backend().forbid_in_capture(op)?;
        let is_aligned = address != 0 && address.is_multiple_of(size_of::<T>() as u64);
        if !is_aligned && !layout.is_empty() {
            let cause = format!("{address:#x} is null or not aligned for {}", T::DTYPE);
            return Err(Error::invalid(op, cause));
        }
        let outlasts_work = owner.is_some();
        let loan = Loan { owner: owner.unwrap_or_else(|| Box::new(())), outlasts_work };
        let bytes = layout.span() * size_of::<T>();
        // SAFETY: the caller's promise.
        let buffer = unsafe { device.backend().borrow(address, bytes, loan) }?;
        Ok(Self::borrowing(device, buffer, *layout, access))
    }

    /// The first element, for another library to read on this tensor's stream, which is made to
    /// wait for the work that computes it. [`to_device`](Self::to_device) chooses the stream.
    ///
    /// That library's work must be queued before this tensor is written or dropped.
    ///
    /// # Errors
    /// In a graph's capture, where [`Launch::enqueue`](crate::Launch::enqueue) serves.
    pub fn as_ptr(&self) -> Result<*const T> {
        let operand = self.operand(Access::Read);
        self.device().backend().lend("as_ptr", &operand)?;
        Ok(std::ptr::with_exposed_provenance(operand.address as usize))
    }

    /// As [`as_ptr`](Self::as_ptr), for work that writes, and is queued before this tensor is used
    /// again. It is a write like [`view_mut`](Self::view_mut), so look at the strides afterwards.
    pub fn as_mut_ptr(&mut self) -> Result<*mut T> {
        let operand = self.view_mut()?.operand();
        self.device().backend().lend("as_mut_ptr", &operand)?;
        Ok(std::ptr::with_exposed_provenance_mut(operand.address as usize))
    }
}

impl Device {
    /// A device that queues its work on another library's stream of GPU `ordinal`. Null is the
    /// default stream. `owner` is dropped when the stream is no longer needed, which may be after
    /// the device is; pass `()` for a stream that lasts.
    ///
    /// Make one for each stream and clone it. While that library captures the stream into a graph,
    /// calls that allocate or upload are refused, for the graph would not keep their memory.
    ///
    /// # Safety
    /// `stream` belongs to the GPU's primary context, and lives as long as `owner`. If it is the
    /// per-thread stream, the device and its tensors stay on one thread.
    pub unsafe fn from_raw_stream(
        ordinal: usize,
        stream: CUstream,
        owner: impl Any + Send + Sync,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let stream = unsafe { cuda::Stream::from_raw(ordinal, stream, Box::new(owner)) }?;
        Ok(Self::new(Backend::Cuda(stream)))
    }
}

impl<T> fmt::Debug for RawParts<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RawParts({:?} at {:#x})", self.shape, self.address)
    }
}
