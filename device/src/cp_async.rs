//! Copies from global to shared memory that pass through no register. Needs sm_80.

use crate::{Global, Mbarrier, Shared};

/// Starts a copy of `BYTES` (4, 8 or 16) bytes, aligned to that size. Only the first `valid` bytes
/// are read, and the rest are written as zeros; with `valid` zero, `from` may point anywhere.
#[inline(always)]
#[track_caller]
pub fn copy<T, const BYTES: u32>(to: Shared<T>, from: Global<T>, valid: u32) {
    const { assert!(matches!(BYTES, 4 | 8 | 16)) };
    let (to, from) = (to.address(), from.address());
    primitive!(
        ptx = match BYTES {
            16 =>
                ptx!("cp.async.cg.shared.global.L2::128B [{}], [{}], 16, {};", in(reg32) to, in(reg64) from, in(reg32) valid),
            _ =>
                ptx!("cp.async.ca.shared.global [{}], [{}], {}, {};", in(reg32) to, in(reg64) from, const BYTES, in(reg32) valid),
        },
        sim = crate::sim::cp_async::copy(to, from, BYTES, valid),
    )
}

/// As [`copy`], for 16 bytes that are all valid. It is one instruction, where that is about five.
#[inline(always)]
#[track_caller]
pub fn copy_vector<T>(to: Shared<T>, from: Global<T>) {
    let (to, from) = (to.address(), from.address());
    primitive!(
        ptx = ptx!("cp.async.cg.shared.global.L2::128B [{}], [{}], 16;", in(reg32) to, in(reg64) from),
        sim = crate::sim::cp_async::copy(to, from, 16, 16),
    )
}

/// As [`copy_vector`] if `wanted`. If not, it writes zeros, and `from` may point anywhere.
#[inline(always)]
#[track_caller]
pub fn copy_vector_or_zeros<T>(to: Shared<T>, from: Global<T>, wanted: bool) {
    let (to, from) = (to.address(), from.address());
    primitive!(
        ptx = ptx!(
            "{{ .reg .pred p; setp.eq.b32 p, {2}, 0; cp.async.cg.shared.global.L2::128B [{0}], [{1}], 16, p; }}",
            in(reg32) to, in(reg64) from, in(reg32) u32::from(wanted)
        ),
        sim = crate::sim::cp_async::copy(to, from, 16, if wanted { 16 } else { 0 }),
    )
}

/// Closes a group: the copies that this thread has started since the last one.
#[inline(always)]
#[track_caller]
pub fn commit() {
    primitive!(ptx = ptx!("cp.async.commit_group;"), sim = crate::sim::cp_async::commit())
}

/// Waits until at most `PENDING` of this thread's groups are unfinished.
#[inline(always)]
#[track_caller]
pub fn wait<const PENDING: u32>() {
    primitive!(
        ptx = ptx!("cp.async.wait_group {};", const PENDING),
        sim = crate::sim::cp_async::wait(PENDING)
    )
}

/// Makes one of `barrier`'s expected arrivals once this thread's copies so far have finished.
/// Needs sm_90a, as [`Mbarrier`] does.
#[inline(always)]
#[track_caller]
pub fn arrive_when_done(barrier: Mbarrier) {
    primitive!(
        ptx = ptx!("cp.async.mbarrier.arrive.noinc.shared.b64 [{}];", in(reg32) barrier.address()),
        sim = crate::sim::cp_async::arrive_on_completion(barrier.address()),
    )
}
