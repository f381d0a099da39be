//! Gives borrowed memory back to its owners, without waiting for the GPU.

use std::collections::VecDeque;
use std::sync::Arc;

use cudarc::driver::CudaEvent;
use parking_lot::Mutex;

use super::CurrentContext;
use super::queue::{Queue, Usage};
use crate::backend::{Access, Loan, Owner};

/// The end of the loans that were made on one queue.
///
/// The driver's calls here fail only in a context that a fault has destroyed, where no work runs.
pub(super) struct Returns {
    home: Arc<Queue>,
    /// Owners that are dropped once their event has happened, oldest first.
    waiting: Mutex<VecDeque<(CudaEvent, Owner)>>,
}

impl Returns {
    pub fn new(home: Arc<Queue>) -> Arc<Self> {
        Arc::new(Self { home, waiting: Mutex::default() })
    }

    /// Has the home queue wait for the memory's other users, and ends the loan when it may end.
    pub fn give_back(&self, loan: Option<Loan>, mut usage: Usage) {
        if usage.is_only_by(&self.home) && !loan.as_ref().is_some_and(|loan| loan.outlasts_work) {
            return;
        }
        // This may run inside another library, as a DLPack deleter.
        let _theirs = CurrentContext::keep();
        _ = usage.admit(&self.home, Access::Write);
        if let Some(Loan { owner, outlasts_work: true }) = loan
            && let Ok(done) = self.home.stream().record_event(None)
        {
            self.waiting.lock().push_back((done, owner));
            self.drop_finished();
        }
    }

    /// Drops the owners whose memory the GPU is done with.
    pub fn drop_finished(&self) {
        // An owner's destructor is another library's code, so it runs outside the lock.
        let next =
            || self.waiting.lock().pop_front_if(|(done, _)| done.try_is_complete() != Ok(false));
        std::iter::from_fn(next).for_each(drop);
    }
}

impl Drop for Returns {
    fn drop(&mut self) {
        self.waiting.get_mut().iter().for_each(|(done, _)| _ = done.synchronize());
    }
}
