//! One stream of a GPU, and the single path by which work reaches it.

use std::mem::MaybeUninit;
use std::sync::{Arc, OnceLock};

use cudarc::driver::sys::CUstream;
use smallvec::SmallVec;
use warpsmith_device::{Arch, KernelInfo};

use super::backlog::Deferred;
use super::pool::{Pool, block_size};
use super::queue::Queue;
use super::reports::LentReports;
use super::returns::Returns;
use super::{Buffer, Context, Modules, capture};
use crate::backend::capture::{Recorder, not_run_yet};
use crate::backend::{self, Access, Operand};
use crate::grid::Geometry;
use crate::limits::GpuLimits;
use crate::{DeviceInfo, Error, Result};

const ARCH_VARIABLE: &str = "WARPSMITH_ARCH";

pub(crate) struct Stream {
    context: Arc<Context>,
    limits: GpuLimits,
    queue: Arc<Queue>,
    pool: Arc<Pool>,
    pub(super) returns: Arc<Returns>,
    pub(super) reports: OnceLock<LentReports>,
    /// Whether the stream's owner may be capturing it into a graph that we know nothing of.
    pub(super) may_be_captured: bool,
}

impl Stream {
    pub fn open(ordinal: usize) -> Result<Self> {
        let forced = forced_tier()?;
        let context = Context::primary(ordinal)?;
        Self::new(context.new_queue()?, context, forced)
    }

    /// Another stream of the same GPU.
    pub fn sibling(&self, arch: Arch) -> Result<Self> {
        Self::new(self.context.new_queue()?, self.context.clone(), Some(arch))
    }

    /// Runs tier `arch`, or else the GPU's highest.
    pub(super) fn new(
        queue: Arc<Queue>,
        context: Arc<Context>,
        arch: Option<Arch>,
    ) -> Result<Self> {
        let limits = context.limits_at(arch)?;
        let (pool, returns) = (Pool::new(context.clone()), Returns::new(queue.clone()));
        let reports = OnceLock::new();
        Ok(Self { context, limits, queue, pool, returns, reports, may_be_captured: false })
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn limits(&self) -> &GpuLimits {
        &self.limits
    }

    pub fn info(&self) -> DeviceInfo {
        DeviceInfo { arch: Some(self.limits.arch), ..self.context.info().clone() }
    }

    #[cfg(feature = "dlpack")]
    pub fn raw(&self) -> CUstream {
        self.queue.raw()
    }

    pub(super) fn queue(&self) -> &Arc<Queue> {
        &self.queue
    }

    pub(super) fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    pub fn synchronize(&self) -> Result<()> {
        self.queue.synchronize()?;
        self.returns.drop_finished();
        Ok(())
    }

    pub fn allocate(&self, bytes: usize) -> Result<backend::Buffer> {
        self.forbid_in_owners_capture("allocating memory")?;
        let new = || self.pool.allocate(bytes).map(backend::Buffer::Cuda);
        match capture::current(self) {
            Some(capture) => capture.allocate(bytes, block_size(bytes), new),
            None => new(),
        }
    }

    /// Calls `work` to queue something that touches `operands`: on this stream, after the work of
    /// other streams that conflicts with it, or into the graph that this thread is capturing.
    pub fn submit<R>(
        &self,
        operands: &[Operand],
        work: impl FnOnce(CUstream) -> Result<R>,
    ) -> Result<R> {
        if let Some(capture) = capture::current(self)
            && let Recorder::Cuda(recorder) = &capture.recorder
        {
            capture.touch(operands);
            return work(recorder.raw()?);
        }
        let mut accesses = Accesses::new();
        collect_distinct(operands, &mut accesses);
        self.submit_now(&accesses, work)
    }

    /// Queues a kernel. A capture puts off one that is new, and those that follow it.
    ///
    /// # Safety
    /// The kernel is sound with these parameters, and touches only the `operands`.
    pub unsafe fn launch(
        &self,
        modules: Modules<'_>,
        kernel: &'static KernelInfo,
        geometry: Geometry,
        params: *const [u8],
        operands: &[Operand],
    ) -> Result<()> {
        let (context, stream_tier) = (&self.context, self.limits.arch);
        if let (Some(capture), Modules::Shipped) = (capture::current(self), modules)
            && let Recorder::Cuda(recorder) = &capture.recorder
            && (!recorder.backlog.is_empty() || context.compiled(kernel, stream_tier).is_none())
        {
            capture.touch(operands);
            // SAFETY: the caller's promise, and the capture now keeps the operands alive. Padding may be copied.
            unsafe {
                let params = Box::from(&*(params as *const [MaybeUninit<u8>]));
                recorder.backlog.push(Deferred { kernel, geometry, stream_tier, params });
            }
            return Ok(());
        }
        let function = context.function(modules, kernel, geometry.tier, stream_tier)?;
        // SAFETY: the caller's promise.
        self.submit(operands, |raw| unsafe {
            function.launch(context, raw, &geometry, params.cast())
        })
    }

    /// As [`submit`](Self::submit), passing any capture by. The buffers are distinct and in the
    /// order of their handles' addresses, in which they are locked.
    pub(super) fn submit_now<R>(
        &self,
        accesses: &[(&Arc<Buffer>, Access)],
        work: impl FnOnce(CUstream) -> Result<R>,
    ) -> Result<R> {
        self.context.bind()?;
        // Held until the work is queued, so that whoever finds this stream in a buffer's usage
        // also finds the work on the stream.
        let mut locks = SmallVec::<[_; 6]>::new();
        for &(buffer, access) in accesses {
            let mut usage = buffer.usage();
            if usage.awaits_capture {
                return Err(not_run_yet());
            }
            usage.admit(&self.queue, access)?;
            locks.push(usage);
        }
        work(self.queue.raw())
    }
}

type Accesses<'a> = SmallVec<[(&'a Arc<Buffer>, Access); 6]>;

/// Each device buffer once, with its strongest access, in the order of the handles' addresses.
fn collect_distinct<'a>(operands: &'a [Operand], accesses: &mut Accesses<'a>) {
    for operand in operands {
        let backend::Buffer::Cuda(buffer) = &operand.buffer else { continue };
        match accesses.iter_mut().find(|(seen, _)| Arc::ptr_eq(seen, buffer)) {
            Some((_, strongest)) => *strongest = operand.access.max(*strongest),
            None => accesses.push((buffer, operand.access)),
        }
    }
    accesses.sort_unstable_by_key(|(buffer, _)| Arc::as_ptr(buffer));
}

pub(super) fn forced_tier() -> Result<Option<Arch>> {
    let Some(name) = std::env::var_os(ARCH_VARIABLE).filter(|name| !name.is_empty()) else {
        return Ok(None);
    };
    name.to_string_lossy().parse().map(Some).map_err(|cause| Error::invalid(ARCH_VARIABLE, cause))
}
