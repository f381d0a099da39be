//! CUDA graphs.
//!
//! A capture belongs to a thread, and records on a stream of its own. So the `Device` stays usable
//! from other threads meanwhile, and work given to any of the GPU's streams lands in one chain.
//! The graph uses ordinary pool memory, and holds on to every buffer that it touches.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::{self, CUstream, CUstreamCaptureMode};

use super::driver::During;
use super::pool::{Pool, block_size};
use super::{Buffer, Context, Stream};
use crate::backend::Access;
use crate::{Error, Result};

const CALL: &str = "capturing a graph";

thread_local! {
    static CURRENT: RefCell<Option<Rc<Capture>>> = const { RefCell::new(None) };
}

/// A capture in progress.
pub(super) struct Capture {
    context: Arc<Context>,
    recorder: Arc<CudaStream>,
    touched: RefCell<Touched>,
    /// What the closure has allocated, by size, to serve again once the closure drops it.
    allocated: RefCell<BTreeMap<usize, Vec<Arc<Buffer>>>>,
}

/// Buffers with their strongest access, by the addresses of their handles.
type Touched = BTreeMap<usize, (Arc<Buffer>, Access)>;

/// A finished capture.
pub(crate) struct Recording {
    context: Arc<Context>,
    executable: sys::CUgraphExec,
    touched: Touched,
}

// SAFETY: an executable graph may be used from any thread, one at a time. Launches come from
// `Graph::replay`, which takes `&mut self`.
unsafe impl Send for Recording {}
// SAFETY: as above.
unsafe impl Sync for Recording {}

/// The capture that this thread's work on `stream` goes into.
pub(super) fn current(stream: &Stream) -> Option<Rc<Capture>> {
    let capture = CURRENT.try_with(|current| current.borrow().clone()).ok()??;
    Arc::ptr_eq(&capture.context, stream.context()).then_some(capture)
}

/// Refuses what a graph cannot replay.
pub(super) fn forbid(stream: &Stream, op: &'static str) -> Result<()> {
    match current(stream) {
        Some(_) => Err(Error::invalid(op, "a graph is being captured, and cannot replay this")),
        None => Ok(()),
    }
}

pub(super) fn not_run_yet() -> Error {
    Error::invalid("graph", "a tensor that a capture writes was used outside it before it ended")
}

impl Capture {
    pub fn allocate(&self, pool: &Arc<Pool>, bytes: usize) -> Result<Arc<Buffer>> {
        let mut allocated = self.allocated.borrow_mut();
        let touched = self.touched.borrow();
        let same_size = allocated.entry(block_size(bytes)).or_default();
        let is_spare = |buffer: &&Arc<Buffer>| {
            let our_handles = 1 + usize::from(touched.contains_key(&key(buffer)));
            Arc::strong_count(buffer) == our_handles && buffer.capacity() >= bytes
        };
        if let Some(spare) = same_size.iter().rev().find(is_spare) {
            return Ok(spare.clone());
        }
        let buffer = pool.allocate(bytes)?;
        same_size.push(buffer.clone());
        Ok(buffer)
    }

    pub fn submit<R>(
        &self,
        accesses: &[(&Arc<Buffer>, Access)],
        work: impl FnOnce(CUstream) -> Result<R>,
    ) -> Result<R> {
        for &(buffer, access) in accesses {
            let mut touched = self.touched.borrow_mut();
            let (_, strongest) =
                touched.entry(key(buffer)).or_insert_with(|| (buffer.clone(), access));
            if access == Access::Write {
                *strongest = access;
                buffer.usage().awaits_capture = true;
            }
        }
        self.context.bind()?;
        work(self.recorder.cu_stream())
    }

    /// Ends the capture and runs it. If that fails, the tensors that it was to write hold nothing,
    /// and stay refused.
    fn finish(&self, stream: &Stream) -> Result<Recording> {
        self.context.bind()?;
        let (mut graph, mut executable) = (null_mut(), null_mut());
        // SAFETY: the recorder is capturing, and an executable does not need its graph.
        unsafe {
            sys::cuStreamEndCapture(self.recorder.cu_stream(), &mut graph).during(CALL)?;
            let status = sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0);
            sys::cuGraphDestroy(graph);
            status.during(CALL)?;
        }
        let recording =
            Recording { context: self.context.clone(), executable, touched: self.touched.take() };
        recording.launch(stream, true)?;
        Ok(recording)
    }
}

/// Ends this thread's capture, also when the closure panics.
struct Scope<'s>(&'s Stream);

impl Scope<'_> {
    fn end(&self) -> Option<Result<Recording>> {
        CURRENT.take().map(|capture| capture.finish(self.0))
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        self.end();
    }
}

impl Stream {
    /// Records the work that `body` queues, and runs it once. If `body` fails, what it queued until
    /// then still runs, as it does on the other backends.
    pub fn capture<R>(&self, body: impl FnOnce() -> Result<R>) -> Result<(R, Recording)> {
        let scope = self.begin_capture()?;
        let result = body();
        let recording = scope.end().expect("only the scope ends a capture");
        Ok((result?, recording?))
    }

    fn begin_capture(&self) -> Result<Scope<'_>> {
        if CURRENT.with_borrow(Option::is_some) {
            return Err(Error::invalid("capture", "this thread is already capturing a graph"));
        }
        let context = self.context().clone();
        let recorder = context.raw().new_stream().during(CALL)?;
        // Relaxed, so that the closure may allocate memory and load kernels.
        recorder.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED).during(CALL)?;
        let (touched, allocated) = Default::default();
        CURRENT.set(Some(Rc::new(Capture { context, recorder, touched, allocated })));
        Ok(Scope(self))
    }

    pub fn replay(&self, recording: &Recording) -> Result<()> {
        forbid(self, "replay")?;
        recording.launch(self, false)
    }
}

impl Recording {
    fn launch(&self, stream: &Stream, is_first: bool) -> Result<()> {
        self.context.bind()?;
        let mut locks = Vec::with_capacity(self.touched.len());
        for (buffer, access) in self.touched.values() {
            let mut usage = buffer.usage();
            if is_first && *access == Access::Write {
                usage.awaits_capture = false;
            }
            usage.admit(stream.queue(), *access)?;
            locks.push(usage);
        }
        // SAFETY: all that the graph touches is alive, and ordered before it.
        unsafe { sys::cuGraphLaunch(self.executable, stream.queue().raw()) }
            .during("launching a graph")
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if self.context.bind().is_ok() {
            // SAFETY: the handle is ours, and the driver lets launches in flight finish.
            unsafe { sys::cuGraphExecDestroy(self.executable) };
        }
    }
}

fn key(buffer: &Arc<Buffer>) -> usize {
    Arc::as_ptr(buffer).addr()
}
