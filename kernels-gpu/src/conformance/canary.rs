//! Kernels in the shape that tempts a compiler to duplicate a convergent instruction: the same
//! branch before it and after it. A test counts the instruction in their PTX.

use warpsmith_device::{f16, kernel, mma, thread, warp};

use super::{Params, THREADS};

#[inline(always)]
fn between_branches(p: &Params, convergent: impl FnOnce(u32) -> u32) {
    let inside = thread::thread_idx() < p.args[0];
    let value = if inside { p.operand(0) } else { 0 };
    let result = convergent(value);
    if inside {
        p.output.add(thread::thread_idx()).store(result);
    }
}

/// Has one `bar.sync`.
#[kernel(threads = THREADS)]
pub fn canary_barrier(p: &Params) {
    between_branches(p, |value| {
        thread::sync_threads();
        value
    });
}

/// Has one `shfl.sync`.
#[kernel(threads = THREADS)]
pub fn canary_shuffle(p: &Params) {
    between_branches(p, |value| warp::shuffle_xor(value, 16));
}

/// Has one `mma.sync`, or two halves of one on sm_75.
#[kernel(threads = THREADS)]
pub fn canary_mma(p: &Params) {
    between_branches(p, |value| {
        let mut sums = [0.0; 4];
        mma::m16n8::<f16>(&mut sums, [value; 4], [value; 2]);
        sums[0].to_bits()
    });
}
