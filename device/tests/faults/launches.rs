//! What each tier allows, and how a launch behaves towards its caller.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use warpsmith_device::sim::FaultKind::{IllegalInstruction, LaunchLimit};
use warpsmith_device::sim::Launch;
use warpsmith_device::{Arch, Shared, cp_async, kernel};

use crate::{Params, assert_caught_with, run};

#[kernel(threads = 32, shared = 4)]
fn copy_if_broken(p: &Params) {
    if p.broken {
        cp_async::copy::<u32, 4>(Shared::base(), p.input, 4); // caught
    }
}

#[track_caller]
fn assert_refused(detail: &str, adjust: impl Fn(&mut Launch<'_>)) {
    let fault = run(copy_if_broken(), false, adjust).unwrap_err();
    assert!(fault.kind == LaunchLimit && fault.detail.contains(detail), "{fault}");
}

#[test]
fn an_instruction_of_a_newer_tier() {
    let turing = |launch: &mut Launch<'_>| launch.arch = Arch::Sm75;
    assert_caught_with(copy_if_broken(), IllegalInstruction, "needs sm_80, not sm_75", turing);
}

#[test]
fn shared_memory_up_to_the_tiers_limit() {
    for (arch, bytes) in [(Arch::Sm75, 65_536), (Arch::Sm80, 101_376), (Arch::Sm90a, 232_448)] {
        let fits = run(copy_if_broken(), false, |l| (l.arch, l.shared_bytes) = (arch, bytes));
        assert!(fits.is_ok());
        assert_refused("shared memory", |l| (l.arch, l.shared_bytes) = (arch, bytes + 1));
    }
}

#[test]
fn a_launch_from_a_thread_pool_starts_none_of_its_other_jobs() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let launching = AtomicBool::new(false);
    let job = || {
        assert!(!launching.swap(true, Relaxed));
        run(copy_if_broken(), false, |launch| launch.grid[0] = 500).unwrap();
        launching.store(false, Relaxed);
    };
    pool.join(job, job);
}

#[test]
fn grids_and_clusters_beyond_the_limits() {
    assert_refused("a grid of", |launch| launch.grid = [1, 65_536, 1]);
    assert_refused("a grid of", |launch| launch.grid = [0, 1, 1]);
    assert_refused("clusters of 3", |launch| launch.cluster = 3);
    assert_refused("clusters of 16", |launch| (launch.grid[0], launch.cluster) = (16, 16));
    assert_refused("sm_80 takes 1", |launch| (launch.arch, launch.cluster) = (Arch::Sm80, 2));
}
