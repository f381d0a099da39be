//! Tensors: typed, strided views of shared storage.

mod any;
mod create;
mod destination;
mod display;
mod erased;
mod layout;
mod pinned;
mod quantized;
mod random;
mod scalar;
mod storage;
mod transfer;
mod views;
pub(crate) mod watch;

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{self, Ordering};

use warpsmith_device::{DType, Element};

use crate::Device;
use crate::backend::{Access, Buffer, Operand};
pub use any::AnyTensor;
pub use destination::{Destination, TensorMut};
pub(crate) use erased::{Erased, Reading, Writing};
pub(crate) use layout::{Dims, Layout, MAX_RANK};
pub use pinned::PinnedBuffer;
pub use quantized::QuantizedTensor;
pub(crate) use scalar::{Scalar, bits_of};
use storage::Storage;

/// An array of up to eight axes on a [`Device`].
///
/// A `Tensor` is a cheap handle: clones and views share its storage. It still behaves as a value,
/// for a write takes `&mut` and first copies storage that is shared. So an output never overlaps
/// an input, and no write shows through another handle.
///
/// An operation runs on the stream of its first tensor, and returns before the work is done.
///
/// ```
/// use warpsmith::{Device, Tensor};
///
/// let mut x = Tensor::from_slice(&Device::best()?, &[1, 2, 3, 4, 5, 6], [2, 3])?;
/// let column = x.select(1, -1)?;
/// x.upload(&[0; 6])?;
/// assert_eq!(column.to_vec()?, [3, 6]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
pub struct Tensor<T> {
    device: Device,
    storage: Arc<Storage>,
    /// Always inside the storage.
    layout: Layout,
    token: watch::Token,
    element: PhantomData<T>,
}

impl<T> Tensor<T> {
    /// Every handle is made here, so that a graph can see it.
    #[inline]
    fn new_handle(device: Device, storage: Arc<Storage>, layout: Layout) -> Self {
        let tensor =
            Self { device, storage, layout, token: watch::Token::new(), element: PhantomData };
        watch::note_new(&tensor);
        tensor
    }

    /// Another handle on the storage.
    fn share(&self, device: &Device, layout: Layout) -> Self {
        watch::note_use(self);
        Self::new_handle(device.clone(), self.storage.clone(), layout)
    }
}

impl<T> Clone for Tensor<T> {
    fn clone(&self) -> Self {
        self.share(&self.device, self.layout)
    }
}

impl<T: Element> Tensor<T> {
    /// The device that holds the elements, with the stream that operations on them run on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The element type, as a value.
    pub fn dtype(&self) -> DType {
        T::DTYPE
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// How many elements of storage each axis steps over.
    pub fn strides(&self) -> &[usize] {
        self.layout.strides()
    }

    /// How many elements of storage come before the first element.
    pub fn offset(&self) -> usize {
        self.layout.offset()
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether an axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.layout.is_empty()
    }

    /// Whether the elements lie in row-major order without gaps.
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// Whether the storage is another library's, as after [`from_raw_parts`](Self::from_raw_parts).
    pub fn is_borrowed(&self) -> bool {
        self.storage.borrowed.is_some()
    }

    pub(crate) fn buffer(&self) -> &Buffer {
        &self.storage.buffer
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Another view of the storage.
    ///
    /// # Panics
    /// If it reaches outside the storage, which no layout derived from this tensor's does.
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        assert!(layout.offset() + layout.span() <= self.storage.len::<T>(), "{layout:?}");
        self.share(&self.device, layout)
    }

    /// Whether another tensor has the same storage.
    pub(crate) fn is_shared(&self) -> bool {
        // Not `Arc::get_mut`, which the `Weak` of a watching graph would fail.
        let is_shared = Arc::strong_count(&self.storage) > 1;
        // As there, what other threads did before they dropped their handles is done.
        atomic::fence(Ordering::Acquire);
        is_shared
    }

    /// To the graphs that watch this handle, it is as good as dropped.
    pub(crate) fn stop_watching(&mut self) {
        watch::note_use(self);
        self.token.take();
    }

    /// The address of the first element, for rules on alignment.
    pub(crate) fn address(&self) -> u64 {
        self.storage.address::<T>(&self.layout)
    }

    /// The whole storage, to be indexed through the layout.
    ///
    /// # Panics
    /// On a real GPU.
    pub(crate) fn host(&self) -> &[T] {
        watch::note_use(self);
        // SAFETY: a writer needs the only handle on the storage, and this one is borrowed.
        unsafe { &*self.storage.host() }
    }

    /// The buffer, if no other tensor shares it and this one is all of it, in order.
    pub(crate) fn whole_buffer_mut(&mut self) -> Option<&mut Buffer> {
        let is_whole = self.is_contiguous() && self.len() == self.storage.len::<T>();
        Arc::get_mut(&mut self.storage).filter(|_| is_whole).map(|storage| &mut storage.buffer)
    }

    /// The storage from the first element to the last.
    pub(crate) fn operand(&self, access: Access) -> Operand {
        watch::note_use(self);
        self.storage.operand::<T>(&self.layout, access)
    }
}
