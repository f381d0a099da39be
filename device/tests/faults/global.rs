//! Races on global memory within one launch.

use warpsmith_device::sim::FaultKind::Race;
use warpsmith_device::sim::Launch;
use warpsmith_device::thread::{block_idx_x, index_1d, sync_threads, thread_idx};
use warpsmith_device::{Global, Mbarrier, Shared, atomic, cluster, cp_async, kernel, tma};

use crate::{Params, assert_caught, assert_caught_with, clustered, run};

const SLICES: u32 = 6;
const THREADS: u32 = 64;

fn sliced(launch: &mut Launch<'_>) {
    launch.grid[0] = SLICES;
}

fn one_block(launch: &mut Launch<'_>) {
    launch.grid[0] = 1;
}

#[test]
fn two_blocks_that_write_one_byte() {
    #[kernel(threads = 3)]
    fn overlap(p: &Params) {
        let stride = if p.broken { 2 } else { 3 };
        let at = p.output.cast::<u8>().add(block_idx_x() * stride + thread_idx());
        at.store(block_idx_x() as u8); // caught
    }
    assert_caught(overlap(), Race, "write of byte 2 of buffer 1 is not ordered with the write by");
}

#[test]
fn unordered_writes_must_agree_in_every_byte() {
    #[kernel(threads = 64)]
    fn agree(p: &Params) {
        let odd = u32::from(p.broken && index_1d() == 100);
        p.output.add(8).store_array([1, 2, 3, 4, 5, 6, 7, 8 + (odd << 8)]); // caught
    }
    assert_caught(agree(), Race, "byte 61 of buffer 1");
}

#[test]
fn writes_that_agree_race_with_a_read_all_the_same() {
    #[kernel(threads = 1)]
    fn update(p: &Params) {
        let source = if p.broken { p.output } else { p.input };
        p.output.store(source.load().max(1)); // caught
    }
    assert_caught(update(), Race, "byte 0 of buffer 1");
}

#[test]
fn a_block_that_reads_what_another_writes() {
    #[kernel(threads = 32)]
    fn stencil(p: &Params) {
        let neighbours = if p.broken { p.output } else { p.input };
        if block_idx_x() == 0 {
            neighbours.add(64 + 4 * thread_idx()).load_array::<4>(); // caught
        } else {
            p.output.add(191 + thread_idx()).store(1); // caught
        }
    }
    assert_caught(stencil(), Race, "byte 764 of buffer 1");
}

#[test]
fn a_seed_gives_one_report_however_the_workers_run() {
    #[kernel(threads = 32)]
    fn pile(p: &Params) {
        p.output.add(index_1d() % 1000).store(block_idx_x());
    }
    let report = || run(pile(), true, |launch| launch.grid[0] = 200).unwrap_err().to_string();
    let first = report();
    (0..20).for_each(|_| assert_eq!(report(), first));
}

#[test]
fn threads_of_a_block_with_no_barrier_between_them() {
    #[kernel(threads = 64)]
    fn reverse(p: &Params) {
        let ours = p.output.add(64 * block_idx_x());
        let value = ours.add(63 - thread_idx()).load(); // caught
        if !p.broken {
            sync_threads();
        }
        ours.add(thread_idx()).store(value); // caught
    }
    assert_caught(reverse(), Race, "by thread");
}

#[test]
fn blocks_of_a_cluster_with_only_their_own_barriers() {
    #[kernel(threads = 32)]
    fn swap(p: &Params) {
        p.output.add(index_1d()).store(1); // caught
        if p.broken {
            sync_threads()
        } else {
            cluster::sync()
        }
        p.output.add(index_1d() ^ 32).load(); // caught
    }
    assert_caught_with(swap(), Race, "of block", clustered);
}

/// A mistake of a split reduction, in which the last block to arrive adds up the partial sums.
#[derive(Clone, Copy, PartialEq)]
enum Slip {
    NoBarrierBeforeTheCounter,
    NoBarrierAfterTheCounter,
    StoreAfterTheCounter,
    ReadOnlyLoad,
}

fn split_sum(p: &Params, slip: Slip) {
    let slips = |which| p.broken && slip == which;
    let (counter, totals, partials) = (p.output, p.output.add(THREADS), p.output.add(2 * THREADS));
    let store = || partials.add(index_1d()).store(p.input.add(index_1d()).load()); // caught
    let is_last = Shared::<u32>::base();
    if !slips(Slip::StoreAfterTheCounter) {
        store();
    }
    if !slips(Slip::NoBarrierBeforeTheCounter) {
        sync_threads();
    }
    if thread_idx() == 0 {
        is_last.store(atomic::arrive_is_last(counter, SLICES).into());
    }
    let load = |slice| {
        let at: Global<u32> = partials.add(slice * THREADS + thread_idx());
        if slips(Slip::ReadOnlyLoad) { at.load_readonly() } else { at.load_fresh() } // caught
    };
    if slips(Slip::NoBarrierAfterTheCounter) && block_idx_x() == 0 {
        load(1);
    }
    sync_threads();
    if slips(Slip::StoreAfterTheCounter) {
        store();
    }
    if is_last.load() == 1 {
        totals.add(thread_idx()).store((0..SLICES).map(load).sum());
    }
}

