//! Memory whose description has been checked. PyTorch's allocator gives out the same addresses again and again, and
//! weights stay where they are, so most calls meet only memory that is known.

use std::num::NonZero;
use std::sync::{Arc, LazyLock, OnceLock};

use dlpark::DlpackFlags;
use dlpark::ffi::DLTensor;
use lru::LruCache;
use parking_lot::Mutex;
use smallvec::SmallVec;
use warpsmith::AnyTensor;
use warpsmith::dlpack::Described;

use crate::argument::describe;
use crate::failure::Outcome;

const CAPACITY: NonZero<usize> = NonZero::new(1024).unwrap();

/// It keeps no memory alive, so it serves only while a call holds a tensor of this description.
pub struct Known {
    pub memory: Described,
    /// Where it is ready, and will be freed.
    pub stream: usize,
    /// A tensor on it, for reading, once a call has needed one.
    pub tensor: OnceLock<Arc<AnyTensor>>,
}

impl Known {
    pub fn new(memory: Described, stream: usize) -> Arc<Self> {
        Arc::new(Self { memory, stream, tensor: OnceLock::new() })
    }

    /// One of PyTorch's tensors.
    ///
    /// # Safety
    /// As for [`describe`].
    pub unsafe fn recall(name: &'static str, view: &DLTensor, stream: usize) -> Outcome<Arc<Self>> {
        type Key = SmallVec<[i64; 13]>;
        /// The lock is held only with the GIL, and never while anything waits.
        static LATEST: LazyLock<Mutex<LruCache<Key, Arc<Known>>>> =
            LazyLock::new(|| LruCache::new(CAPACITY).into());

        // SAFETY: the caller's promise.
        let new = || Ok(Self::new(unsafe { describe(name, view, DlpackFlags::empty()) }?, stream));
        // SAFETY: as above.
        let (Ok(shape), Ok(Some(strides))) = (unsafe { (view.shape(), view.strides()) }) else {
            return new();
        };
        let DLTensor { data, byte_offset, device, dtype, .. } = *view;
        let mut key = Key::from_slice(&[
            data.addr() as i64,
            byte_offset as i64,
            stream as i64,
            i64::from(device.device_type.0) << 32 | i64::from(device.device_id),
            i64::from(dtype.code.0) << 32 | i64::from(dtype.bits) << 16 | i64::from(dtype.lanes),
        ]);
        for (&size, &stride) in shape.iter().zip(strides) {
            key.push(size);
            key.push(stride);
        }
        LATEST.lock().try_get_or_insert(key, new).cloned()
    }
}
