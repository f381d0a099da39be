//! Folds over the lanes of a warp. Every lane makes each call.

use core::ops::Add;

use bytemuck::Pod;
use warpsmith_device::warp;

/// Combines the values, of whole words, of each aligned run of `lanes`, a power of two. Its lanes all get the same bits.
#[inline(always)]
pub fn across<T: Pod>(lanes: u32, mut value: T, combine: impl Fn(T, T) -> T) -> T {
    for level in 0..warp::SIZE.ilog2() {
        if 1 << level < lanes {
            let mut other = [value];
            for word in bytemuck::must_cast_slice_mut::<T, u32>(&mut other) {
                *word = warp::shuffle_xor(*word, 1 << level);
            }
            value = combine(value, other[0]);
        }
    }
    value
}

/// The sum of this lane's value and those before it.
#[inline(always)]
pub fn running_sum<T: Pod + Add<Output = T>>(mut value: T) -> T {
    let lane = warp::lane();
    for level in 0..warp::SIZE.ilog2() {
        let earlier = warp::shuffle(value, lane.wrapping_sub(1 << level));
        if lane >= 1 << level {
            value = earlier + value;
        }
    }
    value
}
