//! The implicit GEMM's parameters, and how it falls into tiles and steps.

use bytemuck::{Pod, Zeroable};
use warpsmith_device::{Float, Global, Param, Shared};
use warpsmith_tile::{SharedLayout, SharedTile, slice_depth};

use super::{Chunk, Input, Lattice, Rows, Target};
use crate::index::Divisor;

/// The most bands in one launch: all those of a 2-D filter that is not dilated.
pub const MAX_BANDS: usize = 4;

/// Phases that read the same inputs, as one GEMM.
///
/// Its taps form *lines*, along which they are evenly spaced: the rows of the filter, once for each
/// plane across.
///
/// Its packed weights are indexed by group, block of rows, line, slab, tap, chunk of the slab, and
/// row of the block; so those of one step follow each other.
#[repr(C, align(16))]
#[derive(Clone, Copy)]
pub struct Band {
    /// What its rows stand for.
    pub rows: Rows,
    /// The chunk at which its packed weights start.
    pub weights: u32,
    /// Chunks of packed weights in a group.
    pub group_chunks: u32,
    /// Chunks of packed weights in a block of rows.
    pub block_chunks: u32,
    /// The number of lines.
    pub lines: Divisor,
    /// Taps of a line; 0 for phases that only get the bias.
    pub taps: u32,
    /// The lines from this one on lack their last tap.
    pub full_lines: u32,
    /// The first tap's offset on the lattice.
    pub start: u32,
    /// Steps that share the taps of a line.
    pub tap_groups: Divisor,
    /// The most taps in a step.
    pub step_taps: u32,
    /// The most slabs in a step: 1 unless a step takes a whole line.
    pub step_slabs: u32,
    /// Steps of a tile, at least 1.
    pub steps: u32,
    /// Points of a window: a tile's columns, and what the further taps of a step reach.
    pub window: Divisor,
    /// Row tiles of the launch's earlier bands.
    pub first_tile: u32,
    /// Fills the last 16 bytes.
    pub unused: [u32; 1],
}

// SAFETY: a `Band` is 32 words with no padding, and any bits in them are harmless.
unsafe impl Zeroable for Band {}
// SAFETY: as above.
unsafe impl Pod for Band {}
const _: () = assert!(size_of::<Band>() == 32 * 4);

/// The parameters of the [`tiled`](super::tiled) kernels.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ImplicitGemm<T> {
    /// The bands; those not in use have a `first_tile` that no tile reaches.
    pub bands: [Band; MAX_BANDS],
    /// The columns.
    pub lattice: Lattice,
    /// The input tensor.
    pub input: Input<T>,
    /// The input by group, plane across, plane down, chunk and point; null if the kernel gathers it from the tensor.
    pub packed_input: Global<Chunk>,
    /// Points of each chunk there.
    pub packed_points: u32,
    /// Planes of the input.
    pub planes: u32,
    /// Those that lie below each other. The rows of the filter read them in turn.
    pub planes_down: Divisor,
    /// Rows of the filter. The lines of each plane across follow each other.
    pub filter_rows: Divisor,
    /// The packed weights.
    pub weights: Global<Chunk>,
    /// Rows in a block of them: a power of two, and a multiple of `tile_rows`.
    pub block_rows: u32,
    /// Slabs of input channels.
    pub slabs: u32,
    /// Points between the lines of a plane.
    pub line_step: u32,
    /// Points between the taps of a line.
    pub tap_step: u32,
    /// Where the sums go.
    pub target: Target<T>,
    /// Rows of a tile, a power of two.
    pub tile_rows: u32,
    /// Columns of a tile.
    pub tile_columns: u32,
    /// Row tiles of all bands.
    pub row_tiles: Divisor,
    /// The number of groups.
    pub groups: Divisor,
    /// The number of tiles.
    pub tiles: u32,
    /// Bytes of a stage in shared memory.
    pub stage_bytes: u32,
    /// Whether each four columns are either cropped away, or an aligned vector of the destination
    /// and of each residual; and the output's `then` is short.
    pub in_quads: bool,
}

/// One tile of one band.
#[derive(Clone, Copy)]
pub(super) struct BandTile {
    pub band: u32,
    pub group: u32,
    pub first_row: u32,
    pub first_column: u32,
}

/// What a tile multiplies in one step: some taps of a line, over some slabs.
///
/// The stage holds the weights by slab, tap, chunk and row, then the window by chunk and point.
#[derive(Clone, Copy)]
pub(super) struct BandStep {
    line: u32,
    first_tap: u32,
    pub first_slab: u32,
    pub taps: u32,
    pub slabs: u32,
    /// Taps of each slab in the stage, of which a short line leaves one unused.
    pub staged_taps: u32,
}

impl<T: Float> ImplicitGemm<T> {
    #[inline(always)]
    pub(super) fn band(&self, tile: &BandTile) -> Band {
        Param::of(self, &self.bands).at(tile.band).load()
    }

