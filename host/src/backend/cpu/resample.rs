//! Pooling and interpolation on the CPU, by the kernel's own arithmetic.

use rayon::prelude::*;
use warpsmith_kernels::resample::Resampling;

use super::line::{BLOCK, vectorized};
use crate::Float;
use crate::tensor::{Reading, Writing};

/// `y` is contiguous, with its axes in the order that `how` counts the outputs in. Both hold `T`.
pub(crate) fn run<T: Float>(x: &Reading, how: Resampling, y: &mut Writing) {
    let x = x.host::<T>();
    y.host_mut::<T>().par_chunks_mut(BLOCK).enumerate().for_each(|(chunk, y)| {
        vectorized(
            #[inline(always)]
            || {
                for (position, y) in ((chunk * BLOCK) as u64..).zip(y) {
                    *y = T::from_f32(how.output(position, |at| x[at as usize].to_f32()));
                }
            },
        );
    });
}
