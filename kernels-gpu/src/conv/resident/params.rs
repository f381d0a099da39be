//! The parameters of the resident kernel, and how they fall into tiles.

use warpsmith_device::Global;

use super::COMBS;
use crate::conv::{Chunk, Images, Output, digits};
use crate::index::Divisor;

/// The parameters of [`conv_resident`](super::conv_resident). No tensor spans 2^32 elements.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Params<T> {
    /// The row tiles of a group, the column tiles of a signal, and the groups.
    pub digits: [Divisor; 3],
    /// A tile has `1 << row_shift` rows.
    pub row_shift: u32,
    /// Its columns.
    pub columns: u32,
    /// The number of taps.
    pub taps: u32,
    /// Points between them.
    pub tap_step: u32,
    /// Slabs of input channels: an even number.
    pub slabs: u32,
    /// The packed weights, in the order of a [tiled kernel's](crate::conv::Band).
    pub weights: Global<Chunk>,
    /// Whether no kernel that may still run writes them, or the biases.
    pub layer_is_settled: bool,
    /// Rows in a block of them: a power of two, and a multiple of a tile's.
    pub block_rows: Divisor,
    /// The blocks of a group.
    pub group_blocks: u32,
    /// The input. Its rows are whole, aligned fours, and its groups whole chunks.
    pub x: Images<T>,
    /// The channels of a group there, and their length.
    pub input_size: [u32; 2],
    /// The slope of a leaky ReLU on the input.
    pub slope: Option<f32>,
    /// The input at which the first window starts: a multiple of 4, which is negative in the padding.
    pub origin: i32,
    /// The point of a window that the first tap reads.
    pub lead: u32,
    /// The points of each comb.
    pub teeth: Divisor,
    /// Where the sums go. Its rows are whole, aligned eights, it has no Snake, and its `then` is short.
    pub output: Output<T>,
    /// The channels of a group there, and their length.
    pub output_size: [u32; 2],
}

/// Where a block's or a warp's part of the output starts.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub image: u32,
    pub group: u32,
    /// The channel in the group, and the column.
    pub corner: [u32; 2],
}

impl Part {
    #[inline(always)]
    pub fn moved(self, [rows, columns]: [u32; 2]) -> Self {
        Part { corner: [self.corner[0] + rows, self.corner[1] + columns], ..self }
    }
}

impl<T> Params<T> {
    #[inline(always)]
    pub(super) fn tile(&self, index: u32) -> Part {
        let ([down, across, group], image) = digits(&self.digits, index);
        Part { image, group, corner: [down << self.row_shift, across * self.columns] }
    }

    /// The row of a window that holds a point. The combs follow each other.
    #[inline(always)]
    pub(super) fn row_of(&self, point: u32) -> u32 {
        point % COMBS as u32 * self.teeth.get() + point / COMBS as u32
    }
}
