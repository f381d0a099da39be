//! What differs between a real GPU, the simulator and the CPU: memory, copies and launches.

mod capture;
pub(crate) mod cpu;
pub(crate) mod cuda;
pub(crate) mod gpu;
mod host_memory;
mod input_snake;
mod meter;
mod reports;
#[cfg(feature = "sim")]
pub(crate) mod sim;
mod transfer;
pub(crate) mod view;

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use crate::Result;
pub(crate) use capture::Recording;
use host_memory::HostBuffer;
pub(crate) use host_memory::try_zeroed_vec;
pub use meter::MemoryStats;
use meter::Meter;
use reports::Reports;

pub(crate) enum Backend {
    Cpu,
    Cuda(cuda::Stream),
    #[cfg(feature = "sim")]
    Sim(sim::Simulator),
}

static CPU_METER: LazyLock<Arc<Meter>> = LazyLock::new(Arc::default);

impl Backend {
    /// `bytes` of unspecified contents, aligned to 256.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        match self {
            Self::Cpu => self.allocate_zeroed(bytes),
            Self::Cuda(stream) => stream.allocate(bytes),
            #[cfg(feature = "sim")]
            Self::Sim(simulator) => simulator.allocate(bytes),
        }
    }

    /// As [`allocate`](Self::allocate), but on the CPU the bytes are not even initialised.
    pub fn allocate_raw(&self, bytes: usize) -> Result<Buffer> {
        match self {
            Self::Cpu => HostBuffer::uncleared(bytes, &CPU_METER).map(Buffer::Host),
            _ => self.allocate(bytes),
        }
    }

    pub fn allocate_zeroed(&self, bytes: usize) -> Result<Buffer> {
        if let Self::Cpu = self {
            return HostBuffer::zeroed(bytes, &CPU_METER).map(Buffer::Host);
        }
        let buffer = self.allocate(bytes)?;
        self.fill(&buffer.clone().operand(0..bytes, Access::Write), &[0])?;
        Ok(buffer)
    }

    /// Another library's `bytes` at `address`, which are ready on this stream.
    ///
    /// # Safety
    /// The memory is this device's, and stays valid for as long as `loan` says.
    pub unsafe fn borrow(&self, address: u64, bytes: usize, loan: Loan) -> Result<Buffer> {
        // Libraries give null for nothing, and no slice may be null.
        let address = if bytes == 0 { host_memory::ALIGNMENT as u64 } else { address };
        match self {
            Self::Cuda(stream) => Ok(Buffer::Cuda(stream.borrow(address, bytes, loan))),
            _ => Ok(Buffer::Host(HostBuffer::lent(address, bytes, loan.owner))),
        }
    }

    /// Has this stream's later work follow all that conflicts with `operand`, and counts the stream
    /// among its users, so that another library can work on it there.
    pub fn lend(&self, op: &'static str, operand: &Operand) -> Result<()> {
        self.forbid_in_capture(op)?;
        match self {
            Self::Cuda(stream) => stream.submit(std::slice::from_ref(operand), |_| Ok(())),
            _ => self.read_on_host(operand, || ()),
        }
    }

    /// Tells the simulator that the stream has been waited for or marked, so that no later kernel
    /// overlaps those launched so far.
    pub fn end_overlap(&self) {
        #[cfg(feature = "sim")]
        if let Self::Sim(simulator) = self {
            simulator.drain();
        }
    }

    /// There is one meter to each address space, so it also serves as that space's identity.
    pub fn meter(&self) -> &Meter {
        match self {
            Self::Cpu => &CPU_METER,
            Self::Cuda(stream) => stream.context().meter(),
            #[cfg(feature = "sim")]
            Self::Sim(simulator) => simulator.meter(),
        }
    }
}

/// Another library's handle, which frees something when it is dropped.
pub(crate) type Owner = Box<dyn Any + Send + Sync>;

/// What keeps another library's memory allocated.
pub(crate) struct Loan {
    pub owner: Owner,
    /// Whether the owner must be kept until the work on the memory is done. If not, it frees in the
    /// order of the stream.
    pub outlasts_work: bool,
}

/// A handle that keeps an allocation alive. It says nothing of who may write to it.
#[derive(Clone)]
pub(crate) enum Buffer {
    Host(Arc<HostBuffer>),
    Cuda(Arc<cuda::Buffer>),
}

impl Buffer {
    pub fn address(&self) -> u64 {
        match self {
            Self::Host(buffer) => buffer.address(),
            Self::Cuda(buffer) => buffer.address(),
        }
    }

    /// The owner of a [`Loan`].
    pub fn lender(&self) -> Option<&Owner> {
        match self {
            Self::Host(buffer) => buffer.lender(),
            Self::Cuda(buffer) => buffer.lender(),
        }
    }

    /// Tells the buffer from all others that are alive. Buffers are locked in this order.
    fn id(&self) -> usize {
        match self {
            Self::Host(buffer) => Arc::as_ptr(buffer).addr(),
            Self::Cuda(buffer) => Arc::as_ptr(buffer).addr(),
        }
    }

    fn handles(&self) -> usize {
        match self {
            Self::Host(buffer) => Arc::strong_count(buffer),
            Self::Cuda(buffer) => Arc::strong_count(buffer),
        }
    }

    fn capacity(&self) -> usize {
        match self {
            Self::Host(buffer) => buffer.capacity(),
            Self::Cuda(buffer) => buffer.capacity(),
        }
    }

    /// Keeps other threads from the buffer until the capture that writes it has run.
    fn await_capture(&self) {
        match self {
            Self::Host(buffer) => buffer.awaits_capture.store(true, Relaxed),
            Self::Cuda(buffer) => buffer.await_capture(),
        }
    }

    pub fn operand(self, bytes: Range<usize>, access: Access) -> Operand {
        Operand {
            address: self.address() + bytes.start as u64,
            bytes: bytes.len(),
            access,
            buffer: self,
        }
    }
}

/// What a piece of work does to memory. Writing includes reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Read,
    Write,
}

/// A range of a buffer that a piece of work touches.
#[derive(Clone)]
pub(crate) struct Operand {
    pub buffer: Buffer,
    pub address: u64,
    pub bytes: usize,
    pub access: Access,
}
