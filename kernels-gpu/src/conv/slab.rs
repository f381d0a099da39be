//! A warp's product over one slab: on the tensor cores, or on the FMA units.

use warpsmith_device::Float;
use warpsmith_tile::{
    FmaCombs, PerColumn, PerRow, RegisterLayout, RegisterTile, SharedTile, TensorCores,
};

use super::chunk_channels;

/// The units that multiply, named by the layout of their sums.
pub(super) trait SlabProduct: RegisterLayout + Sized {
    /// Adds the product of `ROWS` of weights and `COLUMNS` points of input, each by channels.
    fn add<T: Float, const ROWS: usize, const COLUMNS: usize>(
        sums: &mut RegisterTile<ROWS, COLUMNS, Self>,
        weights: &SharedTile<T>,
        inputs: &SharedTile<T>,
    );
}

impl SlabProduct for TensorCores {
    #[inline(always)]
    fn add<T: Float, const ROWS: usize, const COLUMNS: usize>(
        sums: &mut RegisterTile<ROWS, COLUMNS>,
        weights: &SharedTile<T>,
        inputs: &SharedTile<T>,
    ) {
        sums.add_product(weights, &inputs.transposed());
    }
}

/// A thread's columns are single points, so that a tap may shift them freely.
///
/// Here the chunks of each 16 rows of weights are packed by channel and then by row. Otherwise both
/// factors of an FMA would come from the same bank of the register file.
impl SlabProduct for FmaCombs {
    #[inline(always)]
    fn add<T: Float, const ROWS: usize, const COLUMNS: usize>(
        sums: &mut RegisterTile<ROWS, COLUMNS, Self>,
        weights: &SharedTile<T>,
        inputs: &SharedTile<T>,
    ) {
        let chunk = chunk_channels::<T>();
        for quad in 0..2 * chunk / 4 {
            let points = PerColumn::load_interleaved(inputs.at([0, 4 * quad]), chunk);
            for i in 0..4 {
                let channel = 4 * quad + i as u32;
                let first = weights.at([0, channel / chunk * chunk]).add(channel % chunk * 16);
                sums.add_outer_product(&PerRow::load_sixteens(first, 16 * chunk), &points[i]);
            }
        }
    }
}
