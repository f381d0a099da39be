//! A warp's sums on the tensor cores, through `mma.sync`.

use warpsmith_device::{DType, Float, Shared, math, mma, warp};

/// Which operand of a product. Both count *rows* along M or N, and *depth* along K.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// The operand whose rows are the result's rows.
    Lhs,
    /// The operand whose rows are the result's columns.
    Rhs,
}

impl Side {
    /// The 8x8 matrix that this lane points into when a warp loads a block of 16 rows by 32 bytes
    /// with [`mma::load_matrices`]: which half of the rows, and which half of the depth.
    /// Lane `l` points at line `l % 8` of it.
    #[inline(always)]
    pub fn quadrant(self) -> (u32, u32) {
        let (low, high) = (warp::lane() / 8 % 2, warp::lane() / 16);
        match self {
            Side::Lhs => (low, high),
            Side::Rhs => (high, low),
        }
    }
}

/// A thread's part of 32 bytes of depth: blocks of 16 rows, loaded as [`Side::quadrant`] says.
pub struct MmaOperands<const M: usize, const N: usize> {
    /// The blocks along M.
    pub lhs: [[u32; 4]; M],
    /// The blocks along N.
    pub rhs: [[u32; 4]; N],
}

/// `16 * M` by `16 * N` sums. Each block of 16x16 is two fragments, laid out as in [`mma`].
pub struct MmaTile<const M: usize, const N: usize>(pub [[[[f32; 4]; 2]; N]; M]);

impl<const M: usize, const N: usize> MmaTile<M, N> {
    /// A tile of zeros.
    pub const ZERO: Self = MmaTile([[[[0.0; 4]; 2]; N]; M]);

    /// Adds the product of operands of type `T`. f32 is rounded to TF32.
    #[inline(always)]
    pub fn multiply<T: Float>(&mut self, operands: &MmaOperands<M, N>) {
        for row in 0..M {
            let lhs = rounded::<T>(&operands.lhs[row]);
            for turn in 0..N {
                // Snaking through the columns reuses an operand at every change of row.
                let column = if row % 2 == 0 { turn } else { N - 1 - turn };
                let rhs = rounded::<T>(&operands.rhs[column]);
                mma::m16n8::<T>(&mut self.0[row][column][0], lhs, [rhs[0], rhs[1]]);
                mma::m16n8::<T>(&mut self.0[row][column][1], lhs, [rhs[2], rhs[3]]);
            }
        }
    }
}

#[inline(always)]
fn rounded<T: Float>(words: &[u32; 4]) -> [u32; 4] {
    let round = |i: usize| math::round_tf32(f32::from_bits(words[i])).to_bits();
    if T::DTYPE == DType::F32 { [round(0), round(1), round(2), round(3)] } else { *words }
}

impl<const M: usize, const N: usize> MmaOperands<M, N> {
    /// Loads every block, given this lane's address in block `i` of each side. A side that is
    /// stored MN-major is transposed on the way.
    #[inline(always)]
    pub fn read(
        mn_major: [bool; 2],
        lhs: impl Fn(u32) -> Shared<u8>,
        rhs: impl Fn(u32) -> Shared<u8>,
    ) -> Self {
        let load = |transpose: bool, row| match transpose {
            true => mma::load_matrices::<4, true>(row),
            false => mma::load_matrices::<4, false>(row),
        };
        let mut operands = MmaOperands { lhs: [[0; 4]; M], rhs: [[0; 4]; N] };
        for block in 0..M {
            operands.lhs[block] = load(mn_major[0], lhs(block as u32));
        }
        for block in 0..N {
            operands.rhs[block] = load(mn_major[1], rhs(block as u32));
        }
        operands
    }
}
