//! Matrix products into register tiles: by a warp, by a warpgroup, and on the FMA units.

mod block;
mod outer;
mod split;
mod strip;
mod warp;
mod warpgroup;

pub(crate) use block::{Block, Side};
pub use split::split_tf32;
pub use strip::{Dots, HalfStrip, SpreadRow, Strip, StripRow, Strips};
pub use warp::Factors;
pub use warpgroup::WarpgroupTile;

use warpsmith_device::Float;

use crate::{OperandTile, SharedTile, slice_depth};

/// The left factor of a tensor-core product: a [`SharedTile`] or an [`OperandTile`].
pub trait Lhs<T>: sealed::Source<T> {}

mod sealed {
    use super::{Block, SharedTile};

    pub trait Source<T> {
        fn shape(&self) -> [u32; 2];

        fn lhs_block(&self, strip: usize, slice: usize) -> Block;

        fn in_shared_memory(&self) -> Option<&SharedTile<T>>;
    }
}

impl<T: Float> Lhs<T> for SharedTile<T> {}

impl<T: Float> sealed::Source<T> for SharedTile<T> {
    #[inline(always)]
    fn shape(&self) -> [u32; 2] {
        SharedTile::shape(self)
    }

    #[inline(always)]
    #[track_caller]
    fn lhs_block(&self, strip: usize, slice: usize) -> Block {
        self.load_block(Side::Lhs, strip, slice)
    }

    #[inline(always)]
    fn in_shared_memory(&self) -> Option<&SharedTile<T>> {
        Some(self)
    }
}

impl<T: Float, const ROWS: usize, const DEPTH: usize> Lhs<T> for OperandTile<T, ROWS, DEPTH> {}

impl<T: Float, const ROWS: usize, const DEPTH: usize> sealed::Source<T>
    for OperandTile<T, ROWS, DEPTH>
{
    #[inline(always)]
    fn shape(&self) -> [u32; 2] {
        [ROWS as u32, DEPTH as u32]
    }

    #[inline(always)]
    fn lhs_block(&self, strip: usize, slice: usize) -> Block {
        self.block(strip, slice)
    }

    #[inline(always)]
    fn in_shared_memory(&self) -> Option<&SharedTile<T>> {
        None
    }
}

/// The slices in a product of this shape. With constant shapes, the test costs nothing.
#[inline(always)]
#[track_caller]
fn slices<T: Float>(lhs: &impl Lhs<T>, rhs: &SharedTile<T>, [rows, columns]: [usize; 2]) -> usize {
    let ([lhs_rows, depth], [rhs_depth, rhs_columns]) = (lhs.shape(), rhs.shape());
    let fits = lhs_rows == rows as u32 && rhs_depth == depth && rhs_columns == columns as u32;
    assert!(fits && depth.is_multiple_of(slice_depth::<T>()), "the product's shapes do not agree");
    (depth / slice_depth::<T>()) as usize
}
