//! The parameters of Hopper's convolution, and the order of its work.

use core::ops::Range;

use warpsmith_device::tma::{Swizzle, TensorMap};
use warpsmith_device::{Float, Global, Param, opaque, thread};
use warpsmith_tile::SharedLayout;

use crate::conv::input::Site;
use crate::conv::{Chunk, Fold, Input, Lattice, MAX_BANDS, Rows, Target};
use crate::index::Divisor;

/// The rows of a block of packed weights, and of a warpgroup's sums.
pub const BLOCK_ROWS: u32 = 64;
/// The bytes of a block's weights for one *slice*: one slab at one tap.
pub const SLICE_BYTES: u32 = 2 * BLOCK_ROWS * size_of::<Chunk>() as u32;
/// The most [`Window`]s of a filter.
pub const MAX_WINDOWS: usize = 12;
/// The most [`Run`]s of all its bands.
pub const MAX_RUNS: usize = 24;

/// The parameters of [`conv_wgmma`](super::conv_wgmma).
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Params<T> {
    /// For [`Access::Engine`], the input in windows.
    pub map: TensorMap,
    /// Those not in use have a `first_tile` that no tile reaches. Several share their one window.
    pub bands: [Band; MAX_BANDS],
    /// The first `window_count` of them hold all that a tile reads of some channels.
    pub windows: [Window; MAX_WINDOWS],
    /// The taps.
    pub runs: [Run; MAX_RUNS],
    /// The columns.
    pub strips: Strips,
    /// The input tensor.
    pub input: Input<T>,
    /// How it is read.
    pub access: Access,
    /// How the whole filter became channels, if it did.
    pub fold: Option<Fold>,
    /// The packed weights, in the order of a [tiled kernel's](crate::conv::Band).
    pub weights: Global<Chunk>,
    /// Where the sums go.
    pub target: Target<T>,
    /// How they get there.
    pub exit: Exit,
    /// Slabs of input channels.
    pub slabs: u32,
    /// Those of a window: 64 or 128 bytes of it at each point.
    pub window_slabs: u32,
    /// See `windows`.
    pub window_count: u32,
    /// Points between the taps of a run.
    pub tap_step: u32,
    /// The blocks of rows in a tile. With 1, the warpgroups lie side by side.
    pub stacked: u32,
    /// The columns of a warpgroup.
    pub width: u32,
    /// Those before the next one's start: fewer, where a quad may lie in two columns.
    pub advance: u32,
    /// How the tiles fall into items.
    pub schedule: Schedule,
    /// The stages of the windows' ring, and the bytes of each.
    pub window_ring: [u32; 2],
    /// The same for the weights.
    pub weight_ring: [u32; 2],
    /// The steps by which a warpgroup starts a tile ahead of the other.
    pub lead: u32,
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
    /// The most slabs in a step.
    pub step_slabs: u32,
    /// The start and the end of its runs.
    pub runs: [u32; 2],
    /// Row tiles of the earlier bands.
    pub first_tile: u32,
}

/// Neighbouring points of one plane.
#[repr(C, align(16))]
#[derive(Clone, Copy, Default)]
pub struct Window {
    /// Down and across.
    pub plane: [u32; 2],
    /// How far its first point lies past a tile's first column.
    pub start: u32,
    /// The number of points.
    pub points: u32,
}

/// Neighbouring taps of one line.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Run {
    /// The slice of a block's weights at which its first slab starts.
    pub weights: u32,
    /// The point of its window that the first tap reads for a tile's first column.
    pub point: u32,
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
    /// A chunk is an aligned vector of the tensor.
    Vectors,
    /// Two points that start at an even one are either aligned neighbours, or both padding.
    Pairs,
    /// Any strides.
    Singles,
    /// Alone of these, it takes chunks that are not full, and a [`Fold`].
    Ragged,
}

/// How results leave. With quads, every offset fits 32 bits and is the same in the output and the residuals.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// In aligned fours of a row. Every band has all the phases across, and 1, 2, 4 or 8 in all.
    RowQuads,
    /// In aligned fours of channels. Every band has 1, 2, 4, 8 or 16 phases.
    ChannelQuads,
    /// One by one.
    Singles,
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

/// What a tile multiplies between two barriers: a run, over some slabs.
pub(super) struct Step {
    pub run: Run,
    /// The first slab of the window, and the first of the step within it.
    pub first_slabs: [u32; 2],
    pub slabs: u32,
    pub opens_window: bool,
}

impl<T: Float> Params<T> {
    /// Visits this block's items.
    #[inline(always)]
    pub(super) fn for_each_item(&self, mut visit: impl FnMut(Item)) {
        let (schedule, mut index) = (&self.schedule, thread::block_idx_x());
        while index < schedule.items {
            let (rest, part) = schedule.row_parts.div_rem(index);
            let ((tile, group), first) =
                (schedule.groups.div_rem(rest), part * schedule.item_tiles);
            visit(Item {
                group,
                first_column: tile * self.advance * (3 - self.stacked),
                row_tiles: first..schedule.row_tiles.min(first + schedule.item_tiles),
            });
            index += thread::grid_dim_x();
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

    /// Visits the first slab, and the number of slabs, of each window's worth of channels.
    #[inline(always)]
    pub(super) fn for_each_depth(&self, visit: impl FnMut(u32, u32)) {
        for_each_part(self.slabs, self.window_slabs, visit);
    }

    /// Visits the steps of a tile.
    #[inline(always)]
    pub(super) fn for_each_step(&self, band: &Band, mut visit: impl FnMut(Step)) {
        self.for_each_depth(
            #[inline(always)]
            |first, count| {
                for_each_part(
                    band.runs[1] - band.runs[0],
                    1,
                    #[inline(always)]
                    |index, _| {
                        let run = Param::of(self, &self.runs).at(band.runs[0] + index).load();
                        for_each_part(
                            count,
                            band.step_slabs,
                            #[inline(always)]
                            |slab, slabs| {
                                let opens_window = run.opens_window > slab;
                                visit(Step {
                                    run,
                                    first_slabs: [first, slab],
                                    slabs,
                                    opens_window,
                                });
                            },
                        );
                    },
                );
            },
        );
    }

    /// A window has a row for each point. With `SPLIT` its second half has the trailing parts.
    #[inline(always)]
    pub(super) fn window_layout<const SPLIT: bool>(&self) -> SharedLayout<T> {
        let is_wide = SPLIT || self.window_slabs == 4;
        SharedLayout::one_panel(0, if is_wide { Swizzle::Bytes128 } else { Swizzle::Bytes64 })
    }
}

/// Visits the start and the length of each part of `0..len`, which is not empty.
#[inline(always)]
fn for_each_part(len: u32, most: u32, mut visit: impl FnMut(u32, u32)) {
    let mut first = 0;
    loop {
        visit(first, most.min(len - first));
        first = opaque(first + most);
        if first >= len {
            break;
        }
    }
}
