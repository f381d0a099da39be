//! CUDA graphs: the driver's side of a [`Capture`].

use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::{self, CUstream, CUstreamCaptureMode};

use super::backlog::Backlog;
use super::driver::During;
use super::queue::Queue;
use super::{Context, Stream};
use crate::Result;
use crate::backend::capture::{self, Capture, Pass, Touched};
use crate::backend::{Access, Buffer};

const CALL: &str = "capturing a graph";

/// A stream of its own that records, so that the device's stream stays usable.
pub(in crate::backend) struct Recorder {
    context: Arc<Context>,
    recording: Arc<CudaStream>,
    /// Where the graph will run.
    queue: Arc<Queue>,
    pub(super) backlog: Backlog,
}

/// A graph that is ready to launch.
pub(in crate::backend) struct Executable {
    context: Arc<Context>,
    queue: Arc<Queue>,
    raw: sys::CUgraphExec,
}

// SAFETY: an executable graph may be used from any thread, one at a time, and `launch` takes
// `&mut self`.
unsafe impl Send for Executable {}
// SAFETY: as above.
unsafe impl Sync for Executable {}

/// The capture that this thread's work on `stream` goes into.
pub(super) fn current(stream: &Stream) -> Option<Rc<Capture>> {
    capture::current(stream.context().meter())
}

/// Refuses what a graph cannot replay.
pub(super) fn forbid(stream: &Stream, op: &'static str) -> Result<()> {
    capture::forbid(stream.context().meter(), op)
}

impl Stream {
    pub(in crate::backend) fn recorder(&self) -> Result<Recorder> {
        let context = self.context().clone();
        let recording = context.raw().new_stream().during(CALL)?;
        // Relaxed, so that the closure may allocate memory and load kernels.
        recording
            .begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)
            .during(CALL)?;
        Ok(Recorder {
            context,
            recording,
            queue: self.queue().clone(),
            backlog: Backlog::default(),
        })
    }
}

impl Recorder {
    /// The stream, which has recorded all the work so far. Its context is current.
    pub(super) fn raw(&self) -> Result<CUstream> {
        self.backlog.flush(&self.context, self.recording.cu_stream())?;
        Ok(self.recording.cu_stream())
    }

    pub fn finish(&self) -> Result<Executable> {
        let (flushed, mut graph, mut raw) = (self.raw(), null_mut(), null_mut());
        // SAFETY: the stream is capturing, and an executable does not need its graph.
        unsafe {
            sys::cuStreamEndCapture(self.recording.cu_stream(), &mut graph).during(CALL)?;
            let status = flushed
                .and_then(|_| sys::cuGraphInstantiateWithFlags(&mut raw, graph, 0).during(CALL));
            sys::cuGraphDestroy(graph);
            status?;
        }
        Ok(Executable { context: self.context.clone(), queue: self.queue.clone(), raw })
    }
}

impl Executable {
    pub fn launch(&mut self, touched: &Touched, pass: Pass) -> Result<()> {
        self.context.bind()?;
        let mut locks = Vec::with_capacity(touched.len());
        for (buffer, access) in touched.values() {
            let Buffer::Cuda(buffer) = buffer else { continue };
            let mut usage = buffer.usage();
            if pass == Pass::First && *access == Access::Write {
                usage.awaits_capture = false;
            }
            usage.admit(&self.queue, *access)?;
            locks.push(usage);
        }
        // SAFETY: all that the graph touches is alive, and ordered before it.
        unsafe { sys::cuGraphLaunch(self.raw, self.queue.raw()) }.during("launching a graph")
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        if self.context.bind().is_ok() {
            // SAFETY: the handle is ours, and the driver lets launches in flight finish.
            unsafe { sys::cuGraphExecDestroy(self.raw) };
        }
    }
}
