//! The launches that a capture puts off, so that their new kernels are compiled side by side.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::thread;

use cudarc::driver::sys::CUstream;
use parking_lot::Mutex;
use warpsmith_device::{Arch, KernelInfo};

use super::function::Function;
use super::{Context, Modules};
use crate::Result;
use crate::grid::Geometry;

/// A launch of a shipped kernel.
pub(super) struct Deferred {
    pub kernel: &'static KernelInfo,
    pub geometry: Geometry,
    pub stream_tier: Arch,
    pub params: Box<[MaybeUninit<u8>]>,
}

impl Deferred {
    fn function(&self, context: &Context) -> Result<Function> {
        context.function(Modules::Shipped, self.kernel, self.geometry.tier, self.stream_tier)
    }
}

#[derive(Default)]
pub(super) struct Backlog(RefCell<Vec<Deferred>>);

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    /// # Safety
    /// The kernel is sound with these parameters, for as long as the capture lasts.
    pub unsafe fn push(&self, launch: Deferred) {
        self.0.borrow_mut().push(launch);
    }

    /// Records the launches on `stream`, in their order. After a failure they stay, so the capture fails too.
    pub fn flush(&self, context: &Context, stream: CUstream) -> Result<()> {
        let mut launches = self.0.borrow_mut();
        compile(context, &launches);
        context.bind()?;
        for launch in launches.iter() {
            // SAFETY: the promise of `push`, and the context is current.
            unsafe {
                launch.function(context)?.launch(
                    context,
                    stream,
                    &launch.geometry,
                    launch.params.as_ptr().cast(),
                )
            }?;
        }
        launches.clear();
        Ok(())
    }
}

/// A kernel that fails here, or for which no thread starts, is compiled again by its launch, which reports the cause.
fn compile(context: &Context, launches: &[Deferred]) {
    let mut new = Vec::from_iter(
        launches.iter().filter(|it| context.compiled(it.kernel, it.stream_tier).is_none()),
    );
    if new.len() < 2 {
        return;
    }
    new.sort_unstable_by_key(|launch| launch.kernel.name);
    new.dedup_by_key(|launch| launch.kernel.name);
    let threads = thread::available_parallelism().map_or(1, usize::from).min(new.len());
    let queue = Mutex::new(new);
    let next = || queue.lock().pop();
    // Not on rayon: if this is one of its threads, it would take other work into the capture while it waits.
    thread::scope(|scope| {
        for _ in 0..threads {
            let work = || std::iter::from_fn(next).for_each(|launch| _ = launch.function(context));
            _ = thread::Builder::new().spawn_scoped(scope, work);
        }
    });
}
