//! Fills and copies of contiguous ranges, on every backend. A capture records them.

use super::{Backend, Operand};
use crate::Result;

impl Backend {
    /// Repeats `pattern`, of one, two or four bytes, over `to`.
    pub fn fill(&self, to: &Operand, pattern: &[u8]) -> Result<()> {
        if let Self::Cuda(stream) = self {
            return stream.fill(to, pattern);
        }
        let (range, pattern) = (HostRange::of(to), pattern.to_vec());
        // SAFETY: `to` is for writing, and stays alive for as long as the work can run.
        self.on_host(std::slice::from_ref(to), move || unsafe { range.fill(&pattern) })
    }

    /// Copies `data` to `to`, which is as long. A capture keeps the data as a constant.
    pub fn upload(&self, to: &Operand, data: &[u8]) -> Result<()> {
        let range = HostRange::of(to);
        // SAFETY: as in `fill`.
        let write = move |data: &[u8]| unsafe { range.copy_from(HostRange::around(data)) };
        match self {
            Self::Cpu => write(data),
            Self::Cuda(stream) => stream.upload(to, data)?,
            #[cfg(feature = "sim")]
            Self::Sim(simulator) => simulator.upload(to, data, write)?,
        }
        Ok(())
    }

    /// Copies between two equally long ranges of this device that do not overlap.
    pub fn copy(&self, to: &Operand, from: &Operand) -> Result<()> {
        if let Self::Cuda(stream) = self {
            return stream.copy(to, from);
        }
        let [target, source] = [to, from].map(HostRange::of);
        // SAFETY: as in `fill`, and `from` stays alive too.
        self.on_host(&[to.clone(), from.clone()], move || unsafe { target.copy_from(source) })
    }

    /// Lets `read` look at `from`, which is in host memory.
    #[cfg_attr(not(feature = "sim"), allow(unused_variables))]
    pub fn read_on_host(&self, from: &Operand, read: impl FnOnce()) -> Result<()> {
        #[cfg(feature = "sim")]
        if let Self::Sim(simulator) = self {
            return simulator.download(from, read);
        }
        read();
        Ok(())
    }

    #[cfg_attr(not(feature = "sim"), allow(unused_variables))]
    fn on_host(&self, operands: &[Operand], work: impl Fn() + Send + Sync + 'static) -> Result<()> {
        #[cfg(feature = "sim")]
        if let Self::Sim(simulator) = self {
            return simulator.submit(operands, move || {
                work();
                Ok(())
            });
        }
        work();
        Ok(())
    }
}

/// Bytes of host memory. Unlike an [`Operand`] it keeps nothing alive, so recorded work can hold it
/// while the capture hands the buffer out again.
#[derive(Clone, Copy)]
struct HostRange {
    address: usize,
    bytes: usize,
}

impl HostRange {
    fn of(operand: &Operand) -> Self {
        Self { address: operand.address as usize, bytes: operand.bytes }
    }

    fn around(data: &[u8]) -> Self {
        Self { address: data.as_ptr().expose_provenance(), bytes: data.len() }
    }

    fn start(self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    /// # Safety
    /// The range is alive and initialised, and nothing else uses it.
    unsafe fn fill(self, pattern: &[u8]) {
        // SAFETY: the caller's promise.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.start(), self.bytes) };
        match *pattern {
            [a, b, c, d] => bytes.as_chunks_mut().0.fill([a, b, c, d]),
            [a, b] => bytes.as_chunks_mut().0.fill([a, b]),
            _ => bytes.fill(pattern[0]),
        }
    }

    /// # Safety
    /// Both ranges are alive and apart, nothing else uses this one, and nothing writes `source`.
    unsafe fn copy_from(self, source: Self) {
        assert_eq!(self.bytes, source.bytes);
        // SAFETY: the caller's promise.
        unsafe { self.start().copy_from_nonoverlapping(source.start(), self.bytes) }
    }
}
