//! Page-locked host memory, which the GPU copies to and from while the host goes on.

use std::slice::from_ref;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUresult, CUstream};
use cudarc::driver::{DriverError, result};

use super::driver::During;
use super::{Context, Event, Stream, capture};
use crate::backend::{Access, Operand};
use crate::{Error, Result};

pub(crate) struct Pinned {
    context: Arc<Context>,
    address: usize,
    bytes: usize,
    last_transfer: Option<Event>,
}

impl Pinned {
    pub fn zeroed(stream: &Stream, bytes: usize) -> Result<Self> {
        let context = stream.context().clone();
        context.bind()?;
        // SAFETY: the context is current. Portable memory serves every GPU.
        let start =
            match unsafe { result::malloc_host(bytes.max(1), sys::CU_MEMHOSTALLOC_PORTABLE) } {
                Err(DriverError(
                    CUresult::CUDA_ERROR_OUT_OF_MEMORY | CUresult::CUDA_ERROR_INVALID_VALUE,
                )) => {
                    return Err(Error::out_of_memory("the host (pinned)", bytes));
                }
                start => start.during("allocating pinned memory")?.cast::<u8>(),
            };
        // SAFETY: the range was just allocated.
        unsafe { start.write_bytes(0, bytes) };
        Ok(Self { context, address: start.expose_provenance(), bytes, last_transfer: None })
    }

    /// The bytes, aligned to a page, once no transfer is using them.
    pub fn settled(&self) -> Result<*mut [u8]> {
        self.last_transfer.as_ref().map_or(Ok(()), Event::synchronize)?;
        Ok(std::ptr::slice_from_raw_parts_mut(self.address as *mut u8, self.bytes))
    }

    /// Queues a copy of all the bytes: to `operand` if that is written, else from it.
    pub fn transfer(&mut self, stream: &Stream, operand: &Operand) -> Result<()> {
        assert_eq!(operand.bytes, self.bytes);
        capture::forbid(stream, "a pinned transfer")?;
        if self.bytes == 0 {
            return Ok(());
        }
        self.last_transfer.as_ref().map_or(Ok(()), |event| stream.wait(event))?;
        let (host, device) = (self.address as *mut _, operand.address);
        // SAFETY: the lengths agree, and the host's bytes are left alone until the event below.
        let copy = |raw: CUstream| unsafe {
            match operand.access {
                Access::Write => sys::cuMemcpyHtoDAsync_v2(device, host, self.bytes, raw),
                Access::Read => sys::cuMemcpyDtoHAsync_v2(host, device, self.bytes, raw),
            }
        };
        stream.submit(from_ref(operand), |raw| copy(raw).during("a pinned transfer"))?;
        match stream.record() {
            Ok(event) => self.last_transfer = Some(event),
            Err(_) => stream.synchronize()?,
        }
        Ok(())
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if let (Ok(bytes), Ok(())) = (self.settled(), self.context.bind()) {
            // SAFETY: the allocation is ours, and no transfer is using it.
            _ = unsafe { result::free_host(bytes.cast()) };
        }
    }
}
