//! Runs the threads of one cluster as coroutines, in a seeded order.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::ptr;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::fault::{Checked, FaultKind, Violation, violation};
use super::launch::Progress;
use super::ledger::Report;
use super::random::Random;
use super::shared::SharedMemory;
use super::stall;
use super::state::{Cluster, WARP};

/// Enough for an unoptimised kernel and a panic's backtrace. Only the pages in use cost memory.
const STACK_BYTES: usize = 256 << 10;

/// Why a GPU thread hands control back.
enum Pause {
    Blocked,
    /// It can go on, but may be waiting for another thread's write.
    Polling,
    Faulted(Box<Violation>),
}

type GpuThread = Coroutine<(), Pause, (), DefaultStack>;

/// What a worker keeps from one cluster to the next, because it is slow to allocate.
#[derive(Default)]
struct Pool {
    stacks: Vec<DefaultStack>,
    memories: Vec<SharedMemory>,
}

std::thread_local! {
    static POOL: RefCell<Pool> = RefCell::default();
    static CLUSTER: Cell<*mut Cluster<'static>> = const { Cell::new(ptr::null_mut()) };
    static YIELDER: Cell<*const Yielder<(), Pause>> = const { Cell::new(ptr::null()) };
}

/// Lends out the running cluster. `action` must neither pause nor call this again.
#[inline]
pub(super) fn with_cluster<T>(action: impl FnOnce(&mut Cluster<'_>) -> T) -> T {
    let cluster = CLUSTER.get();
    assert!(!cluster.is_null(), "a GPU primitive was called outside a kernel launch");
    // SAFETY: `run` keeps the cluster alive while the pointer is set, and reaches it only through
    // here. No borrow outlives `action`, during which no other coroutine runs.
    action(unsafe { &mut *cluster })
}

/// Executes one instruction of the running GPU thread. After a violation it never returns.
#[inline]
#[track_caller]
pub(super) fn execute<T>(instruction: impl FnOnce(&mut Cluster<'_>) -> Checked<T>) -> T {
    let site = Location::caller();
    let result = with_cluster(|cluster| {
        cluster.thread().site = site;
        instruction(cluster)
    });
    result.unwrap_or_else(|violation| {
        pause(Pause::Faulted(violation));
        unreachable!("a thread was resumed after its fault")
    })
}

/// Suspends the running GPU thread until something wakes it.
pub(super) fn sleep() {
    pause(Pause::Blocked);
}

/// Lets other GPU threads run.
pub(super) fn give_way() {
    pause(Pause::Polling);
}

#[inline]
fn pause(reason: Pause) {
    let yielder = YIELDER.get();
    // SAFETY: each coroutine sets `YIELDER` to its own when it starts and whenever it resumes.
    unsafe { &*yielder }.suspend(reason);
    YIELDER.set(yielder);
}

/// Runs the cluster whose turn this is, to its end or its first fault.
///
/// # Safety
/// As for [`super::launch`].
pub(super) unsafe fn run(progress: &Progress<'_>, turn: u64) -> Report {
    let (launch, random) = (progress.turns.launch, progress.turns.random(turn));
    POOL.with_borrow_mut(|Pool { stacks, memories }| {
        let shared = (0..launch.cluster).map(|_| memories.pop().unwrap_or_default()).collect();
        let mut cluster = Cluster::new(progress, turn, shared);
        let threads = cluster.threads.iter().map(|_| None).collect();
        let (entry, params) = (launch.kernel.simulate, launch.params);
        let mut scheduler = Scheduler { entry, params, threads, stacks, random };

        CLUSTER.set((&raw mut cluster).cast());
        let outcome = catch_unwind(AssertUnwindSafe(|| scheduler.run_all()));
        CLUSTER.set(ptr::null_mut());

        scheduler.abandon();
        let outcome = outcome.unwrap_or_else(|payload| Err(panicked(&*payload)));
        cluster.into_report(outcome, memories)
    })
}

fn panicked(payload: &dyn Any) -> Box<Violation> {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let message = formatted.or(payload.downcast_ref::<&str>().copied());
    violation(FaultKind::Panic, format_args!("{}", message.unwrap_or("no message")))
}

struct Scheduler<'a> {
    entry: unsafe fn(*const u8),
    params: *const u8,
    /// The threads that have started and not ended.
    threads: Vec<Option<GpuThread>>,
    stacks: &'a mut Vec<DefaultStack>,
    random: Random,
}

impl Scheduler<'_> {
    fn run_all(&mut self) -> Checked {
        let warps = self.threads.len() / WARP;
        // Some clusters interleave their warps finely; in others one runs far ahead of the rest.
        let patience = [2, 16, 256][self.random.below(3)];
        let mut warp = self.random.below(warps);
        let mut polled = false;
        loop {
            if polled || self.random.below(patience) == 0 {
                warp = self.random.below(warps);
            }
            match with_cluster(|cluster| take_ready_warp(&mut cluster.ready, warp)) {
                Some((next, lanes)) => {
                    warp = next;
                    polled = self.run_warp(warp, lanes)?;
                    if polled {
                        with_cluster(|cluster| cluster.complete_oldest_copy())?;
                    }
                }
                // Asynchronous copies complete only when nothing else can happen.
                None if with_cluster(|cluster| cluster.complete_oldest_copy())? => {}
                None => return with_cluster(stall::require_all_exited),
            }
        }
    }

    /// Runs each of `lanes` until it pauses, and says whether any is polling.
    fn run_warp(&mut self, warp: usize, lanes: u32) -> Checked<bool> {
        let shuffle = self.random.below(WARP);
        let mut polled = false;
        for lane in (0..WARP).map(|lane| lane ^ shuffle).filter(|lane| lanes >> lane & 1 == 1) {
            let thread = warp * WARP + lane;
            with_cluster(|cluster| cluster.current = thread);
            match self.resume(thread) {
                CoroutineResult::Yield(Pause::Blocked) => {}
                CoroutineResult::Yield(Pause::Polling) => {
                    polled = true;
                    with_cluster(|cluster| cluster.wake(thread));
                }
                CoroutineResult::Yield(Pause::Faulted(violation)) => return Err(violation),
                CoroutineResult::Return(()) => {
                    self.stacks.extend(self.threads[thread].take().map(Coroutine::into_stack));
                    with_cluster(|cluster| cluster.exit())?;
                }
            }
        }
        Ok(polled)
    }

    fn resume(&mut self, thread: usize) -> CoroutineResult<Pause, ()> {
        let (entry, params) = (self.entry, self.params);
        let start = || {
            let fresh = || DefaultStack::new(STACK_BYTES).expect("no memory for a thread's stack");
            Coroutine::with_stack(self.stacks.pop().unwrap_or_else(fresh), move |yielder, ()| {
                YIELDER.set(yielder);
                // SAFETY: the caller of `run` vouches that `params` is what the kernel takes.
                unsafe { entry(params) }
            })
        };
        self.threads[thread].get_or_insert_with(start).resume(())
    }

    /// Takes back the stacks of the threads that a fault has stranded.
    fn abandon(self) {
        for mut thread in self.threads.into_iter().flatten() {
            // SAFETY: nothing points into these stacks once the cluster has stopped, and neither
            // kernels nor paused primitives hold anything that must be dropped.
            unsafe { thread.force_reset() };
            self.stacks.push(thread.into_stack());
        }
    }
}

/// Claims the ready lanes of the warp nearest to `near`, looking in its own warpgroup first.
fn take_ready_warp(ready: &mut [u32], near: usize) -> Option<(usize, u32)> {
    let mut nearest = (0..ready.len().next_power_of_two()).map(|distance| near ^ distance);
    let warp = nearest.find(|&warp| ready.get(warp).is_some_and(|&lanes| lanes != 0))?;
    Some((warp, std::mem::take(&mut ready[warp])))
}
