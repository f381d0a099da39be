//! A few rows times quantised weights, which are read once and decoded in registers.
//!
//! A *line* is a row of the weights, and so a column of the result. A warp takes a tile of lines, or every
//! so many steps of one, and meets the others only to add up their sums.

use warpsmith_device::math::fma;
use warpsmith_device::{Shared, grid, rolled, thread, warp};
use warpsmith_tile::{PaddedTile, Strip};

use super::stream::{QUARTERS, STEP_PAIRS, Stream};
use super::sums::{Sums, Tokens};
use super::{Blocks, Floats, Format, RUN};
use crate::index::{Divisor, Strided};
use crate::math::Activation;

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
    /// The warps that share a tile: a power of two up to [`WARPS`].
    pub splits: u32,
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
    /// A row's offset in each.
    pub row_offsets: Strided<3>,
    /// The distance between columns in each.
    pub column_strides: [u64; 3],
}

impl ProductParams {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn finish(&self, [row, column]: [u32; 2], sum: f32, gate: f32) {
        let rows = self.row_offsets.narrow_offsets(row);
        let offset = |i: usize| rows[i] + u64::from(column) * self.column_strides[i];
        let addend = |i: usize| match self.tensors[i].first.is_null() {
            true => -0.0,
            false => self.tensors[i].load::<1>(offset(i))[0],
        };
        let (mut value, residual) = ([fma(self.scale, sum, addend(1))], addend(2));
        self.activation.apply(&mut value);
        let gate = if self.is_gated { gate } else { 1.0 };
        self.tensors[0].store(offset(0), [fma(value[0], gate, residual)]);
    }
}

/// The shared memory of a block.
pub(super) const fn shared_bytes<F: Format, const STRIPS: usize>() -> u32 {
    WARPS * Stream::<F, STRIPS>::SHARED_BYTES
}

/// Multiplies tiles of `STRIPS` times 8 lines by `TOKENS` rows.
#[inline(always)]
pub(super) fn multiply<F: Format, S: Sums, const STRIPS: usize, const TOKENS: u32>(
    p: &ProductParams,
) {
    const { assert!(S::SHAPE[0] == STRIPS as u32 && S::SHAPE[1] == TOKENS) };
    let (part, warp) = (Part::of_block(p, [TOKENS, 8 * STRIPS as u32]), warp::uniform_index());
    let (split, tile) = split_bits(warp, part.tiles);
    let memory = |warp: u32| Shared::base().add(warp * Stream::<F, STRIPS>::SHARED_BYTES);
    let sums_of = |warp: u32| PaddedTile::new(memory(warp), part.lines + 4);

    let blocks_of_line = p.depth / F::GEOMETRY.weights as u32;
    let line = |strip: usize, row: u32| {
        let column = part.column(tile, 8 * strip as u32 + row);
        // Lines past the end repeat the last, which spares the loop a test.
        let before = u64::from(column.min(p.columns - 1)) * u64::from(blocks_of_line);
        p.weights[2 * strip / STRIPS].skip::<F>(before)
    };
    let stream = Stream::<F, STRIPS>::new(line, blocks_of_line, memory(warp));
    let first = u64::from(part.first_row) * u64::from(p.depth);
    let tokens = Tokens { all: p.x, first, pitch: p.depth, count: part.rows, is_inside: true };
    let sums: S = add_steps(&stream, &tokens, split, p.splits);

    warp::sync();
    sums.store(&sums_of(warp), part.rows);
    thread::sync_threads();
    part.write(p, sums_of);
}

/// A block's part of the result: some rows of a few tiles that lie side by side.
struct Part {
    first_row: u32,
    rows: u32,
    first_column: u32,
    /// Warp `w` has tile `w % tiles`.
    tiles: u32,
    /// The lines of a tile.
    lines: u32,
    /// Its columns: as many, or with a gate half.
    width: u32,
}

impl Part {
    #[inline(always)]
    fn of_block(p: &ProductParams, [most_rows, lines]: [u32; 2]) -> Self {
        let (width, tiles) = (lines >> u32::from(p.is_gated), split_bits(WARPS, p.splits).0);
        let (group, pass) = p.passes.div_rem(thread::block_idx_x());
        let (first_row, first_column) = (pass * most_rows, group * tiles * width);
        Part {
            first_row,
            rows: most_rows.min(p.rows - first_row),
            first_column,
            tiles,
            lines,
            width,
        }
    }

    #[inline(always)]
    fn column(&self, tile: u32, line: u32) -> u32 {
        self.first_column + tile * self.width + split_bits(line, self.width).1
    }

    /// Each thread totals one result at a time over the warps of its tile, in their order.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn write(&self, p: &ProductParams, sums_of: impl Fn(u32) -> PaddedTile) {
        const THREADS: u32 = WARPS * warp::SIZE;
        for round in rolled(0..(self.rows * self.tiles * self.width).div_ceil(THREADS)) {
            let (rest, line) = split_bits(round * THREADS + thread::thread_idx(), self.width);
            let (row, tile) = split_bits(rest, self.tiles);
            if row < self.rows && self.column(tile, line) < p.columns {
                let (mut sum, mut gate) = (0.0, 0.0);
                for split in rolled(0..p.splits) {
                    let sums = sums_of(split * self.tiles + tile);
                    sum += sums.at([row, line]).load();
                    gate += sums.at([row, line + self.lines - self.width]).load();
                }
                p.finish([self.first_row + row, self.column(tile, line)], sum, gate);
            }
        }
    }
}

/// The quotient and the remainder by a power of two.
#[inline(always)]
fn split_bits(number: u32, power: u32) -> (u32, u32) {
    (number >> power.trailing_zeros(), number & (power - 1))
}

/// The sums of every `stride`th step. While one is multiplied, the next two are on their way to L2.
#[inline(always)]
fn add_steps<F: Format, S: Sums, const STRIPS: usize>(
    stream: &Stream<F, STRIPS>,
    tokens: &Tokens,
    mut step: u32,
    stride: u32,
) -> S {
    let (pairs, [_, quarter]) = (tokens.pitch / (2 * RUN as u32), Strip::<u8>::own_place());
    for ahead in rolled(0..2) {
        stream.prefetch(step + ahead * stride);
    }
    grid::wait_for_previous();
    grid::release_next();

    let mut sums = S::ZERO;
    while step * STEP_PAIRS < pairs {
        stream.stage(step);
        stream.prefetch(step + 2 * stride);
        for turn in rolled(0..STEP_PAIRS / QUARTERS) {
            let pair = step * STEP_PAIRS + turn * QUARTERS + quarter;
            let first = tokens.first + u64::from(pair) * 2 * RUN as u64;
            let tokens = Tokens { first, is_inside: pair < pairs, ..*tokens };
            sums.add(
                #[inline(always)]
                |strip| stream.pair(strip, pair),
                &tokens,
            );
        }
        step += stride;
    }
    sums
}
