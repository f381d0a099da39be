//! The arithmetic of the tensor cores, on whole tiles.

use bytemuck::cast_slice;
use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::DType;
use crate::dispatch::FloatType;

/// The depth of one instruction: 32 bytes of elements.
pub(super) fn depth(input: DType) -> usize {
    32 / input.size()
}

/// Converts packed elements exactly. Of an f32, tensor cores ignore the 13 low bits.
pub(super) fn widen(input: DType, words: &[u32], values: &mut [f32]) {
    match input.float_type().expect("tensor cores take floats") {
        FloatType::F16 => cast_slice::<_, f16>(words).convert_to_f32_slice(values),
        FloatType::BF16 => {
            for (value, &half) in values.iter_mut().zip(cast_slice::<_, u16>(words)) {
                *value = f32::from_bits(u32::from(half) << 16);
            }
        }
        FloatType::F32 => {
            for (value, word) in values.iter_mut().zip(words) {
                *value = f32::from_bits(word & !0x1fff);
            }
        }
    }
}

/// `d += a * b` for row-major matrices, `b` being `depth` by `columns`, a multiple of 8.
///
/// Every product is exact in f32. A row's products are summed before they meet `d`, since the
/// hardware too rounds the accumulator only once or twice for each instruction.
pub(super) fn multiply_add(d: &mut [f32], a: &[f32], b: &[f32], depth: usize, columns: usize) {
    const ROWS: usize = 4;
    for (d, a) in d.chunks_exact_mut(ROWS * columns).zip(a.chunks_exact(ROWS * depth)) {
        for column in (0..columns).step_by(8) {
            let mut sums = [[0.0f32; 8]; ROWS];
            for k in 0..depth {
                let b = &b[k * columns + column..][..8];
                for (row, sums) in sums.iter_mut().enumerate() {
                    let a = a[row * depth + k];
                    sums.iter_mut().zip(b).for_each(|(sum, b)| *sum += a * b);
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                let d = &mut d[row * columns + column..][..8];
                d.iter_mut().zip(sums).for_each(|(d, sum)| *d += sum);
            }
        }
    }
}

/// Where register `register` of `lane` lies in a warp's 16-row fragment of A: its row, and its
/// 32-bit word in that row.
pub(super) fn a_position(lane: usize, register: usize) -> (usize, usize) {
    (lane / 4 + register % 2 * 8, lane % 4 + register / 2 * 4)
}

/// The row and column of an accumulator register, for a thread of a warp or a warpgroup.
pub(super) fn d_position(thread: usize, register: usize) -> (usize, usize) {
    let row = thread / 32 * 16 + thread % 32 / 4 + register / 2 % 2 * 8;
    (row, register / 4 * 8 + thread % 4 * 2 + register % 2)
}
