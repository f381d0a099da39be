//! Exchanges within a warp. All 32 lanes must make each call together.

use crate::thread;
use bytemuck::Pod;

/// Threads in a warp.
pub const SIZE: u32 = 32;

/// This thread's index in its warp.
#[inline(always)]
#[track_caller]
pub fn lane() -> u32 {
    thread::thread_idx() % SIZE
}

/// This warp's index in its block, in a form that the assembler knows to be the same in all lanes.
#[inline(always)]
#[track_caller]
pub fn uniform_index() -> u32 {
    shuffle(thread::thread_idx() / SIZE, 0)
}

/// Waits for the warp's lanes, and orders their memory accesses.
#[inline(always)]
#[track_caller]
pub fn sync() {
    primitive!(ptx = ptx!("bar.warp.sync -1;"), sim = crate::sim::warp::sync())
}

/// The four-byte `value` of lane `source % 32`.
#[inline(always)]
#[track_caller]
pub fn shuffle<T: Pod>(value: T, source: u32) -> T {
    let bits: u32 = bytemuck::must_cast(value);
    bytemuck::must_cast::<u32, T>(primitive!(
        ptx = ptx_value!(reg32: u32, "shfl.sync.idx.b32 {}, {}, {}, 31, -1;", in(reg32) bits, in(reg32) source),
        sim = crate::sim::warp::shuffle(bits, source % SIZE),
    ))
}

/// The four-byte `value` of lane `lane() ^ mask`.
#[inline(always)]
#[track_caller]
pub fn shuffle_xor<T: Pod>(value: T, mask: u32) -> T {
    let bits: u32 = bytemuck::must_cast(value);
    bytemuck::must_cast::<u32, T>(primitive!(
        ptx = ptx_value!(reg32: u32, "shfl.sync.bfly.b32 {}, {}, {}, 31, -1;", in(reg32) bits, in(reg32) mask),
        sim = crate::sim::warp::shuffle(bits, (lane() ^ mask) % SIZE),
    ))
}

/// A mask of the lanes whose `vote` is true.
#[inline(always)]
#[track_caller]
pub fn ballot(vote: bool) -> u32 {
    primitive!(
        ptx = ptx_value!(
            reg32: u32,
            "{{ .reg .pred p; setp.ne.b32 p, {1}, 0; vote.sync.ballot.b32 {0}, p, -1; }}",
            in(reg32) u32::from(vote)
        ),
        sim = crate::sim::warp::ballot(vote),
    )
}

/// True in one lane, always the same one. The assembler keeps what follows in uniform registers,
/// which it cannot do for `lane() == 0`. Needs sm_90a.
#[inline(always)]
#[track_caller]
pub fn elect() -> bool {
    primitive!(
        ptx = ptx_value!(reg32: u32, "{{ .reg .pred p; elect.sync _|p, -1; selp.b32 {}, 1, 0, p; }}")
            != 0,
        sim = crate::sim::warp::elect(),
    )
}
