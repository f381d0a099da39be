//! Products of f32 that keep its accuracy, as three of TF32.

use warpsmith_device::mma;

use super::{Block, Lhs, Side, slices};
use crate::{RegisterTile, SharedTile};

/// A leading part that is TF32, and the rest of `x`, which TF32 holds to within 2^-21 of `x`.
///
/// What is not finite goes in the rest, behind ±1. As a leading part it would meet the other factor's
/// trailing zeros, and give NaN.
#[inline(always)]
pub fn split_tf32(x: f32) -> (f32, f32) {
    const TF32: u32 = !0x1fff;
    const SIGNED_ONE: u32 = (-1f32).to_bits();
    let may_round_up = x.abs() < f32::from_bits(f32::MAX.to_bits() & TF32);
    let rounded = if may_round_up { x.to_bits() + 0x1000 } else { x.to_bits() };
    let leading = f32::from_bits(rounded & if x.is_finite() { TF32 } else { SIGNED_ONE });
    (leading, x - leading)
}

impl<const ROWS: usize, const COLUMNS: usize> RegisterTile<ROWS, COLUMNS> {
    /// As [`add_product`](Self::add_product), with the accuracy of f32. Needs sm_80.
    ///
    /// With `a = A + a'` and `b = B + b'`, it adds `a'B + Ab' + AB`. Tensor cores truncate as they add,
    /// so each slice starts from zero and joins the sums by an ordinary addition.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn add_split_product(&mut self, lhs: &impl Lhs<f32>, rhs: &SharedTile<f32>) {
        let (fragments, across) =
            (self.values.as_flattened_mut().as_chunks_mut::<4>().0, COLUMNS / 16);
        for slice in 0..slices(lhs, rhs, [ROWS, COLUMNS]) {
            let mut strips = [[[0; 4]; 2]; 4];
            for row in 0..ROWS / 16 {
                strips[row] = split_block(&lhs.lhs_block(row, slice));
            }
            for column in 0..across {
                let [b, b_rest] =
                    split_block(&rhs.transposed().load_block(Side::Rhs, column, slice));
                for row in 0..ROWS / 16 {
                    let [a, a_rest] = strips[row];
                    for half in 0..2 {
                        let (mut sum, of) = ([0.0; 4], |b: &Block| [b[2 * half], b[2 * half + 1]]);
                        mma::m16n8::<f32>(&mut sum, a_rest, of(&b));
                        mma::m16n8::<f32>(&mut sum, a, of(&b_rest));
                        mma::m16n8::<f32>(&mut sum, a, of(&b));
                        for i in 0..4 {
                            fragments[2 * (row * across + column) + half][i] += sum[i];
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
pub(super) fn split_block(words: &Block) -> [Block; 2] {
    let mut parts = [[0; 4]; 2];
    for i in 0..4 {
        let (leading, rest) = split_tf32(f32::from_bits(words[i]));
        (parts[0][i], parts[1][i]) = (leading.to_bits(), rest.to_bits());
    }
    parts
}
