//! Missing waits and fences around cp.async, TMA and wgmma.

use warpsmith_device::sim::FaultKind::{Deadlock, Misaligned, Race, Uninitialized};
use warpsmith_device::thread::{block_idx_x, sync_threads, thread_idx};
use warpsmith_device::tma::{self, Swizzle};
use warpsmith_device::wgmma::{self, Accumulator, Descriptor};
use warpsmith_device::{Mbarrier, Param, Shared, cp_async, f16, kernel};

use crate::{Params, assert_caught};

/// Room for both operands of a 64x8 wgmma. The mbarriers follow it.
const TILE: u32 = 2048;
const SHARED: u32 = TILE + 16;

fn word() -> Shared<u32> {
    Shared::base().add(thread_idx())
}

/// Two mbarriers that each expect one arrival.
fn mbarriers() -> [Mbarrier; 2] {
    let barriers = [0, 1].map(|index| Mbarrier::at(Shared::base().add(TILE / 8 + index)));
    if thread_idx() == 0 {
        barriers.iter().for_each(|barrier| barrier.init(1));
    }
    sync_threads();
    barriers
}

fn operand() -> Descriptor {
    Descriptor::new(Shared::base(), 128, 256, Swizzle::None)
}

fn zero_tile() {
    Shared::<[u32; 4]>::base().add(thread_idx()).store([0; 4]);
}

fn publish_zeros() {
    zero_tile();
    tma::fence_shared();
    sync_threads();
}

#[track_caller]
fn start_product(sums: &mut Accumulator<8>) {
    wgmma::fence();
    sums.multiply::<f16, false, false>(operand(), operand(), true);
    wgmma::commit();
}

#[test]
fn a_cp_async_wait_that_leaves_one_group_too_many() {
    #[kernel(threads = 32, shared = 256)]
    fn impatient(p: &Params) {
        for stage in 0..2 {
            cp_async::copy::<u32, 4>(word().add(32 * stage), p.input, 4);
            cp_async::commit();
        }
        if p.broken {
            cp_async::wait::<2>()
        } else {
            cp_async::wait::<1>()
        }
        word().load(); // caught
    }
    assert_caught(impatient(), Race, "still in flight");
}

#[test]
fn a_cp_async_wait_covers_only_its_own_thread() {
    #[kernel(threads = 64, shared = 256)]
    fn nosy(p: &Params) {
        cp_async::copy::<u32, 4>(word(), p.input, 4);
        cp_async::commit();
        sync_threads();
        cp_async::wait::<0>();
        if !p.broken {
            sync_threads();
        }
        Shared::<u32>::base().add(thread_idx() ^ 32).load(); // caught
    }
    assert_caught(nosy(), Race, "after the write");
}

#[test]
fn a_read_before_the_bulk_copy_is_waited_for() {
    #[kernel(threads = 32, shared = SHARED)]
    fn impatient(p: &Params) {
        let [full, _] = mbarriers();
        if thread_idx() == 0 {
            full.arrive_expecting(128);
            tma::load_bytes(Shared::base(), p.input.cast(), 128, full);
        }
        sync_threads();
        full.wait(p.broken.into());
        word().load(); // caught
    }
    assert_caught(impatient(), Race, "by an asynchronous copy");
}

#[test]
fn an_mbarrier_that_expects_too_many_bytes() {
    #[kernel(threads = 1, shared = SHARED)]
    fn miscount(p: &Params) {
        let [full, _] = mbarriers();
        full.arrive_expecting(if p.broken { 1040 } else { 1024 });
        tma::load(Shared::base(), Param::of(p, &p.map), [0, 0], full);
        full.wait(0); // caught
    }
    assert_caught(miscount(), Deadlock, "lacks 0 arrivals and 16 bytes");
}

#[test]
fn an_mbarrier_that_data_has_overwritten() {
    #[kernel(threads = 1, shared = SHARED)]
    fn clobber(p: &Params) {
        let [full, _] = mbarriers();
        Shared::<u64>::base().add(TILE / 8 - u32::from(!p.broken)).store(0);
        full.arrive(); // caught
    }
    assert_caught(clobber(), Uninitialized, "not an mbarrier");
}

