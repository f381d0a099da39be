//! The unit in which a warp moves operands: 16 rows by one slice of depth.

use warpsmith_device::{Float, mma, warp};

use crate::shared::Spot;
use crate::{RegisterLayout, TensorCores};
use crate::{SharedTile, slice_depth, vector_len};

/// A lane's word of each quarter of a block. A quarter is 8 rows by 16 bytes.
pub(crate) type Block = [u32; 4];

/// The order of a block's quarters, which is that in which `mma.sync` wants its registers.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    /// Down the rows first.
    Lhs,
    /// Along the depth first.
    Rhs,
}

impl<T: Float> SharedTile<T> {
    /// This lane's address for `ldmatrix` or `stmatrix` of the first block: eight lanes point at the
    /// lines of each quarter.
    #[inline(always)]
    pub(crate) fn block_spot(&self, side: Side) -> Spot<T> {
        let (line, quarter) = (warp::lane() % 8, warp::lane() / 8);
        let (down, deep) = match side {
            Side::Lhs => (quarter % 2, quarter / 2),
            Side::Rhs => (quarter / 2, quarter % 2),
        };
        let [row, depth] = self.layout.oriented([line, 0]);
        self.spot([8 * down + row, vector_len::<T>() * deep + depth])
    }

    /// Reads a block of an operand whose columns are its depth.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub(crate) fn load_block(&self, side: Side, strip: usize, slice: usize) -> Block {
        let corner = [16 * strip as u32, slice_depth::<T>() * slice as u32];
        match (self.layout.transposed, size_of::<T>()) {
            (false, _) => {
                mma::load_matrices::<4, false>(self.block_spot(side).moved(corner).cast())
            }
            (true, 2) => mma::load_matrices::<4, true>(self.block_spot(side).moved(corner).cast()),
            (true, _) => self.load_words(side, corner),
        }
    }

    /// Nothing transposes 32-bit elements, so a lane reads its four one by one.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    fn load_words(&self, side: Side, [top, deep]: [u32; 2]) -> Block {
        let (row, depth) = (TensorCores::ROWS.first(), TensorCores::COLUMNS.first() / 2);
        // Odd lanes read their two depths in the other order, which avoids bank conflicts.
        let swaps = depth % 2 == 1;
        let first_depth = depth + 4 * u32::from(swaps);
        let (first, second) = (self.spot([row, first_depth]), self.spot([row, first_depth ^ 4]));
        let read = |spot: Spot<T>, down: u32| spot.moved([top + down, deep]).cast::<u32>().load();
        let (a, b, c, d) = (read(first, 0), read(first, 8), read(second, 0), read(second, 8));
        let [a, b, c, d] = if swaps { [c, d, a, b] } else { [a, b, c, d] };
        match side {
            Side::Lhs => [a, b, c, d],
            Side::Rhs => [a, c, b, d],
        }
    }
}
