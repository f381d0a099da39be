//! A launch: its limits, and the order and parallelism of its clusters.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError, Weak};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::fault::{Checked, Fault, require};
use super::ledger::Ledger;
use super::overlap::{Stream, Trace};
use super::random::Random;
use super::scheduler;
use super::state::WARP;
use crate::{Arch, KernelInfo};

const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MAX_CLUSTER: u32 = 8;

/// Each worker keeps a stack for every thread of a cluster, and a process can map about 32,000.
const MAX_WORKERS: usize = 8;

static WORKERS: LazyLock<ThreadPool> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let pool = ThreadPoolBuilder::new().num_threads(cores.min(MAX_WORKERS));
    let pool = pool.thread_name(|index| format!("simulator {index}"));
    pool.build().expect("the simulator's threads cannot be started")
});

static LAUNCHED: Mutex<BTreeSet<(&str, Arch)>> = Mutex::new(BTreeSet::new());

/// The name and tier of every kernel that this process has simulated, to measure test coverage.
pub fn launched_kernels() -> BTreeSet<(&'static str, Arch)> {
    LAUNCHED.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Host memory that a launch may use as global memory. Regions may overlap.
#[derive(Clone, Debug)]
pub struct Region {
    /// The first byte.
    pub address: u64,
    /// The length.
    pub bytes: u64,
    /// Whether the kernel may write it as well as read it.
    pub writable: bool,
    /// Lives for as long as the memory does.
    pub allocation: Weak<dyn Any + Send + Sync>,
}

/// The arguments of [`launch`].
#[derive(Debug)]
pub struct Launch<'a> {
    /// The kernel, which also gives the size of a block.
    pub kernel: &'a KernelInfo,
    /// Blocks along each axis.
    pub grid: [u32; 3],
    /// Blocks in a cluster, along the first axis; 1 for no clusters.
    pub cluster: u32,
    /// Bytes of shared memory for each block.
    pub shared_bytes: u32,
    /// Where it is launched.
    pub stream: &'a Stream,
    /// Whether the kernel may start before the earlier ones of the stream have ended.
    pub overlaps_previous: bool,
    /// The kernel's parameter struct.
    pub params: *const u8,
    /// All the global memory that the kernel may touch.
    pub regions: &'a [Region],
    /// The simulated GPU. It runs the newest of the kernel's tiers that it can.
    pub arch: Arch,
    /// Chooses the order of blocks, warps and lanes.
    pub seed: u64,
}

// SAFETY: `params` is only read, and only under the contract of `launch`.
unsafe impl Sync for Launch<'_> {}

impl Launch<'_> {
    /// The tier whose instructions the kernel may use.
    pub(super) fn tier(&self) -> Option<Arch> {
        self.kernel.tiers.iter().copied().filter(|&tier| tier <= self.arch).max()
    }

    fn check_limits(&self) -> Checked {
        let Self { grid, cluster, shared_bytes, arch, .. } = *self;
        require!(self.tier().is_some(), LaunchLimit, "it is not compiled for {arch}");
        require!(
            grid.iter().zip(MAX_GRID).all(|(&blocks, most)| (1..=most).contains(&blocks)),
            LaunchLimit,
            "a grid of {grid:?} blocks; each axis takes from 1 to {MAX_GRID:?}"
        );
        let most = if arch >= Arch::Sm90a { MAX_CLUSTER } else { 1 };
        require!(
            (1..=most).contains(&cluster) && grid[0].is_multiple_of(cluster),
            LaunchLimit,
            "clusters of {cluster} blocks must divide the grid {grid:?}, and {arch} takes {most}"
        );
        let most = arch.max_shared_bytes();
        require!(
            shared_bytes <= most,
            LaunchLimit,
            "{shared_bytes} bytes of shared memory; {arch} has {most}"
        );
        Ok(())
    }
}