macro_rules! split_sums {
    ($($test:ident: $slip:ident => $detail:literal,)+) => {$(
        #[test]
        fn $test() {
            #[kernel(threads = 64, shared = 4)]
            fn split(p: &Params) {
                split_sum(p, Slip::$slip);
            }
            assert_caught_with(split(), Race, $detail, sliced);
            let output = run(split(), false, sliced).unwrap();
            assert_eq!((output[0], output[64 + 5]), (0, (0..SLICES).map(|s| 64 * s + 5).sum()));
        }
    )+};
}

split_sums! {
    partial_sums_that_the_counter_does_not_release: NoBarrierBeforeTheCounter => "with the write",
    partial_sums_read_before_they_are_acquired: NoBarrierAfterTheCounter => "is not ordered",
    partial_sums_written_after_the_counter: StoreAfterTheCounter => "with the write",
    partial_sums_read_through_the_read_only_cache: ReadOnlyLoad => "may not see the write",
}

#[test]
fn a_plain_write_to_a_counter_in_use() {
    #[kernel(threads = 1)]
    fn reset(p: &Params) {
        if block_idx_x() == 0 {
            p.output.add(u32::from(!p.broken)).store(0); // caught
        } else {
            atomic::fetch_add(p.output, 1); // caught
        }
    }
    assert_caught(reset(), Race, "atomic");
}

#[test]
fn a_tree_of_counters_hands_on_only_what_has_passed_through_it() {
    #[kernel(threads = 1)]
    fn tree(p: &Params) {
        let (root, pairs, values) = (p.output, p.output.add(1), p.output.add(16));
        values.add(block_idx_x()).store(1); // caught
        if atomic::arrive_is_last(pairs.add(block_idx_x() / 2), 2)
            && (p.broken || atomic::arrive_is_last(root, SLICES / 2))
        {
            (0..SLICES).for_each(|block| _ = values.add(block).load()); // caught
        }
    }
    assert_caught_with(tree(), Race, "is not ordered", sliced);
}

#[test]
fn a_flag_orders_two_threads_of_a_block() {
    #[kernel(threads = 33)]
    fn signal(p: &Params) {
        let (flag, value) = (p.output, p.output.add(1));
        if thread_idx() == 0 {
            value.store(7); // caught
            atomic::fetch_add(flag, 1);
        } else if thread_idx() == 32 {
            while !p.broken && atomic::fetch_add(flag, 0) == 0 {}
            value.load(); // caught
        }
    }
    assert_caught_with(signal(), Race, "byte 4 of buffer 1", one_block);
}

#[test]
fn a_write_to_the_source_of_a_cp_async_in_flight() {
    #[kernel(threads = 1, shared = 16)]
    fn refill(p: &Params) {
        let source = p.output.add(4 * block_idx_x());
        cp_async::copy::<u32, 16>(Shared::base(), source, 6);
        cp_async::commit();
        source.add(2).store(1);
        if !p.broken {
            cp_async::wait::<0>();
        }
        source.add(1).store(1); // caught
    }
    assert_caught(refill(), Race, "with the cp.async by thread 0");
}

/// Starts to load 16 bytes, and gives the barrier to wait at.
#[track_caller]
fn bulk_load(from: Global<u32>) -> Mbarrier {
    let done = Mbarrier::at(Shared::<u64>::base().add(2).cast());
    done.init(1);
    done.arrive_expecting(16);
    tma::load_bytes(Shared::base(), from.cast(), 16, done);
    done
}

#[test]
fn a_write_to_the_source_of_a_bulk_load_in_flight() {
    #[kernel(threads = 1, shared = 32)]
    fn refill(p: &Params) {
        let source = p.output.add(4 * block_idx_x());
        let done = bulk_load(source);
        if !p.broken {
            done.wait(0);
        }
        source.store(1); // caught
        done.wait(0);
    }
    assert_caught(refill(), Race, "with the bulk load");
}

#[test]
fn a_bulk_load_of_what_its_launch_wrote() {
    #[kernel(threads = 1, shared = 32)]
    fn reload(p: &Params) {
        let source = p.output.add(8 * block_idx_x());
        source.add(if p.broken { 3 } else { 4 }).store(1);
        bulk_load(source).wait(0); // caught
    }
    assert_caught(reload(), Race, "may not see the write");
}

#[track_caller]
fn bulk_store(to: Global<u32>) {
    Shared::<[u32; 8]>::base().store([block_idx_x(); 8]);
    tma::fence_shared();
    tma::store_bytes(to.cast(), Shared::base(), 32);
    tma::commit_stores();
    tma::wait_stores::<0>();
}

#[test]
fn bulk_stores_of_two_blocks_that_overlap() {
    #[kernel(threads = 1, shared = 32)]
    fn tiles(p: &Params) {
        bulk_store(p.output.add(block_idx_x() * if p.broken { 4 } else { 8 })); // caught
    }
    assert_caught(tiles(), Race, "byte 16 of buffer 1 is not ordered with the bulk store");
}

#[test]
fn a_counter_does_not_release_a_bulk_store() {
    #[kernel(threads = 1, shared = 32)]
    fn split(p: &Params) {
        let partials = p.output.add(8);
        let ours = partials.add(8 * block_idx_x());
        if p.broken {
            bulk_store(ours)
        } else {
            ours.store(1)
        }
        if atomic::arrive_is_last(p.output, 2) {
            partials.add(8 * (1 - block_idx_x())).load(); // caught
        }
    }
    assert_caught(split(), Race, "with the bulk store by block");
}
