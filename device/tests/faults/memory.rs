//! Bounds, alignment and unwritten memory.

use warpsmith_device::sim::FaultKind::{Misaligned, OutOfBounds, Panic, Uninitialized};
use warpsmith_device::thread::{block_idx_x, index_1d, sync_threads, thread_idx};
use warpsmith_device::{Param, Shared, kernel};

use crate::{Params, WORDS, assert_caught, run};

#[test]
fn a_global_read_past_the_end() {
    #[kernel(threads = 64)]
    fn overrun(p: &Params) {
        let culprit = p.broken && block_idx_x() == 1 && thread_idx() == 37;
        p.input.add(WORDS - 1 + u32::from(culprit)).load(); // caught
    }
    assert_caught(overrun(), OutOfBounds, "read of 4 bytes");
    let origin = run(overrun(), true, |_| {}).unwrap_err().origin.unwrap();
    assert_eq!((origin.block, origin.thread), ([1, 0, 0], 37));
}

#[test]
fn a_vector_that_straddles_the_end() {
    #[kernel(threads = 1)]
    fn straddle(p: &Params) {
        p.input.add(WORDS - if p.broken { 4 } else { 8 }).load_array::<8>(); // caught
    }
    assert_caught(straddle(), OutOfBounds, "read of 32 bytes at offset 4080");
}

#[test]
fn a_write_to_an_input() {
    #[kernel(threads = 32)]
    fn scribble(p: &Params) {
        let target = if p.broken { p.input } else { p.output };
        target.add(1 + index_1d()).store(1); // caught
    }
    assert_caught(scribble(), OutOfBounds, "read-only");
}

#[test]
fn a_misaligned_global_vector() {
    #[kernel(threads = 32)]
    fn skewed(p: &Params) {
        p.input.add(if p.broken { 2 } else { 4 }).load_array::<4>(); // caught
    }
    assert_caught(skewed(), Misaligned, "not a multiple of 16");
}

#[test]
fn a_shared_write_past_the_end() {
    #[kernel(threads = 32, shared = 128)]
    fn overrun(p: &Params) {
        Shared::<u32>::base().add(thread_idx() + u32::from(p.broken)).store(1); // caught
    }
    assert_caught(overrun(), OutOfBounds, "4 bytes at offset 128 of 128");
}

#[test]
fn a_shared_write_before_the_start() {
    #[kernel(threads = 1, shared = 128)]
    fn underrun(p: &Params) {
        Shared::<u32>::base().add(0u32.wrapping_sub(p.broken.into())).store(1); // caught
    }
    assert_caught(underrun(), OutOfBounds, "at offset -4");
}

#[test]
fn a_misaligned_shared_vector() {
    #[kernel(threads = 1, shared = 128)]
    fn skewed(p: &Params) {
        Shared::<u32>::base().add(if p.broken { 1 } else { 2 }).store_array([1, 2]); // caught
    }
    assert_caught(skewed(), Misaligned, "offset 4 is not a multiple of 8");
}

#[test]
fn a_read_of_one_unwritten_byte() {
    #[kernel(threads = 16, shared = 16)]
    fn hole(p: &Params) {
        if !p.broken || thread_idx() != 11 {
            Shared::<u8>::base().add(thread_idx()).store(1);
        }
        sync_threads();
        Shared::<[u32; 4]>::base().load(); // caught
    }
    assert_caught(hole(), Uninitialized, "16 bytes at shared offset 0");
}

#[test]
fn a_read_of_what_only_an_earlier_block_wrote() {
    #[kernel(threads = 1, shared = 4)]
    fn inherit(p: &Params) {
        if !p.broken || block_idx_x() == 0 {
            Shared::<u32>::base().store(1);
        }
        Shared::<u32>::base().load(); // caught
    }
    assert_caught(inherit(), Uninitialized, "4 bytes");
}

#[test]
fn an_index_past_the_parameters() {
    #[kernel(threads = 1)]
    fn overrun(p: &Params) {
        Param::of(p, &p.map.0).at(if p.broken { 99 } else { 15 }).load(); // caught
    }
    assert_caught(overrun(), OutOfBounds, "of parameters");
}

#[test]
fn a_panic_becomes_a_fault() {
    #[kernel(threads = 64)]
    fn give_up(p: &Params) {
        sync_threads(); // caught
        assert!(!p.broken || thread_idx() != 40, "no way on");
        sync_threads();
    }
    assert_caught(give_up(), Panic, "no way on");
}
