//! Copies between layouts whose contiguous axes differ, through a tile in shared memory.

use bytemuck::Pod;
use warpsmith_device::{Global, Shared, kernel, thread};

use crate::index::{Divisor, Strided};
use crate::tile::{BLOCKS, Cut, Patch, Runs, Span, THREADS, VECTOR_BYTES};

/// One side of the copy, as a matrix whose rows are contiguous.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Side<W> {
    /// The first element.
    pub first: Global<W>,
    /// The contiguous axis.
    pub cut: Cut,
    /// The distance between rows.
    pub pitch: u64,
    /// A tile spans whole rows with no gaps between them, and is copied as a single run.
    pub dense: bool,
    /// How a tile lies in memory.
    pub patch: Patch,
}

impl<W> Side<W> {
    #[inline(always)]
    fn runs(&self, rows: u32, len: u32) -> Runs {
        if self.dense { Runs { count: 1, len: rows * len } } else { Runs { count: rows, len } }
    }
}

/// The parameters of [`tiles`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Params<W> {
    /// The input.
    pub from: Side<W>,
    /// What may be read of it.
    pub span: Span,
    /// The output.
    pub to: Side<W>,
    /// `to.cut.tile`, to divide by.
    pub height: Divisor,
    /// The offsets of each matrix in the input and the output.
    pub batch: Strided<2>,
    /// The distance between the input's rows in shared memory.
    pub shared_pitch: u32,
    /// Three bits of an address, from this one up, choose its vector's place among eight. That
    /// spreads a column over the banks.
    pub swizzle_bit: u32,
}

/// Transposes one tile of words.
#[kernel(threads = THREADS, min_blocks = BLOCKS, tiers = [Sm75, Sm80], for W in [u16, u32, u64])]
pub fn tiles<W: Pod>(p: &Params<W>) {
    // Neighbours in the output run together, so that the L2 cache joins their partial sectors.
    let mut block = thread::block_idx_x();
    let rows = p.to.cut.take(&mut block);
    let columns = p.from.cut.take(&mut block);
    let [from, to] = p.batch.narrow_offsets(block);
    let from = p.from.first.add(from + rows.start * p.from.pitch + columns.start);
    let to = p.to.first.add(to + columns.start * p.to.pitch + rows.start);

    let shift = p.swizzle_bit - VECTOR_BYTES.ilog2();
    let swizzle = |at: Shared<W>| {
        Shared::from_address(at.address() ^ (at.address() >> shift & 7 * VECTOR_BYTES))
    };
    let runs = p.from.runs(rows.len, columns.len);
    let staged = p.from.patch.stage(from, &p.span, runs, Shared::base(), swizzle);

    let place = |column: u32, row: u32| swizzle(staged.add(row * p.shared_pitch + column));
    let runs = p.to.runs(columns.len, rows.len);
    if p.to.dense {
        p.to.patch.gather(to, runs, |_, index| {
            let (column, row) = p.height.div_rem(index);
            place(column, row)
        });
    } else {
        p.to.patch.gather(to, runs, place);
    }
}
