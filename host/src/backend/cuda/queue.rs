//! Orders the accesses that different streams make to one buffer.
//!
//! A buffer remembers which queues have used it, and not when. So work that stays on one stream
//! costs no event at all. Work that crosses over waits for everything that the other stream has
//! been given so far, which may be more than it needs.

use std::sync::Arc;

use cudarc::driver::sys::{self, CUstream};
use cudarc::driver::{CudaEvent, CudaStream};
use smallvec::SmallVec;

use super::driver::During;
use crate::Result;
use crate::backend::{Access, Owner};

/// A CUDA stream, kept for as long as some buffer may have to wait for it.
pub(super) struct Queue {
    stream: Arc<CudaStream>,
    /// Recorded anew for each wait. A race only moves it later, which is harmless.
    tail: CudaEvent,
    /// The other library's handle, where the stream is borrowed.
    _owner: Option<Owner>,
}

impl Queue {
    pub fn new(stream: Arc<CudaStream>, owner: Option<Owner>) -> Result<Arc<Self>> {
        let tail = stream.context().new_event(None).during("creating a stream")?;
        Ok(Arc::new(Self { stream, tail, _owner: owner }))
    }

    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    pub fn raw(&self) -> CUstream {
        self.stream.cu_stream()
    }

    pub fn synchronize(&self) -> Result<()> {
        self.stream.synchronize().during("waiting for the GPU")
    }

    /// Holds back this queue's later work until what `other` has now is done. Leaves this queue's
    /// context current.
    pub fn follow(&self, other: &Self) -> Result<()> {
        const CALL: &str = "ordering two streams";
        other.tail.record(&other.stream).during(CALL)?;
        self.stream.context().bind_to_thread().during(CALL)?;
        // SAFETY: both handles are alive. The driver lets them belong to different contexts.
        unsafe { sys::cuStreamWaitEvent(self.raw(), other.tail.cu_event(), 0) }.during(CALL)
    }
}

/// The queues that may still be working on a buffer.
#[derive(Default)]
pub(super) struct Usage {
    writer: Option<Arc<Queue>>,
    /// The others that have read since, each having waited for the writer.
    readers: SmallVec<[Arc<Queue>; 1]>,
    /// Written by a capture that has not run yet, so there is nothing to read.
    pub awaits_capture: bool,
}

impl Usage {
    /// That of memory which the work so far on `queue` leaves ready.
    pub fn after(queue: &Arc<Queue>) -> Self {
        Self { writer: Some(queue.clone()), ..Self::default() }
    }

    /// Whether no other queue may be working on the buffer.
    pub fn is_only_by(&self, queue: &Arc<Queue>) -> bool {
        self.writer.iter().chain(&self.readers).all(|user| Arc::ptr_eq(user, queue))
    }

    /// Makes `queue` wait for the earlier accesses that conflict with this one, and notes it.
    pub fn admit(&mut self, queue: &Arc<Queue>, access: Access) -> Result<()> {
        let is_ours = |other: &Arc<Queue>| Arc::ptr_eq(other, queue);
        let wrote_last = self.writer.as_ref().is_some_and(is_ours);
        let sees_last_write = wrote_last || self.readers.iter().any(is_ours);
        if !sees_last_write {
            if let Some(writer) = &self.writer {
                queue.follow(writer)?;
            }
            self.readers.push(queue.clone());
        }
        if access == Access::Write {
            self.readers
                .iter()
                .filter(|reader| !is_ours(reader))
                .try_for_each(|reader| queue.follow(reader))?;
            self.readers.clear();
            if !wrote_last {
                self.writer = Some(queue.clone());
            }
        }
        Ok(())
    }

    /// Blocks until no queue is working on the buffer.
    pub fn synchronize(&self) -> Result<()> {
        self.writer.iter().chain(&self.readers).try_for_each(|queue| queue.synchronize())
    }
}
