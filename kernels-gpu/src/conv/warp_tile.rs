//! A warp's sums over operands in chunks: on the tensor cores, or on the FMA units.

use warpsmith_device::{Float, Shared, warp};

use super::{Chunk, chunk_channels};
use crate::gemm::{FmaOperands, FmaTile, MmaOperands, MmaTile, Side};

/// `16 * M` rows by `32 * N` columns of sums.
pub trait WarpTile<const M: usize, const N: usize> {
    /// A tile of zeros.
    const ZERO: Self;

    /// The bytes from the warp's weights and inputs to this thread's. `pitches` are the chunks
    /// between the halves of a slab of each.
    fn lane_offsets<T: Float>(pitches: [u32; 2]) -> [u32; 2];

    /// Adds the product over one slab, given this thread's chunks.
    fn multiply<T: Float>(
        &mut self,
        weights: Shared<Chunk>,
        inputs: Shared<Chunk>,
        pitches: [u32; 2],
    );

    /// Stores the sums where `place` says for their row and column, each with the
    /// `bias` of its row.
    fn spill(&self, bias: impl Fn(u32) -> f32, place: impl Fn(u32, u32) -> Shared<f32>);
}

/// Sums on the tensor cores.
pub struct Mma<const M: usize, const N: usize>([MmaTile<M, 2>; N]);

impl<const M: usize, const N: usize> WarpTile<M, N> for Mma<M, N> {
    const ZERO: Self = Self([MmaTile::ZERO; N]);

    #[inline(always)]
    fn lane_offsets<T: Float>(pitches: [u32; 2]) -> [u32; 2] {
        let offset = |side: Side, pitch: u32| {
            let (rows, depth) = side.quadrant();
            16 * (depth * pitch + 8 * rows + warp::lane() % 8)
        };
        [offset(Side::Lhs, pitches[0]), offset(Side::Rhs, pitches[1])]
    }

    #[inline(always)]
    fn multiply<T: Float>(&mut self, weights: Shared<Chunk>, inputs: Shared<Chunk>, _: [u32; 2]) {
        let nothing = |_| Shared::from_address(0);
        let lhs = MmaOperands::<M, 0>::read::<false, false>(
            |block| weights.add(16 * block).cast(),
            nothing,
        )
        .lhs;
        let mut rhs = [[[0; 4]; 2]; N];
        for piece in 0..N {
            let block = |block: u32| inputs.add(32 * piece as u32 + 16 * block).cast();
            rhs[piece] = MmaOperands::<0, 2>::read::<false, false>(nothing, block).rhs;
        }
        for piece in 0..N {
            self.0[piece].multiply::<T>(&MmaOperands { lhs, rhs: rhs[piece] });
        }
    }

    #[inline(always)]
    fn spill(&self, bias: impl Fn(u32) -> f32, place: impl Fn(u32, u32) -> Shared<f32>) {
        for half in 0..2 * M {
            let row = 8 * half as u32 + warp::lane() / 4;
            let bias = bias(row);
            for fragment in 0..4 * N {
                let sums = &self.0[fragment / 4].0[half / 2][fragment / 2 % 2][fragment % 2];
                let pair = [sums[half % 2 * 2] + bias, sums[half % 2 * 2 + 1] + bias];
                place(row, 8 * fragment as u32 + warp::lane() % 4 * 2).store_array(pair);
            }
        }
    }
}

/// Sums on the FMA units. A thread's columns are 8 apart, so that a tap may shift them freely.
///
/// The weights of each 16 rows are packed by channel and then by row. In chunks, both factors of an
/// FMA would come from the same bank of the register file.
pub struct Fma<const M: usize, const N: usize>(FmaTile<M, N>);

impl<const M: usize, const N: usize> WarpTile<M, N> for Fma<M, N> {
    const ZERO: Self = Self(FmaTile::ZERO);

    #[inline(always)]
    fn lane_offsets<T: Float>(_: [u32; 2]) -> [u32; 2] {
        let (row, column) = FmaOperands::<M, N>::corner();
        [row * size_of::<T>() as u32, 16 * (column / 4)]
    }

    #[inline(always)]
    fn multiply<T: Float>(
        &mut self,
        weights: Shared<Chunk>,
        inputs: Shared<Chunk>,
        pitches: [u32; 2],
    ) {
        for half in 0..2 {
            let (weights, inputs) = (weights.add(half * pitches[0]), inputs.add(half * pitches[1]));
            for quad in 0..chunk_channels::<T>() / 4 {
                let four = |from: Shared<Chunk>, first: u32| {
                    T::widen::<4>(from.cast::<T>().add(first).load_array())
                };
                let mut columns = [[[0.0; 4]; 4]; N];
                for i in 0..4 * N {
                    columns[i / 4][i % 4] = four(inputs.add(8 * i as u32), 4 * quad);
                }
                for channel in 0..4 {
                    let mut operands = FmaOperands { lhs: [[0.0; 4]; M], rhs: [[0.0; 4]; N] };
                    for band in 0..M {
                        operands.lhs[band] =
                            four(weights.add(16 * band as u32), 16 * (4 * quad + channel as u32));
                    }
                    for i in 0..4 * N {
                        operands.rhs[i / 4][i % 4] = columns[i / 4][i % 4][channel];
                    }
                    self.multiply_by_column(&operands);
                }
            }
        }
    }

    #[inline(always)]
    fn spill(&self, bias: impl Fn(u32) -> f32, place: impl Fn(u32, u32) -> Shared<f32>) {
        let (first_row, column) = FmaOperands::<M, N>::corner();
        for i in 0..4 * M {
            let row = first_row + 16 * (i / 4) as u32 + (i % 4) as u32;
            let bias = bias(row);
            for j in 0..4 * N {
                place(row, column / 4 + 8 * j as u32)
                    .store(self.0.0[i / 4][j / 4][i % 4][j % 4] + bias);
            }
        }
    }
}

impl<const M: usize, const N: usize> Fma<M, N> {
    /// The outer product, with the input as the factor that stays in the reuse cache.
    #[inline(always)]
    fn multiply_by_column(&mut self, operands: &FmaOperands<M, N>) {
        for column in 0..4 * N {
            for turn in 0..4 * M {
                let row = if column % 2 == 0 { turn } else { 4 * M - 1 - turn };
                let sum = &mut self.0.0[row / 4][column / 4][row % 4][column % 4];
                *sum = warpsmith_device::math::fma(
                    operands.lhs[row / 4][row % 4],
                    operands.rhs[column / 4][column % 4],
                    *sum,
                );
            }
        }
    }
}
