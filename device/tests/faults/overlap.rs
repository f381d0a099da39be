//! Races between a kernel and the earlier ones that it has not waited for.

use warpsmith_device::sim::FaultKind::Race;
use warpsmith_device::sim::{Fault, Launch};
use warpsmith_device::thread::{block_idx_x, index_1d, sync_threads, thread_idx};
use warpsmith_device::{Kernel, grid, kernel};

use crate::{Params, assert_last_caught, run_all};

/// Words of the output that `produce` writes, that it reads, and that it leaves alone.
const WRITTEN: u32 = 0;
const READ: u32 = 64;
const WEIGHTS: u32 = 128;

#[kernel(threads = 32)]
fn produce(p: &Params) {
    grid::release_next();
    grid::wait_for_previous();
    let ours = p.output.add(index_1d());
    ours.add(WRITTEN).store(ours.add(READ).load());
}

#[kernel(threads = 1)]
fn load_early(p: &Params) {
    p.output.add(WRITTEN + 63).load(); // caught
    grid::wait_for_previous();
}

fn overlapping(launch: &mut Launch<'_>) {
    launch.overlaps_previous = true;
}

#[track_caller]
fn assert_caught_after_produce(kernels: &[Kernel<Params>], detail: &str) {
    assert_last_caught(&[&[produce()], kernels].concat(), Race, detail, overlapping);
}

#[test]
fn an_early_load_of_the_previous_result_and_not_of_weights() {
    #[kernel(threads = 32)]
    fn consume(p: &Params) {
        p.input.load();
        p.output.add(READ).load();
        p.output.add(if p.broken { WRITTEN + 63 } else { WEIGHTS }).load(); // caught
        grid::wait_for_previous();
        p.output.add(WRITTEN).load();
    }
    let detail = "read of byte 252 of buffer 1 comes before the wait for the previous kernel, and \
                  produce may still be writing it";
    assert_caught_after_produce(&[consume()], detail);
}

#[test]
fn an_early_load_where_a_prefetch_would_do() {
    #[kernel(threads = 1)]
    fn warm(p: &Params) {
        p.output.prefetch();
        if p.broken {
            p.output.load(); // caught
        }
    }
    assert_caught_after_produce(&[warm()], "still be writing");
}

#[test]
fn an_early_write_to_what_the_previous_kernel_reads() {
    #[kernel(threads = 1)]
    fn clear(p: &Params) {
        p.output.add(block_idx_x() + if p.broken { READ } else { WEIGHTS }).store(0); // caught
    }
    assert_caught_after_produce(&[clear()], "produce may still be reading it");
}

#[test]
fn a_wait_by_one_thread_that_no_barrier_hands_on() {
    #[kernel(threads = 64)]
    fn early(p: &Params) {
        if thread_idx() == 0 {
            grid::wait_for_previous();
        }
        if !p.broken {
            sync_threads();
        }
        p.output.load(); // caught
    }
    assert_caught_after_produce(&[early()], "previous kernel");
}

#[test]
fn a_kernel_between_that_releases_before_it_waits() {
    #[kernel(threads = 32)]
    fn relay(p: &Params) {
        // One block that holds the next kernel back is enough.
        if p.broken || block_idx_x() == 0 {
            grid::release_next();
        }
        grid::wait_for_previous();
        grid::release_next();
    }
    assert_caught_after_produce(&[relay(), load_early()], "produce may still be writing it");
}

#[test]
fn a_kernel_between_that_never_waits() {
    #[kernel(threads = 1)]
    fn idle(p: &Params) {
        if !p.broken {
            grid::wait_for_previous();
        }
    }
    assert_caught_after_produce(&[idle(), load_early()], "produce may still be writing it");
}

#[test]
fn nothing_overlaps_a_drained_stream_or_passes_an_ordinary_launch() -> Result<(), Fault> {
    #[kernel(threads = 1)]
    fn between(_: &Params) {
        grid::release_next();
    }
    let kernels = [produce(), between(), load_early()];
    assert!(run_all(&kernels, false, overlapping).is_err());
    run_all(&kernels, false, |launch| launch.overlaps_previous = launch.kernel.name != "between")?;
    let drain_first = |launch: &mut Launch<'_>| {
        overlapping(launch);
        launch.stream.drain();
    };
    run_all(&kernels, false, drain_first).map(drop)
}
