//! Rows of blocks become rows of floats.

use warpsmith_device::thread;

use super::{Blocks, Floats, Format, RUN};
use crate::index::{Indices, Strided, WideDivisor};

/// The parameters of the conversion.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct DequantizeParams {
    /// The weights.
    pub blocks: Blocks,
    /// The rows to take, or null for all in their order.
    pub indices: Indices,
    /// The output, in rows of aligned runs.
    pub y: Floats,
    /// For each of its rows, the offset in it and that of the row's index.
    pub rows: Strided<2>,
    /// The runs of a row.
    pub across: WideDivisor,
    /// All the runs of the output.
    pub runs: u64,
}

/// A thread writes one run. An index out of range gives zeros.
#[inline(always)]
pub(super) fn dequantize<F: Format>(p: &DequantizeParams) {
    if thread::index_1d() >= p.runs {
        return;
    }
    let (row, run) = p.across.div_rem(thread::index_1d());
    let [to, entry] = p.rows.offsets(row);
    let source = if p.indices.first.is_null() { Some(row) } else { p.indices.get(entry) };
    let weights = match source {
        Some(row) => p
            .blocks
            .skip::<F>(row * (p.across.get() / u64::from(2 * F::PAIRS)))
            .weights::<F>(run as u32),
        None => [0.0; RUN],
    };
    p.y.store(to + run * RUN as u64, weights);
}
