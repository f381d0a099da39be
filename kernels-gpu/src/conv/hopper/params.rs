//! The parameters of Hopper's convolution, and the order of its work.

use core::ops::Range;

use warpsmith_device::tma::{Swizzle, TensorMap};
use warpsmith_device::{Float, Global, Param, opaque, thread};
use warpsmith_tile::{SharedLayout, slice_depth};

use super::Boxes;
use crate::conv::input::Site;
use crate::conv::{Chunk, Fold, Grain, Input, Lattice, MAX_BANDS, Rows, Target};
use crate::index::Divisor;

/// The rows of a block of packed weights, and of a warpgroup's sums.
pub const BLOCK_ROWS: u32 = 64;
/// The bytes of a block's weights for one *slice*: one slab at one tap.
pub const SLICE_BYTES: u32 = 2 * BLOCK_ROWS * size_of::<Chunk>() as u32;
/// The most [`Window`]s of a filter.
pub const MAX_WINDOWS: usize = 16;
/// The most [`Step`]s of all its bands, for one depth.
pub const MAX_STEPS: usize = 32;

/// The parameters of [`conv_wgmma`](super::conv_wgmma). No tensor spans 2^32 elements.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Params<T> {
    /// The input in windows, or in boxes for [`Access::Boxes`].
    pub map: TensorMap,
    /// The windows' ring.
    pub window_ring: RingShape,
    /// The weights' ring. A stage has a half for each of two blocks, or is all one block's.
    pub weight_ring: RingShape,
    /// The blocks that share their windows: 1, or 2 if the engine fills them. Their items have the same columns.
    pub cluster: u32,
    /// How the tiles fall into items.
    pub schedule: Schedule,
    /// The blocks of rows in a tile. With 1, the warpgroups lie side by side.
    pub stacked: u32,
    /// The columns of a warpgroup.
    pub width: u32,
    /// Those before the next one's start: fewer, where a quad may lie in two columns.
    pub advance: u32,
    /// The slabs of a window: 2, or with the engine perhaps 4.
    pub window_slabs: u32,
    /// A tile's *depths*: the input's slabs, counted in those.
    pub depths: u32,
    /// The windows of each depth.
    pub window_count: Divisor,
    /// The points of each.
    pub window_points: u32,
    /// The arrivals that fill one: of the threads that gather it, some of which may have no point, or of its boxes.
    pub window_arrivals: Divisor,
    /// Points between the taps of a run.
    pub tap_step: u32,
    /// The columns.
    pub strips: Strips,
    /// How the input is read.
    pub access: Access,
    /// How the results are written. With quads the residuals have the output's strides, and every band has
    /// 1, 2, 4 or 8 phases with all those across, or for quads of channels 1, 2, 4, 8 or 16 of any.
    pub exit: Grain,
    /// The input tensor.
    pub input: Input<T>,
    /// For [`Access::Boxes`]; otherwise it has no buffers.
    pub boxes: Boxes,
    /// How taps became channels, for [`Access::Folded`].
    pub fold: Fold,
    /// The planes down, and of a group, for [`Access::Packed`].
    pub planes: [u32; 2],
    /// The packed weights, in the order of a [tiled kernel's](crate::conv::Band).
    pub weights: Global<Chunk>,
    /// Whether no kernel that may still run writes them.
    pub weights_are_settled: bool,
    /// Where the sums go.
    pub target: Target<T>,
    /// Those not in use have a `first_tile` that no tile reaches. Several share their one window.
    pub bands: [Band; MAX_BANDS],
    /// Between them, they hold all that a tile reads of a depth.
    pub windows: [Window; MAX_WINDOWS],
    /// What the bands do with a depth.
    pub steps: [Step; MAX_STEPS],
}

/// The size of a ring.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct RingShape {
    /// The number of stages.
    pub stages: Divisor,
    /// The bytes of each.
    pub bytes: u32,
}

/// Phases that read the same inputs, as one GEMM.
#[repr(C, align(16))]
#[derive(Clone, Copy)]
pub struct Band {
    /// What its rows stand for.
    pub rows: Rows,
    /// The chunk at which its packed weights start.
    pub weights: u32,
    /// Chunks of packed weights in a block of rows.
    pub block_chunks: u32,
    /// Taps of a line.
    pub taps: u32,
    /// The slabs of a step: 2, or 4 if a line has one tap.
    pub step_slabs: u32,
    /// The start and the end of its steps.
    pub steps: [u32; 2],
    /// Row tiles of the earlier bands.
    pub first_tile: u32,
}

/// Neighbouring points of one plane.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Window {
    /// How far its first point lies past a tile's first column.
    pub start: u32,
    /// Down and across.
    pub plane: [u16; 2],
}

/// What a tile multiplies between two barriers: a *run* of neighbouring taps of one line, over some slabs.
/// Its stage holds the weights by slab and tap.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Step {
    /// The slice of a block's weights at which it starts, at depth 0.
    pub weights: u32,
    /// The bytes into its window, before the swizzle, that it starts at for a tile's first column.
    pub inputs: u32,
    /// The number of taps.
    pub taps: u32,
    /// 1 if it is the first to read its window.
    pub opens_window: u32,
}

