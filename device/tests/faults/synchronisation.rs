//! Races, barriers that not all threads reach, and deadlocks.

use std::collections::HashSet;

use warpsmith_device::sim::FaultKind::{Deadlock, Divergence, OutOfBounds, Race};
use warpsmith_device::thread::{barrier_arrive, barrier_sync, index_1d, sync_threads, thread_idx};
use warpsmith_device::{Mbarrier, Shared, atomic, cluster, kernel, warp, wgmma};

use crate::{Params, assert_caught, assert_caught_with, clustered, run};

fn slot(index: u32) -> Shared<u32> {
    Shared::base().add(index)
}

#[test]
fn a_read_with_no_barrier_after_the_write() {
    #[kernel(threads = 64, shared = 256)]
    fn hasty(p: &Params) {
        slot(thread_idx()).store(0);
        sync_threads();
        slot(thread_idx()).store(1); // caught
        if !p.broken {
            sync_threads();
        }
        slot(thread_idx() ^ 32).load(); // caught
    }
    assert_caught(hasty(), Race, "is not ordered after");
}

#[test]
fn a_write_with_no_barrier_after_the_reads() {
    #[kernel(threads = 128, shared = 4)]
    fn reuse(p: &Params) {
        for round in 0..2 {
            if thread_idx() == 0 {
                slot(0).store(round); // caught
            }
            sync_threads();
            slot(0).load(); // caught
            if p.broken { warp::sync() } else { sync_threads() }
        }
    }
    assert_caught(reuse(), Race, "is not ordered after");
}

#[test]
fn two_writes_to_one_half_word() {
    #[kernel(threads = 32, shared = 64)]
    fn collide(p: &Params) {
        Shared::<u16>::base().add(thread_idx() >> u32::from(p.broken)).store(1); // caught
    }
    assert_caught(collide(), Race, "after the write by thread");
}

#[test]
fn a_shuffle_does_not_order_memory() {
    #[kernel(threads = 32, shared = 128)]
    fn lockstep(p: &Params) {
        slot(thread_idx()).store(1);
        warp::shuffle(0u32, 0);
        if !p.broken {
            warp::sync();
        }
        slot(thread_idx() ^ 1).load(); // caught
    }
    assert_caught(lockstep(), Race, "after the write by thread");
}

#[test]
fn order_passes_along_a_chain_of_barriers() {
    #[kernel(threads = 96, shared = 128)]
    fn relay(p: &Params) {
        let word = slot(warp::lane());
        match thread_idx() / 32 {
            0 => {
                word.store(1); // caught
                barrier_arrive(1, 64);
            }
            1 if p.broken => {
                barrier_arrive(1, 64);
                barrier_arrive(2, 64);
            }
            1 => {
                barrier_sync(1, 64);
                barrier_arrive(2, 64);
            }
            _ => {
                barrier_sync(2, 64);
                word.store(2); // caught
            }
        }
    }
    assert_caught(relay(), Race, "after the write by thread");
}

#[test]
fn a_relaxed_cluster_barrier_does_not_order_memory() {
    #[kernel(threads = 32, shared = 128)]
    fn relaxed(p: &Params) {
        slot(thread_idx()).store(1);
        if p.broken {
            cluster::arrive_relaxed()
        } else {
            cluster::arrive()
        }
        cluster::wait();
        cluster::load(cluster::rank() ^ 1, slot(thread_idx())); // caught
        cluster::sync();
    }
    assert_caught_with(relaxed(), Race, "of block", clustered);
}

#[test]
fn a_write_to_a_block_that_may_not_have_started() {
    #[kernel(threads = 1, shared = 4)]
    fn eager(p: &Params) {
        if !p.broken {
            cluster::sync();
        }
        cluster::store(cluster::rank() ^ 1, slot(0), 1); // caught
        cluster::sync();
    }
    assert_caught_with(eager(), Race, "may not have started", clustered);
}

