//! Tensors: typed, strided views of shared storage.

mod create;
mod destination;
mod display;
mod layout;
mod pinned;
mod random;
mod storage;
mod transfer;
mod views;

use std::marker::PhantomData;
use std::sync::Arc;

use warpsmith_device::{DType, Element};

use crate::Device;
use crate::backend::{Access, Buffer, Operand};
pub use destination::{Destination, TensorMut};
pub(crate) use layout::{Dims, Layout, MAX_RANK};
pub use pinned::PinnedBuffer;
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
#[derive(Clone)]
pub struct Tensor<T> {
    device: Device,
    storage: Arc<Storage>,
    /// Always inside the storage.
    layout: Layout,
    element: PhantomData<T>,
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

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Another view of the storage.
    ///
    /// # Panics
    /// If it reaches outside the storage, which no layout derived from this tensor's does.
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        self.clone().into_layout(layout)
    }

    /// As [`with_layout`](Self::with_layout), without a new handle.
    pub(crate) fn into_layout(self, layout: Layout) -> Self {
        assert!(layout.offset() + layout.span() <= self.storage.len::<T>(), "{layout:?}");
        Self { layout, ..self }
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
        self.storage.operand::<T>(&self.layout, access)
    }
}
