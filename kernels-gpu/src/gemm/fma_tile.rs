//! A warp's sums on the FMA units: true f32.

use warpsmith_device::{Shared, math::fma, warp};

/// A thread's operands for one element of depth.
pub struct FmaOperands<const M: usize, const N: usize> {
    /// Four rows of each band of 16.
    pub lhs: [[f32; 4]; M],
    /// Four columns of each band of 32.
    pub rhs: [[f32; 4]; N],
}

impl<const M: usize, const N: usize> FmaOperands<M, N> {
    /// Where this thread's 4x4 sums start in each patch of 16x32: the row and the column.
    ///
    /// Shared memory serves a 16-byte load in half the time if neighbouring lanes ask for the
    /// same bytes in pairs, so lanes go in 2x2 squares.
    #[inline(always)]
    pub fn corner() -> (u32, u32) {
        let lane = warp::lane();
        (4 * (lane / 16 * 2 + lane % 2), 4 * (lane / 2 % 8))
    }

    /// Reads from the warp's `16 * M` contiguous values of the lhs and `32 * N` of the rhs.
    #[inline(always)]
    pub fn read(lhs: Shared<f32>, rhs: Shared<f32>) -> Self {
        let (row, column) = Self::corner();
        let mut operands = FmaOperands { lhs: [[0.0; 4]; M], rhs: [[0.0; 4]; N] };
        for band in 0..M {
            operands.lhs[band] = lhs.add(row + 16 * band as u32).load_array();
        }
        for band in 0..N {
            operands.rhs[band] = rhs.add(column + 32 * band as u32).load_array();
        }
        operands
    }
}

/// `16 * M` by `32 * N` sums, of which a thread holds a 4x4 square in each patch of 16x32.
pub struct FmaTile<const M: usize, const N: usize>(pub [[[[f32; 4]; 4]; N]; M]);

impl<const M: usize, const N: usize> FmaTile<M, N> {
    /// A tile of zeros.
    pub const ZERO: Self = FmaTile([[[[0.0; 4]; 4]; N]; M]);

    /// Adds the outer product of the operands.
    #[inline(always)]
    pub fn multiply(&mut self, operands: &FmaOperands<M, N>) {
        for row in 0..4 * M {
            for turn in 0..4 * N {
                // Snaking keeps one operand of every FMA in the register reuse cache.
                let column = if row % 2 == 0 { turn } else { 4 * N - 1 - turn };
                let sum = &mut self.0[row / 4][column / 4][row % 4][column % 4];
                *sum =
                    fma(operands.lhs[row / 4][row % 4], operands.rhs[column / 4][column % 4], *sum);
            }
        }
    }
}
