//! An NCCL communicator that never waits without a limit.

use std::ffi::c_int;
use std::thread;
use std::time::{Duration, Instant};

use cudarc::driver::sys::CUstream;

use super::nccl::{Comm, Config, IN_PROGRESS, Nccl, Status, UniqueId};
use crate::{Device, Error, Launch, Result};

/// Most calls end within this time, which is spent polling without a pause.
const EAGER: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Connection {
    nccl: &'static Nccl,
    /// NCCL's handle, or the failure after which it was aborted.
    comm: Result<Comm, String>,
    pub timeout: Duration,
    /// When the call began that the timeout applies to.
    began: Instant,
}

// SAFETY: NCCL lets any thread use a communicator, one at a time; calls take `&mut self`.
unsafe impl Send for Connection {}
// SAFETY: as above.
unsafe impl Sync for Connection {}

impl Connection {
    /// Joins group `id` on the current GPU. `rank` is below `ranks`.
    pub fn open(
        nccl: &'static Nccl,
        id: UniqueId,
        (rank, ranks): (c_int, c_int),
        timeout: Duration,
    ) -> Result<Self> {
        const CALL: &str = "ncclCommInitRankConfig";
        let (mut comm, mut config) = (std::ptr::null_mut(), Config::NONBLOCKING);
        // SAFETY: the pointers are valid, and NCCL has read `config` when it returns.
        nccl.check(CALL, unsafe { (nccl.comm_init)(&mut comm, ranks, id, rank, &mut config) })?;
        let mut connection = Self { nccl, comm: Ok(comm), timeout, began: Instant::now() };
        connection.or_abort(CALL, |this, comm| this.settle(CALL, comm, IN_PROGRESS))?;
        Ok(connection)
    }

    /// Starts the clock of a call, unless the communicator has been aborted.
    pub fn begin(&mut self, call: &'static str) -> Result<()> {
        self.began = Instant::now();
        self.comm(call).map(drop)
    }

    /// Has `collective` queue its work on `device`'s stream, and waits for the end of that. Left to
    /// run, it could block the stream for ever, or be aborted with nobody to tell.
    ///
    /// # Safety
    /// `launch` is of `device`, and `collective` keeps the rules of [`Launch::enqueue`].
    pub unsafe fn run(
        &mut self,
        call: &'static str,
        device: &Device,
        mut launch: Launch<'_>,
        collective: impl FnOnce(&Nccl, Comm, CUstream) -> Status,
    ) -> Result<()> {
        self.or_abort(call, |this, comm| {
            // The work is on the stream only once the call has settled.
            let queue = |stream| this.settle(call, comm, collective(this.nccl, comm, stream));
            // SAFETY: the caller's promise. If this fails, the abort stops the work before `launch`
            // lets go of its memory.
            unsafe { launch.enqueue(queue) }??;
            let done = device.record()?;
            this.poll(call, || Ok(done.is_complete()? || this.state(call, comm).map(|_| false)?))
        })
    }

    fn comm(&self, call: &'static str) -> Result<Comm> {
        self.comm.as_ref().copied().map_err(|failure| Error::Driver {
            call,
            cause: format!("the communicator was aborted when {failure}; join a new group"),
        })
    }

    /// After a failure the ranks are out of step. An abort ends our kernels, and tells the others.
    fn or_abort(
        &mut self,
        call: &'static str,
        work: impl FnOnce(&Self, Comm) -> Result<()>,
    ) -> Result<()> {
        let comm = self.comm(call)?;
        work(self, comm).inspect_err(|failure| {
            self.comm = Err(failure.to_string());
            // SAFETY: the handle is ours, no call is using it, and it has just been forgotten.
            unsafe { (self.nccl.comm_abort)(comm) };
        })
    }

    /// Waits for the host's part of a call that has returned `status`.
    fn settle(&self, call: &'static str, comm: Comm, status: Status) -> Result<()> {
        self.nccl.check(call, status)?;
        self.poll(call, || Ok(self.state(call, comm)? != IN_PROGRESS))
    }

    fn state(&self, call: &'static str, comm: Comm) -> Result<Status> {
        let mut state = 0;
        // SAFETY: the handle has not been aborted.
        self.nccl.check(call, unsafe { (self.nccl.comm_get_async_error)(comm, &mut state) })?;
        self.nccl.check(call, state).map(|()| state)
    }

    fn poll(&self, call: &'static str, is_done: impl Fn() -> Result<bool>) -> Result<()> {
        let started = Instant::now();
        while !is_done()? {
            if self.began.elapsed() >= self.timeout {
                let cause = format!("the other ranks did not answer within {:?}", self.timeout);
                return Err(Error::Driver { call, cause });
            }
            match started.elapsed() {
                waited if waited < EAGER => thread::yield_now(),
                // Oversleeping then adds little to the wait.
                waited => thread::sleep((waited / 64).min(LONGEST_PAUSE)),
            }
        }
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        const CALL: &str = "ncclCommFinalize";
        self.began = Instant::now();
        // SAFETY: the handle is ours, and is destroyed only once it has been finalised.
        _ = self.or_abort(CALL, |this, comm| unsafe {
            this.settle(CALL, comm, (this.nccl.comm_finalize)(comm))?;
            (this.nccl.comm_destroy)(comm);
            Ok(())
        });
    }
}
