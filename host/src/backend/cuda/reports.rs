//! A stream's [`Reports`], in pinned memory. With unified addressing the GPU uses the host's address.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::{result, sys};

use super::driver::During;
use super::{Context, Stream};
use crate::Result;
use crate::backend::Reports;

/// Reports that go back to their context when the stream is dropped, for another to use.
pub(super) struct LentReports {
    context: Arc<Context>,
    address: usize,
}

impl LentReports {
    fn new(context: &Arc<Context>) -> Result<Self> {
        let spare = context.spare_reports.lock().pop();
        let address = match spare {
            Some(address) => address,
            None => {
                context.bind()?;
                // SAFETY: the context is current.
                let start = unsafe {
                    result::malloc_host(size_of::<Reports>(), sys::CU_MEMHOSTALLOC_DEVICEMAP)
                };
                let start = start.during("allocating pinned memory")?.cast::<Reports>();
                // SAFETY: the memory is new, large enough, and aligned to a page.
                unsafe { start.write(Reports::default()) };
                start.expose_provenance()
            }
        };
        let lent = Self { context: context.clone(), address };
        lent.get().iter().for_each(|slot| slot.store(0, Relaxed));
        Ok(lent)
    }

    fn get(&self) -> &Reports {
        // SAFETY: the memory is initialised, lives as long as the context, and is only used atomically.
        unsafe { &*std::ptr::with_exposed_provenance(self.address) }
    }
}

impl Drop for LentReports {
    fn drop(&mut self) {
        self.context.spare_reports.lock().push(self.address);
    }
}

impl Stream {
    /// Its reports, if a kernel has ever been given them.
    pub fn reports(&self) -> Option<&Reports> {
        self.reports.get().map(LentReports::get)
    }

    pub fn open_reports(&self) -> Result<&Reports> {
        if let Some(reports) = self.reports() {
            return Ok(reports);
        }
        let lent = LentReports::new(self.context())?;
        Ok(self.reports.get_or_init(|| lent).get())
    }
}
