//! Rows of blocks become rows of floats.

use warpsmith_device::thread;

use super::{Blocks, Floats, Format, RUN};
use crate::index::{Indices, WideDivisor};

/// The parameters of the conversion.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct DequantizeParams {
    /// The weights.
    pub blocks: Blocks,
    /// The rows to take, contiguous; or null for all in their order.
    pub indices: Indices,
    /// The output, in rows of aligned runs.
    pub y: Floats,
    /// The distance between them.
    pub pitch: u64,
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
    let source = if p.indices.first.is_null() { Some(row) } else { p.indices.get(row) };
    let weights = match source {
        Some(row) => {
            let blocks = p.blocks.skip::<F>(row * (p.across.get() / u64::from(2 * F::PAIRS)));
            let [first, second] = blocks.pair::<F>(run as u32 / 2);
            if run.is_multiple_of(2) { first } else { second }.weights()
        }
        None => [0.0; RUN],
    };
    p.y.store(row * p.pitch + run * RUN as u64, weights);
}