#[test]
fn a_read_from_a_block_that_has_exited() {
    #[kernel(threads = 1, shared = 4)]
    fn orphan(p: &Params) {
        slot(0).store(1);
        cluster::sync();
        if cluster::rank() == 0 {
            // Atomics give the other block time to end.
            (0..200).for_each(|_| _ = atomic::fetch_add(p.output, 1));
            cluster::load(1, slot(0)); // caught
        }
        if !p.broken {
            cluster::sync();
        }
    }
    assert_caught_with(orphan(), OutOfBounds, "has exited", clustered);
}

#[test]
fn a_warp_that_exits_before_a_barrier() {
    #[kernel(threads = 64)]
    fn leave(p: &Params) {
        if !p.broken || thread_idx() < 32 {
            sync_threads(); // caught
        }
    }
    assert_caught(leave(), Divergence, "threads 32..=63: exited");
}

#[test]
fn a_lane_that_skips_a_shuffle() {
    #[kernel(threads = 32)]
    fn skip(p: &Params) {
        if !p.broken || thread_idx() != 7 {
            warp::shuffle_xor(1u32, 1); // caught
        }
    }
    assert_caught(skip(), Divergence, "threads 7..=7: exited");
}

#[test]
fn a_barrier_in_each_of_two_branches() {
    #[kernel(threads = 32)]
    fn fork(p: &Params) {
        if p.broken && thread_idx() < 5 {
            sync_threads(); // caught
            p.input.load();
        } else {
            sync_threads(); // caught
        }
    }
    assert_caught(fork(), Divergence, "meets a barrier");
}

#[test]
fn two_warps_that_wait_for_each_other() {
    #[kernel(threads = 64)]
    fn crossed(p: &Params) {
        let first = if p.broken { thread_idx() / 32 } else { 0 };
        barrier_sync(1 + first, 64); // caught
        barrier_sync(2 - first, 64);
    }
    assert_caught(crossed(), Deadlock, "for barrier 2");
}

#[test]
fn an_mbarrier_that_lacks_an_arrival() {
    #[kernel(threads = 32, shared = 8)]
    fn starve(p: &Params) {
        let barrier = Mbarrier::at(Shared::base());
        if thread_idx() == 0 {
            barrier.init(32 + u32::from(p.broken));
        }
        sync_threads();
        barrier.arrive();
        barrier.wait(0); // caught
    }
    assert_caught(starve(), Deadlock, "lacks 1 arrivals and 0 bytes");
}

#[test]
fn a_spin_that_nothing_ends() {
    #[kernel(threads = 2)]
    fn spin(p: &Params) {
        let flag = p.output.add(index_1d() / 2);
        let mut seen = atomic::fetch_add(flag, u32::from(!p.broken) * thread_idx());
        while seen == 0 && thread_idx() == 0 {
            seen = atomic::fetch_add(flag, 0); // caught
        }
    }
    assert_caught(spin(), Deadlock, "stays 0");
}

#[test]
fn warpgroups_that_claim_more_registers_than_there_are() {
    #[kernel(threads = 384)]
    fn greedy(p: &Params) {
        match thread_idx() / 128 {
            0 => wgmma::shrink_registers::<40>(),            // caught
            _ if p.broken => wgmma::grow_registers::<240>(), // caught
            _ => wgmma::grow_registers::<232>(),
        }
    }
    assert_caught(greedy(), Deadlock, "claim 520 registers");
}

#[test]
fn the_seed_chooses_the_order_of_threads() {
    #[kernel(threads = 128)]
    fn queue(p: &Params) {
        p.output.add(1 + thread_idx()).store(atomic::fetch_add(p.output, 1));
    }
    let order = |seed| run(queue(), false, |launch| (launch.seed, launch.grid) = (seed, [1; 3]));
    let orders: HashSet<_> = (0..8).map(|seed| order(seed).unwrap()).collect();
    assert!(orders.len() >= 7);
    assert_eq!(order(3).unwrap(), order(3).unwrap());
}