    /// Tiles that run together share their columns, so they read and write the same cache lines.
    #[inline(always)]
    pub(super) fn tile(&self, index: u32) -> BandTile {
        let (rest, row_tile) = self.row_tiles.div_rem(index);
        let (column_tile, group) = self.groups.div_rem(rest);
        let (mut band, mut first_tile) = (0, 0);
        for later in 1..MAX_BANDS {
            if row_tile >= self.bands[later].first_tile {
                (band, first_tile) = (later as u32, self.bands[later].first_tile);
            }
        }
        let first_row = (row_tile - first_tile) * self.tile_rows;
        BandTile { band, group, first_row, first_column: column_tile * self.tile_columns }
    }

    #[inline(always)]
    pub(super) fn step(&self, band: &Band, index: u32) -> BandStep {
        let (rest, tap_group) = band.tap_groups.div_rem(index);
        let (slab_group, line) = band.lines.div_rem(rest);
        let (first_tap, first_slab) = (tap_group * band.step_taps, slab_group * band.step_slabs);
        let left = band.taps - first_tap;
        BandStep {
            line,
            first_tap,
            first_slab,
            taps: band.step_taps.min(left - u32::from(line >= band.full_lines)),
            slabs: band.step_slabs.min(self.slabs - first_slab),
            staged_taps: band.step_taps.min(left),
        }
    }

    /// The step's first chunk of weights. The tile's next chunk of depth is `block_rows` further.
    #[inline(always)]
    pub(super) fn weights(&self, band: &Band, tile: &BandTile, step: &BandStep) -> Global<Chunk> {
        let block = tile.first_row >> self.block_rows.trailing_zeros();
        let depth = 2 * ((step.line * self.slabs + step.first_slab) * band.taps + step.first_tap);
        let block_start = band.weights + tile.group * band.group_chunks + block * band.block_chunks;
        self.weights
            .add(block_start + depth * self.block_rows + (tile.first_row & (self.block_rows - 1)))
    }

    /// The plane and the first point of the step's window.
    #[inline(always)]
    pub(super) fn window(&self, band: &Band, tile: &BandTile, step: &BandStep) -> ([u32; 2], u32) {
        let (across, row) = self.filter_rows.div_rem(step.line);
        let (line, down) = self.planes_down.div_rem(row);
        let offset = band.start + line * self.line_step + step.first_tap * self.tap_step;
        ([down, across], tile.first_column + offset)
    }

    /// The step's first chunk of packed input. The next channels are `packed_points` further.
    #[inline(always)]
    pub(super) fn packed_window(
        &self,
        band: &Band,
        tile: &BandTile,
        step: &BandStep,
    ) -> Global<Chunk> {
        let ([down, across], point) = self.window(band, tile, step);
        let plane = across * self.planes_down.get() + down;
        let chunk = 2 * ((tile.group * self.planes + plane) * self.slabs + step.first_slab);
        self.packed_input.add(u64::from(chunk) * u64::from(self.packed_points)).add(point)
    }
}

impl BandStep {
    /// Chunks of depth that the weights take in the stage.
    #[inline(always)]
    pub fn weight_chunks(&self) -> u32 {
        2 * self.slabs * self.staged_taps
    }

    /// Where the window starts in the stage.
    #[inline(always)]
    pub fn staged_window(&self, stage: Shared<u8>, tile_rows: u32) -> Shared<Chunk> {
        stage.cast().add(self.weight_chunks() * tile_rows)
    }

    /// The staged weights and window, each with its channels for columns.
    #[inline(always)]
    pub fn operands<T: Float>(
        &self,
        band: &Band,
        stage: Shared<u8>,
        tile_rows: u32,
    ) -> [SharedTile<T>; 2] {
        let channels = self.slabs * slice_depth::<T>();
        let window = self.staged_window(stage, tile_rows).cast();
        [
            SharedLayout::chunked(tile_rows, self.staged_taps * channels).at(stage),
            SharedLayout::chunked(band.window.get(), channels).at(window),
        ]
    }

    /// Visits each pair of a slab and a tap with its share of some rows of the
    /// [`operands`](Self::operands).
    #[inline(always)]
    pub fn for_each_slice<T: Float>(
        &self,
        [weights, window]: [SharedTile<T>; 2],
        tap_step: u32,
        mut visit: impl FnMut(&SharedTile<T>, &SharedTile<T>),
    ) {
        let depth = slice_depth::<T>();
        let mut slab_start = (weights.columns(0, depth), window.columns(0, depth));
        for _ in 0..self.slabs {
            let (mut weights, mut inputs) = slab_start;
            slab_start = (weights.moved([0, self.staged_taps * depth]), inputs.moved([0, depth]));
            for _ in 0..self.taps {
                visit(&weights, &inputs);
                (weights, inputs) = (weights.moved([0, depth]), inputs.moved([tap_step, 0]));
            }
        }
    }
}
