//! Pooling of several planes at once.

use warpsmith_device::{Float, bf16, f16, kernel, thread};

use super::{ResampleParams, THREADS};
use crate::index::Divisor;

/// The planes of a thread.
pub const POOLED_PLANES: usize = 8;

/// The parameters of [`pool`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct PoolParams {
    /// The problem of every thread's first plane. It has fewer than 2^31 outputs.
    pub firsts: ResampleParams,
    /// The planes of all the images.
    pub planes: u32,
    /// The elements between those of the input. A thread's lie within 2^31.
    pub plane_stride: u32,
    /// The outputs of one.
    pub plane_len: Divisor,
}

/// If `INTERLEAVED`, a thread's planes are an aligned vector in both tensors. Else they follow each other
/// whole in the output.
#[kernel(threads = THREADS, min_blocks = if INTERLEAVED { 4 } else { 3 }, tiers = [Sm75, Sm80], for T in [f32, f16, bf16], for INTERLEAVED in [false, true])]
pub fn pool<T: Float, const INTERLEAVED: bool>(p: &PoolParams) {
    let (ResampleParams { how, x, y, len }, position) = (&p.firsts, thread::index_1d());
    if position >= *len {
        return;
    }
    let [plane, row, column] = how.outputs.narrow_offsets(position as u32);
    let (x, y, place) = (x.cast::<T>().add(plane), y.cast::<T>(), [row as i64, column as i64]);
    if INTERLEAVED {
        let results =
            how.pooled::<POOLED_PLANES>(place, |at| T::widen(x.add(at).cast().load_readonly()));
        return y.cast().add(position).store(T::narrow(results));
    }

    let (group, within) = p.plane_len.div_rem(position as u32);
    let first = group * POOLED_PLANES as u32;
    // Planes past the last repeat it, and are not stored.
    let last = p.planes - 1 - first;
    let planes: [u32; POOLED_PLANES] =
        core::array::from_fn(|i| last.min(i as u32) * p.plane_stride);
    let results = how.pooled(
        place,
        #[inline(always)]
        |at| {
            let (x, mut values) =
                (x.stepped(at as u64 * size_of::<T>() as u64), [0.0; POOLED_PLANES]);
            (0..POOLED_PLANES).for_each(|i| values[i] = x.add(planes[i]).load_readonly().to_f32());
            values
        },
    );
    let len = u64::from(p.plane_len.get());
    let y = y.add(u64::from(first) * len).add(within);
    for i in 0..POOLED_PLANES {
        if i as u32 <= last {
            y.add(i as u64 * len).store(T::from_f32(results[i]));
        }
    }
}
