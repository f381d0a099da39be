//! A warp's tile in the form that the tensor cores multiply.

use core::marker::PhantomData;

use warpsmith_device::Float;

use super::RegisterTile;
use crate::product::{Block, Side};
use crate::{SharedTile, slice_depth};

/// `ROWS` by `COLUMNS` values of `T` in the registers of a warp: the left factor of a product, or
/// results that are ready to be stored. Both sizes are multiples of 16, and `ROWS` is at most 64.
#[derive(Clone, Copy)]
pub struct OperandTile<T, const ROWS: usize, const COLUMNS: usize> {
    /// Room for 64 rows of f32; only what is used exists on the GPU.
    words: [[u32; COLUMNS]; 2],
    element: PhantomData<T>,
}

impl<T: Float, const ROWS: usize, const COLUMNS: usize> OperandTile<T, ROWS, COLUMNS> {
    /// A tile of zeros.
    pub const ZERO: Self = {
        assert!(matches!(ROWS, 16 | 32 | 48 | 64) && COLUMNS.is_multiple_of(16));
        OperandTile { words: [[0; COLUMNS]; 2], element: PhantomData }
    };

    pub(crate) const SLICES: usize = COLUMNS / slice_depth::<T>() as usize;

    /// Reads the first `ROWS` by `COLUMNS` of `from`, which may be transposed.
    #[inline(always)]
    #[track_caller]
    pub fn load(from: &SharedTile<T>) -> Self {
        let mut tile = Self::ZERO;
        for strip in 0..ROWS / 16 {
            for slice in 0..Self::SLICES {
                tile.set_block(strip, slice, from.load_block(Side::Lhs, strip, slice));
            }
        }
        tile
    }

    /// Replaces each of this lane's words, 16 bytes at a time and in no stated order, by `f` of them.
    #[inline(always)]
    pub fn map_words(&mut self, f: impl Fn([u32; 4]) -> [u32; 4]) {
        for strip in 0..ROWS / 16 {
            for slice in 0..Self::SLICES {
                self.set_block(strip, slice, f(self.block(strip, slice)));
            }
        }
    }

    /// Halves as f32: the inverse of [`RegisterTile::narrow`].
    #[inline(always)]
    pub fn widen(&self) -> RegisterTile<ROWS, COLUMNS> {
        assert!(size_of::<T>() == 2, "only f16 and bf16 are dealt out as sums are");
        let mut tile = RegisterTile::ZERO;
        let blocks = tile.values.as_flattened_mut().as_chunks_mut::<8>().0;
        for block in 0..ROWS / 16 * (COLUMNS / 16) {
            let halves = self.block(block / (COLUMNS / 16), block % (COLUMNS / 16));
            blocks[block] = T::widen(bytemuck::cast(halves));
        }
        tile
    }

    #[inline(always)]
    pub(crate) fn block(&self, strip: usize, slice: usize) -> Block {
        self.words.as_flattened().as_chunks().0[strip * Self::SLICES + slice]
    }

    #[inline(always)]
    fn set_block(&mut self, strip: usize, slice: usize, block: Block) {
        self.words.as_flattened_mut().as_chunks_mut().0[strip * Self::SLICES + slice] = block;
    }
}

impl<const ROWS: usize, const COLUMNS: usize> RegisterTile<ROWS, COLUMNS> {
    /// Rounds to `f16` or `bf16`. No value changes lanes: a factor of halves is dealt out as sums are.
    #[inline(always)]
    pub fn narrow<T: Float>(&self) -> OperandTile<T, ROWS, COLUMNS> {
        assert!(size_of::<T>() == 2, "a tile narrows to f16 or bf16");
        let (mut tile, blocks) = (OperandTile::ZERO, self.values.as_flattened().as_chunks::<8>().0);
        for block in 0..ROWS / 16 * (COLUMNS / 16) {
            let halves = bytemuck::cast(T::narrow(blocks[block]));
            tile.set_block(block / (COLUMNS / 16), block % (COLUMNS / 16), halves);
        }
        tile
    }
}
