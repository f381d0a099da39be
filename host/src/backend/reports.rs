//! How a kernel tells the host of bad input, without the host's waiting for it.
//!
//! Each stream has a word for each [`Flaw`], in host memory that its GPU can write. A look at them
//! costs no transfer, so every call that waits takes one. Graphs hold the addresses, so the words
//! are never freed.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use warpsmith_device::Global;

use super::Backend;
use crate::problem::Flaw;
use crate::{Error, Result};

/// A bad value of each kind, or 0.
pub(crate) type Reports = [AtomicI64; Flaw::ALL.len()];

impl Backend {
    /// Where this stream's kernels report `flaw`.
    pub fn report_slot(&self, flaw: Flaw) -> Result<Global<i64>> {
        let reports = match self {
            Self::Cpu => return Err(Error::invalid(flaw.op(), "the CPU runs no kernels")),
            Self::Cuda(stream) => stream.open_reports()?,
            #[cfg(feature = "sim")]
            Self::Sim(simulator) => simulator.reports.get_or_init(|| Box::leak(Box::default())),
        };
        Ok(Global::from_address(reports[flaw as usize].as_ptr().expose_provenance() as u64))
    }

    /// Fails, once, if finished work has met bad input.
    pub fn take_reports(&self) -> Result<()> {
        let reports = match self {
            Self::Cpu => None,
            Self::Cuda(stream) => stream.reports(),
            #[cfg(feature = "sim")]
            Self::Sim(simulator) => simulator.reports.get().copied(),
        };
        let slots = reports.into_iter().flatten().zip(Flaw::ALL);
        let filled = slots.filter(|(slot, _)| slot.load(Relaxed) != 0);
        let mut found = filled.map(|(slot, flaw)| flaw.error(slot.swap(0, Relaxed)));
        let Some(Error::Invalid { op, mut message }) = found.next() else { return Ok(()) };
        message += ", in work that was queued earlier";
        found.for_each(|other| message += &format!("; and {other}"));
        Err(Error::invalid(op, message))
    }
}
