//! A few rows times quantised weights, which are read once and decoded in registers.
//!
//! A *line* is a row of the weights, and so a column of the result. A block takes a few tiles of lines, and all or
//! one *slice* of their depth. Each tile has a warp for each *split*, and those take the slice's steps in turns.

use warpsmith_device::{Global, rolled, thread, warp};
use warpsmith_tile::PaddedTile;

use super::totals::{Neighbours, RESIDUAL, Totals};
use super::{Blocks, Floats, Format, RUN};
use crate::index::Divisor;
use crate::math::Activation;

/// The weights of a line in one step.
pub const STEP: u32 = 256;
/// Its pairs of runs.
pub(super) const PAIRS: u32 = STEP / (2 * RUN as u32);
/// The lines of a tile: two strips, of which a lane has one line each.
pub const LINES: u32 = 16;
/// The distance between the tokens of a warp's sums in shared memory.
pub(super) const SUMS_PITCH: u32 = LINES + 4;

/// The rows of a product.
pub const MOST_ROWS: usize = 32;
/// The warps of a block.
pub const WARPS: u32 = 8;

/// The parameters of a product.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ProductParams {
    /// The activations, in contiguous and aligned rows.
    pub x: Floats,
    /// Their number.
    pub rows: u32,
    /// Their length.
    pub depth: u32,
    /// The blocks that share the rows, for the same lines.
    pub passes: Divisor,
    /// The blocks that share the depth.
    pub slices: Divisor,
    /// With more than one, their sums: by slice, row, weights and column, with the columns padded to whole quads.
    pub partial: Global<f32>,
    /// The warps that share a tile: a power of two up to [`WARPS`].
    pub splits: u32,
    /// The steps of each.
    pub turns: u32,
    /// The weights, and those that gate them; with no gate, the same again.
    pub weights: [Blocks; 2],
    /// The lines of each.
    pub columns: u32,
    /// Whether there is a gate. The second half of a tile's lines is then the gate's.
    pub is_gated: bool,
    /// Multiplies the sums with the first weights.
    pub scale: f32,
    /// Applied after the bias.
    pub activation: Activation,
    /// The output, the bias and the residual.
    pub tensors: [Floats; 3],
    /// The distance between columns in each.
    pub column_strides: [u64; 3],
    /// Each row's offset in each.
    pub row_offsets: [[u64; 3]; MOST_ROWS],
}

/// A warp's work.
pub(super) struct Task<'a> {
    pub p: &'a ProductParams,
    pub warp: u32,
    /// Its place among the warps of the tile, and their number.
    pub split: u32,
    pub splits: u32,
    /// Its place among those of the split, and their number.
    pub tile: u32,
    pub tiles: u32,
    /// The tokens of its block.
    pub rows: u32,
    first_row: u32,
    first_column: u32,
    slice: u32,
    /// The columns of a tile: one for each line, or with a gate half as many.
    width: u32,
}

impl<'a> Task<'a> {
    #[inline(always)]
    pub fn new(p: &'a ProductParams, most_rows: u32) -> Self {
        let (width, tiles) = (LINES >> u32::from(p.is_gated), split_bits(WARPS, p.splits).0);
        let (rest, pass) = p.passes.div_rem(thread::block_idx_x());
        let ((group, slice), warp) = (p.slices.div_rem(rest), warp::uniform_index());
        let ((split, tile), first_row) = (split_bits(warp, tiles), pass * most_rows);
        let (rows, first_column) = (most_rows.min(p.rows - first_row), group * tiles * width);
        Task {
            p,
            warp,
            split,
            splits: p.splits,
            tile,
            tiles,
            rows,
            first_row,
            first_column,
            slice,
            width,
        }
    }

    /// A line of one of the tile's strips, from the warp's first step on. Those past the end repeat the last, which
    /// spares the loop a test.
    #[inline(always)]
    pub fn line<F: Format>(&self, strip: u32, row: u32) -> Blocks {
        let (column, weights) = (
            self.column(self.tile, 8 * strip + row).min(self.p.columns - 1),
            F::GEOMETRY.weights as u32,
        );
        let before = u64::from(column) * u64::from(self.p.depth / weights)
            + u64::from(self.start(self.slice, self.split) / weights);
        if strip == 0 { self.p.weights[0] } else { self.p.weights[1] }.skip::<F>(before)
    }

    /// The offset of one of the block's tokens, from there on too.
    #[inline(always)]
    pub fn token(&self, row: u32) -> u64 {
        u64::from(self.first_row + row) * u64::from(self.p.depth)
            + u64::from(self.start(self.slice, self.split))
    }

    /// The depth from there to the end of the slice. It is 0 or less for a warp with no step.
    #[inline(always)]
    pub fn depth_left(&self) -> i32 {
        self.p
            .depth
            .min(self.start(self.slice + 1, 0))
            .wrapping_sub(self.start(self.slice, self.split)) as i32
    }

    /// Its share of so many jobs, which the warps of its split take in turn.
    #[inline(always)]
    pub fn rounds(&self, jobs: u32) -> u32 {
        split_bits(jobs + self.tiles - 1 - self.tile, self.tiles).0
    }

    /// Waits for the block's sums. Each thread then totals `N` neighbours at a time over the splits, in their order.
    /// A `first_residual` was [started](Self::start_first_residual).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn write<const N: usize, const BATCH: usize>(
        &self,
        sums_of: impl Fn(u32) -> PaddedTile,
        first_residual: Option<u32>,
    ) {
        const THREADS: u32 = WARPS * warp::SIZE;
        thread::sync_threads();
        for round in rolled(0..(self.rows * self.tiles * self.width).div_ceil(THREADS * N as u32)) {
            if let Some((place, [row, tile, line])) =
                self.result((round * THREADS + thread::thread_idx()) * N as u32)
            {
                let totals = Totals::<N>::of::<BATCH>(self.splits, |split, weights| {
                    let sums = sums_of(split * self.tiles + tile);
                    sums.at([row, line + weights * (LINES - self.width)]).load_array()
                });
                match self.p.partial.is_null() {
                    true => totals.finish(self.p, place, first_residual.filter(|_| round == 0)),
                    false => totals.leave(self.p, self.slice, place),
                }
            }
        }
    }

    /// The bits of the residual of this thread's first single result.
    #[inline(always)]
    pub fn start_first_residual(&self) -> u32 {
        let result = self.result(thread::thread_idx());
        let place = result.map_or([self.first_row, self.first_column], |(place, _)| place);
        Neighbours::<1>::of(self.p, RESIDUAL, place).start_first(result.is_some())
    }

    /// The row and the column of one of the block's results, if it exists; and its token, tile and line there.
    #[inline(always)]
    fn result(&self, number: u32) -> Option<([u32; 2], [u32; 3])> {
        let (rest, line) = split_bits(number, self.width);
        let (row, tile) = split_bits(rest, self.tiles);
        let place = [self.first_row + row, self.column(tile, line)];
        (row < self.rows && place[1] < self.p.columns).then_some((place, [row, tile, line]))
    }

    #[inline(always)]
    fn start(&self, slice: u32, split: u32) -> u32 {
        (slice * self.p.turns * self.splits + split) * STEP
    }

    #[inline(always)]
    fn column(&self, tile: u32, line: u32) -> u32 {
        self.first_column + tile * self.width + split_bits(line, self.width).1
    }
}

/// The quotient and the remainder by a power of two.
#[inline(always)]
fn split_bits(number: u32, power: u32) -> (u32, u32) {
    (number >> power.trailing_zeros(), number & (power - 1))
}
