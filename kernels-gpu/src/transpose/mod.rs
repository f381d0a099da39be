//! Copies between layouts whose contiguous axes differ, through a tile in shared memory.

use bytemuck::Pod;
use warpsmith_device::{Global, Shared, grid, kernel, thread};

use crate::index::{Divisor, Strided};
use crate::staged::{BLOCKS, Claim, Cut, Patch, Runs, Span, THREADS, VECTOR_BYTES};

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
    /// The rows that a tile reads beyond its own, so that tiles can meet on sector boundaries of
    /// misaligned output rows: a sector less one word, or else 0. Writing part of a sector is slow.
    pub overlap: u32,
    /// Small matrices that follow each other with no gap on either side share a tile.
    pub stack: Cut,
    /// The words of one matrix's part of a tile, to divide by.
    pub area: Divisor,
    /// The offsets of each stack in the input and the output.
    pub batch: Strided<2>,
    /// The distance between the input's rows in shared memory.
    pub shared_pitch: u32,
    /// Three bits of an address, from this one up, choose its vector's place among eight. That
    /// spreads a column over the banks.
    pub swizzle_bit: u32,
}

/// Transposes one tile of words.
#[kernel(threads = THREADS, min_blocks = BLOCKS, tiers = [Sm75, Sm80, Sm90a], for W in [u16, u32, u64])]
pub fn tiles<W: Pod>(p: &Params<W>) {
    // Neighbours in the output run together, so that the rows they share are read from memory once.
    let mut block = thread::block_idx_x();
    let mut rows = p.to.cut.take(&mut block);
    let claim = match p.overlap {
        0 => Claim::all::<W>(),
        overlap => Claim { grain: overlap + 1, head: rows.number == 0, len: p.to.cut.tile },
    };
    rows.len = (p.to.cut.len - rows.start).min((p.to.cut.tile + p.overlap).into()) as u32;
    let columns = p.from.cut.take(&mut block);
    let stack = p.stack.take(&mut block);
    let [from, to] = p.batch.narrow_offsets(block);
    let below = stack.start * u64::from(p.area.get());
    let from = p.from.first.add(from + below + rows.start * p.from.pitch + columns.start);
    let to = p.to.first.add(to + below + columns.start * p.to.pitch + rows.start);

    let shift = p.swizzle_bit - VECTOR_BYTES.ilog2();
    let swizzle = |at: Shared<W>| {
        Shared::from_address(at.address() ^ ((at.address() >> shift) & (7 * VECTOR_BYTES)))
    };
    let runs = p.from.runs(stack.len * rows.len, columns.len);
    grid::release_next();
    grid::wait_for_previous();
    let staged = p.from.patch.stage(from, &p.span, runs, Shared::base(), swizzle);

    let place = |column: u32, row: u32| swizzle(staged.add(row * p.shared_pitch + column));
    let runs = p.to.runs(stack.len * columns.len, rows.len);
    if p.to.dense {
        p.to.patch.gather(to, runs, claim, |_, index| {
            let (matrix, index) = p.area.div_rem(index);
            let (column, row) = p.height.div_rem(index);
            place(column, matrix * rows.len + row)
        });
    } else {
        p.to.patch.gather(to, runs, claim, place);
    }
}
