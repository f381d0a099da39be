//! A warp's sums over operands in chunks: on the tensor cores, or on the FMA units.

use warpsmith_device::math::fma;
use warpsmith_device::{Float, Shared, mma, warp};

use super::{Chunk, chunk_channels};
use crate::gemm::{FmaOperands, MmaOperands, MmaTile, Side};

/// `ROWS` by `COLUMNS` sums, at most 32 by 64. Stable Rust cannot size an array by a quotient, so
/// each has room for that many, and only the part in use exists on the GPU.
pub(super) trait WarpTile<const ROWS: u32, const COLUMNS: u32> {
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

    /// Stores the sums where `place` says for their row and column, each with the `bias` of its row.
    fn spill(&self, bias: impl Fn(u32) -> f32, place: impl Fn(u32, u32) -> Shared<f32>);
}

/// Sums on the tensor cores, in blocks of 16x16.
pub(super) struct Mma([[MmaTile<1, 1>; 4]; 2]);

impl<const ROWS: u32, const COLUMNS: u32> WarpTile<ROWS, COLUMNS> for Mma {
    const ZERO: Self = Self([const { [MmaTile::ZERO; 4] }; 2]);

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
        let (rows, columns) = (ROWS as usize / 16, COLUMNS as usize / 16);
        let block = |first: Shared<Chunk>, index: usize| {
            mma::load_matrices::<4, false>(first.add(16 * index as u32).cast())
        };
        let (mut lhs, mut rhs) = ([[0; 4]; 2], [[0; 4]; 4]);
        for row in 0..rows {
            lhs[row] = block(weights, row);
        }
        for column in 0..columns {
            rhs[column] = block(inputs, column);
        }
        for column in 0..columns {
            for row in 0..rows {
                self.0[row][column]
                    .multiply::<T>(&MmaOperands { lhs: [lhs[row]], rhs: [rhs[column]] });
            }
        }
    }

    #[inline(always)]
    fn spill(&self, bias: impl Fn(u32) -> f32, place: impl Fn(u32, u32) -> Shared<f32>) {
        let row = |half: usize| 8 * half as u32 + warp::lane() / 4;
        let mut biases = [0.0; 4];
        for half in 0..ROWS as usize / 8 {
            biases[half] = bias(row(half));
        }
        for half in 0..ROWS as usize / 8 {
            for fragment in 0..COLUMNS as usize / 8 {
                let sums = &self.0[half / 2][fragment / 2].0[0][0][fragment % 2];
                let pair =
                    [sums[half % 2 * 2] + biases[half], sums[half % 2 * 2 + 1] + biases[half]];
                place(row(half), 8 * fragment as u32 + warp::lane() % 4 * 2).store_array(pair);
            }
        }
    }
}

/// Sums on the FMA units. A thread has four rows of every 16, and columns that are 8 apart, so that
/// a tap may shift them freely.
///
/// The weights of each 16 rows are packed by channel and then by row. In chunks, both factors of an
/// FMA would come from the same bank of the register file.
pub(super) struct Fma([[f32; 8]; 8]);

impl Fma {
    /// This thread's first row and column.
    #[inline(always)]
    fn corner() -> (u32, u32) {
        let (row, column) = FmaOperands::<1, 1>::corner();
        (row, column / 4)
    }
}

impl<const ROWS: u32, const COLUMNS: u32> WarpTile<ROWS, COLUMNS> for Fma {
    const ZERO: Self = Self([[0.0; 8]; 8]);

    #[inline(always)]
    fn lane_offsets<T: Float>(_: [u32; 2]) -> [u32; 2] {
        let (row, column) = Self::corner();
        [row * size_of::<T>() as u32, 16 * column]
    }

    #[inline(always)]
    fn multiply<T: Float>(
        &mut self,
        weights: Shared<Chunk>,
        inputs: Shared<Chunk>,
        pitches: [u32; 2],
    ) {
        let (rows, columns, quads) =
            (ROWS as usize / 4, COLUMNS as usize / 8, chunk_channels::<T>() / 4);
        let four = |from: Shared<Chunk>, first: u32| {
            T::widen::<4>(from.cast::<T>().add(first).load_array())
        };
        for quad in 0..2 * quads {
            let (half, first_channel) = (quad / quads, quad % quads * 4);
            let (weights, inputs) = (weights.add(half * pitches[0]), inputs.add(half * pitches[1]));
            let (mut lhs, mut rhs) = ([[0.0; 4]; 2], [[0.0; 4]; 8]);
            for column in 0..columns {
                rhs[column] = four(inputs.add(8 * column as u32), first_channel);
            }
            for channel in 0..4 {
                for band in 0..rows / 4 {
                    lhs[band] =
                        four(weights.add(16 * band as u32), 16 * (first_channel + channel as u32));
                }
                for column in 0..columns {
                    for turn in 0..rows {
                        // Snaking keeps one factor of every FMA in the register reuse cache.
                        let row = if column % 2 == 0 { turn } else { rows - 1 - turn };
                        self.0[row][column] =
                            fma(lhs[row / 4][row % 4], rhs[column][channel], self.0[row][column]);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn spill(&self, bias: impl Fn(u32) -> f32, place: impl Fn(u32, u32) -> Shared<f32>) {
        let (first_row, column) = Self::corner();
        let row = |i: usize| first_row + (i / 4 * 16 + i % 4) as u32;
        let mut biases = [0.0; 8];
        for i in 0..ROWS as usize / 4 {
            biases[i] = bias(row(i));
        }
        for i in 0..ROWS as usize / 4 {
            for j in 0..COLUMNS as usize / 8 {
                place(row(i), column + 8 * j as u32).store(self.0[i][j] + biases[i]);
            }
        }
    }
}
