//! Seeded normal samples, drawn on the host so that every backend gets the same bits.

use half::slice::HalfFloatSliceExt;
use rand_distr::{Distribution, StandardNormal};
use rand_xoshiro::rand_core::{RngCore, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};
use rayon::prelude::*;
use warpsmith_device::dispatch::FloatType;
use warpsmith_device::{bf16, f16};

/// Each run of this many elements has a generator of its own, so runs are drawn in parallel.
const RUN: usize = 4096;

/// Fills `bytes`, which are elements of a float type.
pub(super) fn fill_normal(float: FloatType, bytes: &mut [u8], seed: u64) {
    // Scrambled, or run 1 of one seed would be run 0 of the next.
    let base = SplitMix64::seed_from_u64(seed).next_u64();
    bytes.par_chunks_mut(RUN * float.size()).enumerate().for_each(|(run, bytes)| {
        let mut generator = Xoshiro256PlusPlus::seed_from_u64(base.wrapping_add(run as u64));
        let samples = &mut [0.0f32; RUN][..bytes.len() / float.size()];
        samples.fill_with(|| StandardNormal.sample(&mut generator));
        match float {
            FloatType::F16 => {
                bytemuck::cast_slice_mut::<_, f16>(bytes).convert_from_f32_slice(samples)
            }
            FloatType::BF16 => {
                bytemuck::cast_slice_mut::<_, bf16>(bytes).convert_from_f32_slice(samples)
            }
            FloatType::F32 => bytes.copy_from_slice(bytemuck::cast_slice(samples)),
        }
    });
}
