//! A wide filter over a few channels, as one of a single column over many.

use super::chunk_channels;
use crate::index::Divisor;

/// A chunk then holds neighbouring taps of one *line*: one row of the filter in one channel. Four chunks
/// that follow each other hold the same taps of four lines.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Fold {
    /// The rows of the filter that are folded too: all, or just the one.
    pub rows: Divisor,
    /// The number of lines.
    pub lines: u32,
    /// That, rounded up to a multiple of four.
    pub pitch: Divisor,
    /// The columns of the filter.
    pub columns: u32,
}

impl Fold {
    /// A chunk's line, and the column of its first tap.
    #[inline(always)]
    pub(super) fn chunk<T>(&self, chunk: u32) -> (u32, u32) {
        let (part, line) = self.pitch.div_rem(chunk);
        (line, part * chunk_channels::<T>())
    }
}
