//! A large filter over a few channels, as a 1x1 filter over many.

use super::chunk_channels;
use crate::index::Divisor;

/// A chunk then holds neighbouring taps of one channel, in one row of the filter.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Fold {
    /// The chunks of a row.
    pub row_chunks: Divisor,
    /// The rows of the filter.
    pub rows: Divisor,
    /// Its columns.
    pub columns: u32,
    /// Its input channels.
    pub channels: u32,
}

impl Fold {
    /// A chunk's channel, the row and the column of its first tap, and the taps from there to the row's end.
    #[inline(always)]
    pub(super) fn chunk<T>(&self, chunk: u32) -> (u32, [u32; 2], u32) {
        let (rest, part) = self.row_chunks.div_rem(chunk);
        let ((channel, row), column) = (self.rows.div_rem(rest), part * chunk_channels::<T>());
        (channel, [row, column], if channel < self.channels { self.columns - column } else { 0 })
    }
}