#[test]
fn a_tile_that_starts_within_sixteen_bytes() {
    #[kernel(threads = 1, shared = SHARED)]
    fn skewed(p: &Params) {
        let ([full, _], column) = (mbarriers(), if p.broken { 3 } else { 4 });
        full.arrive_expecting(1024);
        tma::load(Shared::base(), Param::of(p, &p.map), [column, 0], full); // caught
        full.wait(0);
    }
    assert_caught(skewed(), Misaligned, "starts at byte 12");
}

#[test]
fn a_write_over_what_a_bulk_store_still_reads() {
    #[kernel(threads = 128, shared = TILE)]
    fn reuse(p: &Params) {
        publish_zeros();
        if thread_idx() == 0 {
            tma::store(Param::of(p, &p.map), [0, 8 * block_idx_x() as i32], Shared::base());
            tma::commit_stores();
            if p.broken { tma::wait_stores::<1>() } else { tma::wait_stores::<0>() }
        }
        sync_threads();
        word().store(1); // caught
        tma::wait_stores::<0>();
    }
    assert_caught(reuse(), Race, "after the read by a bulk store");
}

#[test]
fn an_exit_during_a_bulk_store() {
    #[kernel(threads = 1, shared = 16)]
    fn leave(p: &Params) {
        zero_tile();
        tma::fence_shared();
        tma::store_bytes(p.output.add(4 * block_idx_x()).cast(), Shared::base(), 16);
        tma::commit_stores(); // caught
        if !p.broken {
            tma::wait_stores::<0>();
        }
    }
    assert_caught(leave(), Race, "exits without waiting");
}

#[test]
fn a_wgmma_on_stores_with_no_proxy_fence() {
    #[kernel(threads = 128, shared = TILE)]
    fn unfenced(p: &Params) {
        zero_tile();
        if !p.broken || thread_idx() != 99 {
            tma::fence_shared();
        }
        sync_threads();
        let mut sums = Accumulator::ZERO;
        start_product(&mut sums); // caught
        wgmma::wait::<0>();
    }
    assert_caught(unfenced(), Race, "needs a proxy fence after the write by thread 99");
}

#[test]
fn an_accumulator_used_before_its_wait() {
    #[kernel(threads = 128, shared = TILE)]
    fn impatient(p: &Params) {
        publish_zeros();
        let mut sums = Accumulator::ZERO;
        start_product(&mut sums);
        if p.broken {
            wgmma::wait::<1>()
        } else {
            wgmma::wait::<0>()
        }
        assert_eq!(sums.fragments()[0], [0.0; 4]); // caught
    }
    assert_caught(impatient(), Race, "its wgmma is in flight");
}

#[test]
fn an_accumulator_replaced_before_its_wait() {
    #[kernel(threads = 128, shared = TILE)]
    fn restart(p: &Params) {
        publish_zeros();
        let mut sums = Accumulator::ZERO;
        start_product(&mut sums);
        if p.broken {
            sums = Accumulator::ZERO;
        }
        wgmma::wait::<0>(); // caught
        sums.fragments();
    }
    assert_caught(restart(), Race, "written or moved");
}

#[test]
fn a_stage_released_before_its_wgmma_has_read_it() {
    #[kernel(threads = 256, shared = SHARED)]
    fn pipeline(p: &Params) {
        let [full, empty] = mbarriers();
        let mut sums = Accumulator::ZERO;
        for step in 0..4 {
            if thread_idx() == 128 {
                empty.wait((step + 1) % 2);
                full.arrive_expecting(TILE);
                tma::load_bytes(Shared::base(), p.input.cast(), TILE, full); // caught
            } else if thread_idx() < 128 {
                full.wait(step % 2);
                start_product(&mut sums);
                if p.broken {
                    wgmma::wait::<1>()
                } else {
                    wgmma::wait::<0>()
                }
                // One thread speaks for its warpgroup.
                if thread_idx() == 0 {
                    empty.arrive();
                }
            }
        }
    }
    assert_caught(pipeline(), Race, "after the read by a wgmma");
}