/// Runs a kernel to its end.
///
/// # Errors
/// The first fault in the seeded order of clusters. Writable regions may be partly written.
///
/// # Safety
/// - `params` points at a value of the kernel's parameter type.
/// - Every region is valid for reads, and for writes if it says so, and nothing else writes it.
/// - Blocks of different clusters do not race on global memory. That is reported, but only after
///   two of the host's threads may have raced.
pub unsafe fn launch(launch: &Launch<'_>) -> Result<(), Fault> {
    launch.check_limits().map_err(|violation| Fault {
        kind: violation.kind,
        kernel: launch.kernel.name.into(),
        origin: None,
        detail: violation.detail,
    })?;
    let instance = launch.tier().map(|tier| (launch.kernel.name, tier));
    LAUNCHED.lock().unwrap_or_else(PoisonError::into_inner).extend(instance);

    let turns = Turns::new(launch);
    let (ledger, trace) = (Ledger::new(&turns), Trace::begin(launch));
    let progress = Progress { turns: &turns, ledger, trace };
    // Turns are taken in order, so a cluster that waits for the earlier ones waits for running ones.
    let next_turn = AtomicU64::new(0);
    let work = |_| {
        while let turn = next_turn.fetch_add(1, Relaxed)
            && turn < turns.clusters
        {
            // SAFETY: the caller's promises are passed on.
            if !progress.ledger.enter(turn, unsafe { scheduler::run(&progress, turn) }) {
                next_turn.fetch_max(turns.clusters, Relaxed);
            }
        }
    };
    let workers = turns.clusters.min(WORKERS.current_num_threads() as u64);
    on_workers(|| (0..workers).into_par_iter().for_each(work));
    progress.ledger.verdict()?;
    progress.trace.end(launch);
    Ok(())
}

/// What the clusters of a running launch share.
pub(super) struct Progress<'a> {
    pub turns: &'a Turns<'a>,
    pub ledger: Ledger<'a>,
    pub trace: Trace,
}

/// The seeded order of a launch's clusters. It starts from a random one, in either direction, so
/// that any can be the last.
pub(super) struct Turns<'a> {
    pub launch: &'a Launch<'a>,
    clusters: u64,
    seed: u64,
    start: u64,
    backwards: bool,
}

impl<'a> Turns<'a> {
    fn new(launch: &'a Launch<'a>) -> Self {
        let blocks: u64 = launch.grid.map(u64::from).iter().product();
        let clusters = blocks / u64::from(launch.cluster);
        // One seed gives each kernel and each size of grid an order of its own.
        let streams = launch.kernel.name.bytes().map(u64::from).chain([clusters]);
        let seed = streams.fold(launch.seed, |seed, stream| Random::new(seed, stream).next());
        let mut random = Random::new(seed, clusters);
        let (start, backwards) = (random.next() % clusters, random.below(2) == 1);
        Self { launch, clusters, seed, start, backwards }
    }

    fn cluster(&self, turn: u64) -> u64 {
        (self.start + if self.backwards { self.clusters - turn } else { turn }) % self.clusters
    }

    pub fn first_block(&self, turn: u64) -> [u32; 3] {
        let [width, height, _] = self.launch.grid.map(u64::from);
        let block = self.cluster(turn) * u64::from(self.launch.cluster);
        [block % width, block / width % height, block / width / height].map(|axis| axis as u32)
    }

    /// The choices of that cluster's scheduler.
    pub fn random(&self, turn: u64) -> Random {
        Random::new(self.seed, self.cluster(turn))
    }

    /// The threads of a block, padded to whole warps.
    pub fn block_size(&self) -> u16 {
        self.launch.kernel.bounds.threads.next_multiple_of(WARP as u32) as u16
    }
}

fn on_workers<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if rayon::current_thread_index().is_none() {
        return WORKERS.install(work);
    }
    // A worker of another pool would start that pool's jobs while it waits, one on top of the
    // other, until its stack overflows.
    let outcome = std::thread::scope(|scope| scope.spawn(|| WORKERS.install(work)).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
