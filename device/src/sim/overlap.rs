//! Races between a kernel and the earlier ones of its stream that it has not waited for.
//!
//! A kernel may start once every block of its predecessor has released it or exited. If they all do
//! so before their own wait, the kernel before that one may still be running too, and so on.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{OnceLock, PoisonError, RwLock, Weak};

use super::fault::{Checked, fail};
use super::history::{LINE, Use, lines};
use super::order::View;
use super::scheduler::execute;
use super::state::Cluster;
use super::{Launch, Region};
use crate::Arch;

/// Some of the bytes of a region.
#[derive(Debug)]
struct ByteSet {
    first_line: u64,
    masks: Box<[AtomicU64]>,
}

impl ByteSet {
    fn within(region: &Region) -> Self {
        let masks = lines(&region.range()).map(|_| AtomicU64::new(0)).collect();
        Self { first_line: region.address / LINE, masks }
    }

    #[inline]
    fn insert(&self, line: u64, bytes: u64) {
        let mask = &self.masks[(line - self.first_line) as usize];
        if mask.load(Relaxed) & bytes != bytes {
            mask.fetch_or(bytes, Relaxed);
        }
    }

    /// The first of its bytes in `range`.
    fn first_in(&self, range: &Range<u64>) -> Option<u64> {
        lines(range).find_map(|(line, bytes)| {
            let mask = self.masks.get(line.checked_sub(self.first_line)? as usize)?;
            let common = mask.load(Relaxed) & bytes;
            (common != 0).then(|| line * LINE + u64::from(common.trailing_zeros()))
        })
    }
}

/// What the launches of one kernel have read of a region, or what they have written.
#[derive(Debug)]
struct Traffic {
    kernel: &'static str,
    is_written: bool,
    region: Range<u64>,
    allocation: Weak<dyn Any + Send + Sync>,
    bytes: ByteSet,
}

/// A stream, as the traffic of the kernels that may still be running when its next one starts.
#[derive(Debug, Default)]
pub struct Stream(RwLock<Vec<Traffic>>);

impl Stream {
    /// Notes that all its kernels have ended: something has waited for them.
    pub fn drain(&self) {
        self.update(Vec::clear);
    }

    fn update(&self, change: impl FnOnce(&mut Vec<Traffic>)) {
        change(&mut self.0.write().unwrap_or_else(PoisonError::into_inner));
    }
}

/// What a launch leaves for its successors to mind.
pub(super) struct Trace {
    /// The bytes read and written of each region. Empty on a GPU that overlaps no kernels.
    touched: Vec<[OnceLock<ByteSet>; 2]>,
    /// Some block lets the next kernel start only after the previous ones have ended.
    holds_back: AtomicBool,
}

impl Trace {
    pub fn begin(launch: &Launch<'_>) -> Self {
        // The address of freed memory may since have gone to any other tensor.
        let is_running = |t: &Traffic| launch.overlaps_previous && t.allocation.strong_count() > 0;
        launch.stream.update(|running| running.retain(is_running));
        let regions = launch.regions.iter().filter(|_| launch.arch >= Arch::Sm90a);
        Self { touched: regions.map(|_| Default::default()).collect(), holds_back: false.into() }
    }

    pub fn end(self, launch: &Launch<'_>) {
        launch.stream.update(|running| {
            if self.holds_back.into_inner() {
                running.clear();
            }
            for (region, sets) in launch.regions.iter().zip(self.touched) {
                for (is_written, set) in [false, true].into_iter().zip(sets) {
                    let Some(bytes) = set.into_inner() else { continue };
                    let key = (launch.kernel.name, is_written, region.range());
                    match running.iter().find(|t| (t.kernel, t.is_written, t.region.clone()) == key)
                    {
                        Some(known) => (bytes.first_line..)
                            .zip(bytes.masks)
                            .for_each(|(line, mask)| known.bytes.insert(line, mask.into_inner())),
                        None => running.push(Traffic {
                            kernel: launch.kernel.name,
                            is_written,
                            region: region.range(),
                            allocation: region.allocation.clone(),
                            bytes,
                        }),
                    }
                }
            }
        });
    }
}

/// The order in which one block waits for the previous kernel and releases the next.
#[derive(Default)]
pub(super) struct Handover {
    has_waited: bool,
    has_released_early: bool,
}

impl Cluster<'_> {
    fn has_waited(&self) -> bool {
        self.threads[self.current].view.covers(self.previous_kernel(), 1)
    }

    /// Checks an access to region number `region` against earlier kernels, and notes it for later ones.
    #[inline]
    pub(super) fn check_overlap(&self, region: usize, range: &Range<u64>, kind: Use) -> Checked {
        let Some(sets) = self.trace.touched.get(region) else { return Ok(()) };
        let new = || ByteSet::within(&self.launch.regions[region]);
        let set = sets[usize::from(kind.writes())].get_or_init(new);
        lines(range).for_each(|(line, bytes)| set.insert(line, bytes));
        match self.launch.overlaps_previous && !self.has_waited() {
            true => self.check_early(range, kind),
            false => Ok(()),
        }
    }

    fn check_early(&self, range: &Range<u64>, kind: Use) -> Checked {
        let running = self.launch.stream.0.read().unwrap_or_else(PoisonError::into_inner);
        for traffic in running.iter().filter(|traffic| traffic.is_written || kind.writes()) {
            if let Some(address) = traffic.bytes.first_in(range) {
                fail!(
                    Race,
                    "the {} of {} comes before the wait for the previous kernel, and {} may still \
                     be {} it",
                    kind.name(),
                    self.launch.describe(address),
                    traffic.kernel,
                    if traffic.is_written { "writing" } else { "reading" }
                );
            }
        }
        Ok(())
    }

    pub(super) fn end_overlap(&self) {
        let holds_back = |handover: &Handover| handover.has_waited && !handover.has_released_early;
        if self.blocks.iter().any(|block| holds_back(&block.handover)) {
            self.trace.holds_back.store(true, Relaxed);
        }
    }
}

/// `griddepcontrol.wait`.
#[track_caller]
pub(crate) fn wait_for_previous() {
    execute(|cluster| {
        let agent = cluster.previous_kernel();
        let done = cluster.previous_kernel_done.get_or_insert_with(|| View::of(agent, 1)).clone();
        cluster.acquire(cluster.current, &done);
        cluster.block().handover.has_waited = true;
        Ok(())
    });
}

/// `griddepcontrol.launch_dependents`, which the first thread to call it does for its block.
#[track_caller]
pub(crate) fn release_next() {
    execute(|cluster| {
        let is_early = !cluster.has_waited();
        cluster.block().handover.has_released_early |= is_early;
        Ok(())
    });
}
