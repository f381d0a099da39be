//! Scalar functions in f32, shared by the GPU kernels and the CPU backend.
//!
//! They are free of branches, so that a warp never diverges and a CPU loop vectorises.
//! Only the sine and cosine of a very large angle take another path. Each polynomial is a minimax
//! fit on the interval stated beside it; `docs/numerics.md` has the measured errors.

mod activation;
mod exponential;
mod power;
mod rounding;
mod special;
mod summand;
mod trigonometric;

pub use activation::{Activation, gelu, gelu_tanh, leaky_relu, relu, silu};
pub use exponential::{exp, log, sigmoid, tanh};
pub use power::pow;
pub use rounding::{ceil, floor, integer_to_float, round};
pub use special::{atan2, elu, erf, log_one_plus, softplus};
pub use summand::Summand;
pub use trigonometric::{cos_each, sin_each, sin_up_to_sign_each, snake};

use warpsmith_device::math::fma;
use warpsmith_device::{Float, opaque, rolled};

/// Adding this to a value within ±2^22 rounds it to an integer, held in the sum's lowest bits.
const ROUNDER: f32 = (3 << 22) as f32;

/// Replaces each value by its image under `f`.
#[inline(always)]
pub fn each<const N: usize>(values: &mut [f32; N], f: impl Fn(f32) -> f32) {
    for value in values {
        *value = f(*value);
    }
}

/// The polynomial with these coefficients, highest degree first.
#[inline(always)]
fn horner<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[0];
    for &coefficient in &coefficients[1..] {
        sum = fma(sum, x, coefficient);
    }
    sum
}

/// Rotates the values past one copy of `f`, `GROUP` at a time.
#[inline(always)]
pub(crate) fn in_groups<const GROUP: usize, const N: usize>(
    values: &mut [f32; N],
    f: impl Fn(&mut [f32; GROUP]),
) {
    for _ in rolled(0..(N / GROUP) as u32) {
        let mut group = core::array::from_fn(|i| values[i]);
        f(&mut group);
        for i in 0..N {
            values[i] = if i + GROUP < N { values[i + GROUP] } else { group[i % GROUP] };
        }
    }
}

/// Halves as f32, worked out afresh: kept from an earlier pass, they would take twice the registers.
#[inline(always)]
pub fn widen_afresh<T: Float, const N: usize>(mut values: [T; N]) -> [f32; N] {
    for pair in 0..if size_of::<T>() == 2 { N / 2 } else { 0 } {
        let word = opaque(bytemuck::cast([values[2 * pair], values[2 * pair + 1]]));
        [values[2 * pair], values[2 * pair + 1]] = bytemuck::cast::<u32, [T; 2]>(word);
    }
    T::widen(values)
}
