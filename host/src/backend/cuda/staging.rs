//! A ring of pinned memory through which small uploads go.
//!
//! The driver may read the source of a copy at any time until the stream reaches it. Data that has
//! been put here is safe from its owner, who therefore need not wait for the stream.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaEvent, result};

use super::driver::During;
use super::queue::Queue;
use crate::Result;

const RING_BYTES: usize = 4 << 20;

/// Beyond this the driver's own staging is faster, for it sends one piece while it fills the next.
const LARGEST_UPLOAD: usize = RING_BYTES / 4;

const ALIGNMENT: usize = 256;

/// One for all the streams of a GPU.
pub(super) struct Staging {
    context: Arc<CudaContext>,
    /// The ring's address, from the first upload on.
    ring: Option<usize>,
    /// The parts that are in use, oldest first, each with the event that frees it.
    in_flight: VecDeque<(Range<usize>, CudaEvent)>,
    spare_events: Vec<CudaEvent>,
}

impl Staging {
    pub fn new(context: Arc<CudaContext>) -> Self {
        Self { context, ring: None, in_flight: VecDeque::new(), spare_events: Vec::new() }
    }

    /// Has `send` queue a transfer from a copy of `data`, and says whether there was room for one.
    /// The context is current.
    pub fn send(
        &mut self,
        data: &[u8],
        queue: &Queue,
        send: impl FnOnce(*const u8) -> Result<()>,
    ) -> Result<bool> {
        if data.len() > LARGEST_UPLOAD {
            return Ok(false);
        }
        while let Some((_, sent)) = self.in_flight.front()
            && sent.try_is_complete() == Ok(true)
        {
            self.spare_events.extend(self.in_flight.pop_front().map(|(_, event)| event));
        }
        let (Some(ring), Some(part)) = (self.ring(), self.free_part(data.len())) else {
            return Ok(false);
        };
        let sent = self.spare_events.pop().map_or_else(|| self.context.new_event(None), Ok);
        let sent = sent.during("staging an upload")?;
        let copy = (ring + part.start) as *mut u8;
        // SAFETY: the part lies in the ring, holds `data`, and is read by no transfer.
        unsafe { copy.copy_from_nonoverlapping(data.as_ptr(), data.len()) };
        send(copy)?;
        match sent.record(queue.stream()) {
            Ok(()) => self.in_flight.push_back((part, sent)),
            Err(_) => queue.synchronize()?,
        }
        Ok(true)
    }

    /// `None` while the host has no memory to pin.
    fn ring(&mut self) -> Option<usize> {
        // SAFETY: the context is current, and no byte is read before it is written.
        let allocate = || unsafe { result::malloc_host(RING_BYTES, 0) }.ok();
        self.ring = self.ring.or_else(|| allocate().map(|start| start.expose_provenance()));
        self.ring
    }

    fn free_part(&self, bytes: usize) -> Option<Range<usize>> {
        let bytes = bytes.next_multiple_of(ALIGNMENT);
        let Some(((oldest, _), (newest, _))) = self.in_flight.front().zip(self.in_flight.back())
        else {
            return Some(0..bytes);
        };
        let gaps = match oldest.start < newest.end {
            true => [newest.end..RING_BYTES, 0..oldest.start],
            false => [newest.end..oldest.start, 0..0],
        };
        gaps.into_iter().find(|gap| gap.len() >= bytes).map(|gap| gap.start..gap.start + bytes)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let is_idle = self.in_flight.iter().all(|(_, sent)| sent.synchronize().is_ok());
        if let (Some(ring), true, Ok(())) = (self.ring, is_idle, self.context.bind_to_thread()) {
            // SAFETY: the allocation is ours, and no transfer is using it.
            _ = unsafe { result::free_host(ring as *mut _) };
        }
    }
}
