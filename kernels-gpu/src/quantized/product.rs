//! A few rows times quantised weights, which are read once and decoded in registers.
//!
//! A *line* is a row of the weights, and so a column of the result. A warp takes a tile of lines, or one *split*
//! of its depth, and meets the tile's other warps only to add up their sums.

use core::ops::Range;

use warpsmith_device::math::fma;
use warpsmith_device::{Shared, grid, rolled, thread, warp};
use warpsmith_tile::PaddedTile;

use super::stream::{LINES, STEP, Stream};
use super::{Blocks, Floats, Format};
use crate::index::{Divisor, Strided};
use crate::math::Activation;

/// The steps that come to L2 while the previous kernel ends. In the loop, a prefetch would cost as much as a load.
const AHEAD: u32 = 2;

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
    /// The warps that share a tile: a power of two up to [`WARPS`], and up to the number of steps.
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

/// A way in which a warp multiplies its lines by tokens.
pub(super) trait Sums<F: Format> {
    /// The most tokens.
    const TOKENS: u32;
    /// The shared memory that it needs for each warp.
    const OWN_BYTES: u32;

    /// Zeros. It starts what the first step needs.
    fn new(task: &Task) -> Self;

    /// Adds the step that is staged.
    fn add(&mut self, task: &Task, stream: &Stream<F>, step: u32);

    /// Writes a row for each of the first tokens.
    fn store(&self, to: &PaddedTile, rows: u32);
}

/// A warp's work.
pub(super) struct Task {
    pub x: Floats,
    /// The offset of the first token, the length of each, and their number.
    pub first: u64,
    pub depth: u32,
    pub rows: u32,
    pub split: u32,
    pub steps: Range<u32>,
    /// Its place among the warps of the split, and their number.
    pub tile: u32,
    pub tiles: u32,
    pub own_memory: Shared<u8>,
    /// What follows that of all the warps.
    pub common_memory: Shared<u8>,
}

/// The shared memory of a block's warps.
pub(super) const fn shared_bytes<F: Format, S: Sums<F>>() -> u32 {
    WARPS * (Stream::<F>::SHARED_BYTES + S::OWN_BYTES)
}

/// While one step is multiplied, the next is on its way to the registers.
#[inline(always)]
pub(super) fn multiply<F: Format, S: Sums<F>>(p: &ProductParams) {
    let (part, warp) = (Part::of_block(p, S::TOKENS), warp::uniform_index());
    let (split, tile) = split_bits(warp, part.tiles);
    let memory = |warp: u32| Shared::base().add(warp * const { shared_bytes::<F, S>() / WARPS });
    let sums_of = |warp: u32| PaddedTile::new(memory(warp), LINES + 4);

    let start = |split: u32| split_bits(split * p.depth.div_ceil(STEP), p.splits).0;
    let task = Task {
        x: p.x,
        first: u64::from(part.first_row) * u64::from(p.depth),
        depth: p.depth,
        rows: part.rows,
        split,
        steps: start(split)..start(split + 1),
        tile,
        tiles: part.tiles,
        own_memory: memory(warp).add(Stream::<F>::SHARED_BYTES),
        common_memory: memory(WARPS),
    };
    let blocks_of_line = p.depth / F::GEOMETRY.weights as u32;
    let [first, end] = [task.steps.start, task.steps.end]
        .map(|step| blocks_of_line.min(step * Stream::<F>::BLOCKS));
    let line = |strip: usize, row: u32| {
        // Lines past the end repeat the last, which spares the loop a test.
        let column = part.column(tile, 8 * strip as u32 + row).min(p.columns - 1);
        p.weights[strip].skip::<F>(u64::from(column) * u64::from(blocks_of_line) + u64::from(first))
    };
    let mut stream = Stream::<F>::new(line, end - first, memory(warp));
    for ahead in rolled(0..AHEAD) {
        stream.prefetch(ahead);
    }
    grid::wait_for_previous();
    grid::release_next();

    stream.fetch();
    let mut sums = S::new(&task);
    for step in rolled(task.steps.clone()) {
        stream.stage();
        stream.fetch();
        sums.add(&task, &stream, step);
    }
    warp::sync();
    sums.store(&sums_of(warp::uniform_index()), part.rows);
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
    /// The columns of a tile: one for each line, or with a gate half as many.
    width: u32,
}

impl Part {
    #[inline(always)]
    fn of_block(p: &ProductParams, most_rows: u32) -> Self {
        let (width, tiles) = (LINES >> u32::from(p.is_gated), split_bits(WARPS, p.splits).0);
        let (group, pass) = p.passes.div_rem(thread::block_idx_x());
        let (first_row, first_column) = (pass * most_rows, group * tiles * width);
        Part { first_row, rows: most_rows.min(p.rows - first_row), first_column, tiles, width }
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
                    gate += sums.at([row, line + LINES - self.width]).load();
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
