//! Transfers that overlap the host's work.

use std::fmt;

use warpsmith_device::Element;

use super::Tensor;
use super::create::ensure_fills;
use crate::backend::cuda::Pinned;
use crate::backend::{Access, try_zeroed_vec};
use crate::{Device, Result};

/// Host memory that a GPU copies to and from at the full speed of its link, without the host
/// waiting. Looking at the elements waits for the buffer's last transfer, and for nothing later.
///
/// ```
/// use warpsmith::{Device, PinnedBuffer, Tensor};
///
/// let device = Device::best()?;
/// let mut staging = PinnedBuffer::zeros(&device, 4)?;
/// let mut x = Tensor::<f32>::zeros(&device, [2, 2])?;
///
/// staging.as_mut_slice()?.copy_from_slice(&[1.0, 2.0, 3.0, 4.0]);
/// x.upload_pinned(&mut staging)?;
/// x.t()?.download_pinned(&mut staging)?;
/// assert_eq!(staging.as_slice()?, [1.0, 3.0, 2.0, 4.0]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
pub struct PinnedBuffer<T> {
    len: usize,
    memory: Memory<T>,
    /// The stream of the last download, whose reports come with the elements.
    source: Option<Device>,
}

enum Memory<T> {
    Pinned(Pinned),
    Pageable(Vec<T>),
}

impl<T: Element> PinnedBuffer<T> {
    /// `len` zeros. Unless `device` is a real GPU, they are ordinary memory.
    pub fn zeros(device: &Device, len: usize) -> Result<Self> {
        let memory = match device.stream() {
            Some(stream) => {
                Memory::Pinned(Pinned::zeroed(stream, len.saturating_mul(size_of::<T>()))?)
            }
            None => Memory::Pageable(try_zeroed_vec(len)?),
        };
        Ok(Self { len, memory, source: None })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The elements, once the last transfer is done.
    pub fn as_slice(&self) -> Result<&[T]> {
        let elements = match &self.memory {
            // SAFETY: the bytes are initialised, and a new transfer needs `&mut self`.
            Memory::Pinned(pinned) => bytemuck::cast_slice(unsafe { &*pinned.settled()? }),
            Memory::Pageable(elements) => &elements[..],
        };
        self.source.iter().try_for_each(|device| device.backend().take_reports())?;
        Ok(elements)
    }

    /// The elements for writing, once the last transfer is done.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        self.as_slice()?;
        Ok(match &mut self.memory {
            // SAFETY: the bytes are initialised, and `self` is borrowed mutably.
            Memory::Pinned(pinned) => bytemuck::cast_slice_mut(unsafe { &mut *pinned.settled()? }),
            Memory::Pageable(elements) => elements,
        })
    }
}

impl<T: Element> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PinnedBuffer<{}>({})", T::DTYPE, self.len)
    }
}

impl<T: Element> Tensor<T> {
    /// As [`upload`](Self::upload), but only queues the copy.
    pub fn upload_pinned(&mut self, data: &mut PinnedBuffer<T>) -> Result<()> {
        ensure_fills("upload_pinned", data.len, &self.layout)?;
        let device = self.device.clone();
        let (Some(stream), Memory::Pinned(pinned)) = (device.stream(), &mut data.memory) else {
            forbid_in_simulated_capture(&device)?;
            return self.upload(data.as_slice()?);
        };
        self.view_mut()?.write_in_order(|to| pinned.transfer(stream, &to.operand()))
    }

    /// As [`download`](Self::download), but only queues the copy.
    pub fn download_pinned(&self, elements: &mut PinnedBuffer<T>) -> Result<()> {
        ensure_fills("download_pinned", elements.len, &self.layout)?;
        match (self.device.stream(), &mut elements.memory) {
            (Some(stream), Memory::Pinned(pinned)) => {
                elements.source = Some(self.device.clone());
                pinned.transfer(stream, &self.contiguous()?.operand(Access::Read))
            }
            _ => {
                forbid_in_simulated_capture(&self.device)?;
                self.download(elements.as_mut_slice()?)
            }
        }
    }
}

/// The simulator has no pinned memory, but refuses what a GPU would.
fn forbid_in_simulated_capture(device: &Device) -> Result<()> {
    match device.stream() {
        Some(_) => Ok(()),
        None => device.backend().forbid_in_capture("a pinned transfer"),
    }
}
