//! Streams and memory that another library made.

use std::any::Any;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUpointer_attribute::*;
use cudarc::driver::sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
use cudarc::driver::sys::{self, CUstream};

use super::buffer::Origin;
use super::driver::{During, pointer_attribute};
use super::queue::{Queue, Usage};
use super::stream::forced_tier;
use super::{Buffer, Context, Stream, capture};
use crate::backend::{Access, Loan, Owner};
use crate::{Error, Result};

impl Stream {
    pub fn from_cudarc(raw: &Arc<CudaStream>) -> Result<Self> {
        if raw.cu_stream() == raw.context().per_thread_stream().cu_stream() {
            let cause =
                "the per-thread stream is another stream on each thread, and a Device is one";
            return Err(Error::invalid("from_cudarc", cause));
        }
        Self::new(Queue::new(raw.clone(), None)?, Context::of(raw.context())?, forced_tier()?)
    }

    #[cfg(feature = "cust")]
    pub fn from_cust(owner: Arc<cust::stream::Stream>) -> Result<Self> {
        const CALL: &str = "querying a stream";
        super::driver::start()?;
        let raw = owner.as_inner().cast();
        let (mut its_context, mut ordinal) = (std::ptr::null_mut(), 0);
        // SAFETY: `owner` keeps the stream alive, and a device's handle is its ordinal.
        unsafe {
            sys::cuStreamGetCtx(raw, &mut its_context).during(CALL)?;
            sys::cuCtxSetCurrent(its_context).during(CALL)?;
            sys::cuCtxGetDevice(&mut ordinal).during(CALL)?;
        }
        let context = Context::primary(ordinal as usize)?;
        if context.raw().cu_ctx() != its_context {
            let cause = "the stream belongs to a legacy context; use cust::context::Context";
            return Err(Error::invalid("from_cust", cause));
        }
        // SAFETY: the stream is of this context, and the queue keeps its owner.
        let stream = unsafe { context.raw().wrap_borrowed_stream(raw) };
        Self::new(Queue::new(stream, Some(Box::new(owner)))?, context, forced_tier()?)
    }

    /// # Safety
    /// `raw` is a stream of the GPU's primary context, for as long as `owner` lives.
    pub unsafe fn from_raw(ordinal: usize, raw: CUstream, owner: Owner) -> Result<Self> {
        let context = Context::primary(ordinal)?;
        // SAFETY: the caller's promise, and the queue keeps the owner.
        let queue = Queue::new(unsafe { context.raw().wrap_borrowed_stream(raw) }, Some(owner))?;
        let mut stream = Self::new(queue, context, forced_tier()?)?;
        stream.may_be_captured = true;
        Ok(stream)
    }

    /// Refuses what uses memory of ours that the owner's graph would not keep alive.
    pub(super) fn forbid_in_owners_capture(&self, op: &'static str) -> Result<()> {
        let mut status = CU_STREAM_CAPTURE_STATUS_NONE;
        if self.may_be_captured {
            self.context().bind()?;
            // SAFETY: the stream is alive, and its context is current.
            unsafe { sys::cuStreamIsCapturing(self.queue().raw(), &mut status) }
                .during("querying a stream")?;
        }
        if status == CU_STREAM_CAPTURE_STATUS_NONE {
            return Ok(());
        }
        let cause = "the stream's owner is capturing a graph, which would not keep the memory";
        Err(Error::invalid(op, cause))
    }

    /// The owner's `bytes` at `address`, as the work on this stream leaves them.
    pub fn borrow(&self, address: u64, bytes: usize, loan: Loan) -> Arc<Buffer> {
        let origin = Origin::Lent { loan: Some(loan), returns: self.returns.clone() };
        Buffer::new(address, bytes, Usage::after(self.queue()), origin)
    }

    /// Takes over the `bytes` at `address`, after the work that `home` has been given.
    ///
    /// # Safety
    /// `owner` keeps that memory allocated, and nothing but `owner` can reach it.
    pub unsafe fn adopt(
        &self,
        op: &'static str,
        (address, bytes): (u64, usize),
        owner: impl Any + Send + Sync,
        home: Arc<CudaStream>,
    ) -> Result<Arc<Buffer>> {
        capture::forbid(self, op)?;
        if bytes > 0 && !self.reaches(address)? {
            let cause = format!("the buffer does not belong to the context of {}", self.context());
            return Err(Error::invalid(op, cause));
        }
        self.queue().follow(&*Queue::new(home, None)?)?;
        let origin =
            Origin::Foreign { owner: Some(Box::new(owner)), context: self.context().clone() };
        Ok(Buffer::new(address, bytes, Usage::after(self.queue()), origin))
    }

    /// Gives back the owner that `buffer` was adopted with, if that is an `O`. Both this stream and
    /// the owner's `home` then wait for all our work on the memory.
    ///
    /// # Safety
    /// If this returns the owner, the buffer is not used again.
    pub unsafe fn disown<O: Any>(
        &self,
        buffer: &mut Arc<Buffer>,
        home: impl FnOnce(&O) -> Arc<CudaStream>,
    ) -> Option<O> {
        let (usage, owner) = Arc::get_mut(buffer)?.foreign_mut()?;
        let home = Queue::new(home(owner.as_ref()?.downcast_ref()?), None).ok()?;
        usage.admit(self.queue(), Access::Write).ok()?;
        home.follow(self.queue()).ok()?;
        owner.take()?.downcast().ok().map(|owner| *owner)
    }

    fn reaches(&self, address: u64) -> Result<bool> {
        let ours = self.context().raw();
        self.context().bind()?;
        // SAFETY: a context is a pointer, and an ordinal an `int`.
        let (context, ordinal) = unsafe {
            (
                pointer_attribute::<usize>(address, CU_POINTER_ATTRIBUTE_CONTEXT)?,
                pointer_attribute::<i32>(address, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)?,
            )
        };
        // Memory from the driver's stream-ordered allocator belongs to a GPU, and to no context.
        Ok(context == ours.cu_ctx().addr() || (context == 0 && ordinal == ours.ordinal() as i32))
    }
}
