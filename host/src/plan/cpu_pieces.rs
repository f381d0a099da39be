//! How a pass of a reduction on the CPU cuts its lines.

use crate::problem::axes::Lines;

/// Lines that lie across memory are folded side by side if there are this many.
pub(crate) const FEWEST_COLUMNS: usize = 8;

/// Such lines are cut into pieces of this many groups of this many rows, each with an accumulator
/// of its own.
pub(crate) const GROUP: usize = 12;

/// The length of a piece. A line that is folded alone is not cut: it spreads over the cores itself.
pub(crate) fn piece_len(lines: &Lines) -> usize {
    if lines.inner.len < FEWEST_COLUMNS {
        lines.along.len
    } else {
        lines.along.len.min(GROUP * GROUP)
    }
}

/// The number of pieces that each line is cut into.
pub(crate) fn pieces(lines: &Lines) -> usize {
    lines.along.len.div_ceil(piece_len(lines))
}