/// How the input reaches a window.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The copy engine walks the lattice. Channels are neighbours, and nothing is applied to them.
    Engine,
    /// It reads a copy of the lattice, which the launch that packs the weights has made.
    Packed,
    /// It brings aligned rows of halves in [panels](panel_layout), and `wgmma` reads across them. The filter has
    /// one tap for each phase, and the lattice is the tensor's own planes.
    Panels,
    /// It brings boxes of aligned rows, which warps transpose. The stride across is 1.
    Boxes,
    /// A chunk is an aligned vector of the tensor.
    Vectors,
    /// Two points that start at an even one are either aligned neighbours, or both padding.
    Pairs,
    /// Any strides, and any number of channels. The two above take whole chunks.
    Singles,
    /// Any strides, and a chunk holds taps.
    Folded,
}

impl Access {
    /// Whether the engine fills a window with no help.
    #[inline(always)]
    pub const fn is_by_engine(self) -> bool {
        matches!(self, Self::Engine | Self::Packed | Self::Panels)
    }
}

/// A lattice whose images are upright strips of the real ones, so that the taps of a wide image stay close
/// together. Between strips lie copies of their neighbours' inputs, in place of zeros.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Strips {
    /// Its `images` are the real ones.
    pub lattice: Lattice,
    /// The strips of an image.
    pub count: Divisor,
    /// The points of a strip's row that have its outputs.
    pub width: u32,
}

impl Strips {
    /// A point's place in its image, and whether its outputs are its own strip's.
    #[inline(always)]
    pub(super) fn locate(&self, point: u32) -> (Site, bool) {
        let Site { image: number, at: [y, x], .. } = self.lattice.locate(point);
        let (image, strip) = self.count.div_rem(number);
        let exists = image < self.lattice.images;
        (Site { image, at: [y, strip * self.width + x], exists }, x < self.width)
    }
}

/// An *item* is some row tiles that share their windows. Items that run together share their columns.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Schedule {
    /// Row tiles of all bands.
    pub row_tiles: u32,
    /// Those of an item. With more than one, all its windows fit in their ring.
    pub item_tiles: u32,
    /// The items that have the same columns and group.
    pub row_parts: Divisor,
    /// The number of groups.
    pub groups: Divisor,
    /// The number of items.
    pub items: u32,
}

pub(super) struct Item {
    pub group: u32,
    pub first_column: u32,
    pub row_tiles: Range<u32>,
}

impl<T: Float> Params<T> {
    /// Visits this block's items.
    #[inline(always)]
    pub(super) fn for_each_item(&self, mut visit: impl FnMut(Item)) {
        let mut index = thread::block_idx_x();
        while index < self.schedule.items {
            visit(self.item(index));
            index += thread::grid_dim_x();
        }
    }

    #[inline(always)]
    pub(super) fn item(&self, index: u32) -> Item {
        let (schedule, (rest, part)) = (&self.schedule, self.schedule.row_parts.div_rem(index));
        let ((tile, group), first) = (schedule.groups.div_rem(rest), part * schedule.item_tiles);
        Item {
            group,
            first_column: tile * self.advance * (3 - self.stacked),
            row_tiles: first..schedule.row_tiles.min(first + schedule.item_tiles),
        }
    }

    /// The index of a row tile's band.
    #[inline(always)]
    pub(super) fn band_of(&self, row_tile: u32) -> u32 {
        (1..MAX_BANDS).map(|later| u32::from(row_tile >= self.bands[later].first_tile)).sum()
    }

    #[inline(always)]
    pub(super) fn band(&self, index: u32) -> Band {
        Param::of(self, &self.bands).at(index).load()
    }

    /// Visits the steps of a tile, with their depths.
    #[inline(always)]
    pub(super) fn for_each_step(&self, band: &Band, mut visit: impl FnMut(Step, u32)) {
        let (mut index, mut depth) = (band.steps[0], 0);
        loop {
            visit(Param::of(self, &self.steps).at(index).load(), depth);
            let is_last = index + 1 == band.steps[1];
            (index, depth) = (
                opaque(if is_last { band.steps[0] } else { index + 1 }),
                depth + u32::from(is_last),
            );
            if depth == self.depths {
                break;
            }
        }
    }

    /// Which depth an item's window of this number belongs to, and which of that depth's it is.
    #[inline(always)]
    pub(super) fn window(&self, number: u32) -> (u32, Window) {
        let (depth, index) = self.window_count.div_rem(number);
        (depth, Param::of(self, &self.windows).at(index).load())
    }
}

/// A window has a row for each point: of two slabs, or if it `is_wide` of four, or of the two parts of two.
#[inline(always)]
pub const fn window_layout<T: Float>(is_wide: bool) -> SharedLayout<T> {
    SharedLayout::one_panel(0, if is_wide { Swizzle::Bytes128 } else { Swizzle::Bytes64 })
}

/// The points of a panel.
pub const PANEL_POINTS: u32 = 64;

/// The window of [`Access::Panels`] has four slabs, with a row for each channel.
#[inline(always)]
pub const fn panel_layout<T: Float>() -> SharedLayout<T> {
    SharedLayout::new(4 * slice_depth::<T>(), PANEL_POINTS)
}
