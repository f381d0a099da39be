//! The cut of a `[batch.., outer, along, inner]` tensor into one tile per block.

use warpsmith_device::{Float, Global, Shared, thread};

use super::{EXCHANGE_BYTES, Line, Patch, Runs, Span, Teams};
use crate::index::{Divisor, Strided};

/// An axis, cut into tiles of which the last may be short.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    /// The length of the axis.
    pub len: u64,
    /// The length of a tile.
    pub tile: u32,
    /// The number of tiles.
    pub tiles: Divisor,
}

/// One tile of a [`Cut`].
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// Which tile it is.
    pub number: u32,
    /// Its first coordinate.
    pub start: u64,
    /// Its length.
    pub len: u32,
}

impl Cut {
    /// Takes this axis's digit off a block number.
    #[inline(always)]
    pub fn take(&self, block: &mut u32) -> Extent {
        let number;
        (*block, number) = self.tiles.div_rem(*block);
        self.extent(number)
    }

    /// Tile `number`.
    #[inline(always)]
    pub fn extent(&self, number: u32) -> Extent {
        let start = u64::from(number) * u64::from(self.tile);
        Extent { number, start, len: (self.len - start).min(self.tile.into()) as u32 }
    }
}

/// The axes of a tile that lie evenly spaced in memory, and so form one run of its [`Patch`].
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Run {
    /// The inner axis. The tile has a single outer position.
    Inner,
    /// The lines of one outer position.
    Slab,
    /// All three.
    Tile,
}

/// The tiles, and the layout of one in shared memory. A tile holds one *piece* of each of its lines.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// The innermost of the axes outside the lines.
    pub outer: Cut,
    /// The axis that the lines lie along.
    pub along: Cut,
    /// The axis inside the lines.
    pub inner: Cut,
    /// `inner.tile`, to divide by.
    pub width: Divisor,
    /// What a run is.
    pub run: Run,
    /// The strides of `outer` and `along` in shared memory. That of `inner` is 1.
    pub shared_strides: [u32; 2],
    /// See [`Line::packed`].
    pub packed: bool,
    /// The teams.
    pub teams: Teams,
}

/// The tensor that the tiles are read from.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct LineSource<T> {
    /// The first element.
    pub first: Global<T>,
    /// What may be read.
    pub span: Span,
    /// The offset of each batch position.
    pub batch: Strided<1>,
    /// The strides of the outer, along and inner axes.
    pub strides: [u64; 3],
    /// How a tile lies in memory.
    pub patch: Patch,
}

impl Tiling {
    /// The tile of `block`, with neighbours in memory going to neighbouring blocks.
    #[inline(always)]
    pub fn tile(&self, mut block: u32) -> Tile<'_> {
        let inner = self.inner.take(&mut block);
        let along = self.along.take(&mut block);
        Tile { tiling: self, inner, along, outer: self.outer.take(&mut block), batch: block }
    }

    /// The tile of `block`, with the pieces of a line going to neighbouring blocks.
    #[inline(always)]
    pub fn clustered_tile(&self, mut block: u32) -> Tile<'_> {
        let along = self.along.take(&mut block);
        let inner = self.inner.take(&mut block);
        Tile { tiling: self, inner, along, outer: self.outer.take(&mut block), batch: block }
    }
}

/// One block's share of a [`Tiling`]. One with several outer positions holds all of the other axes.
#[derive(Clone, Copy, Debug)]
pub struct Tile<'a> {
    tiling: &'a Tiling,
    batch: u32,
    outer: Extent,
    /// The piece of the lines that it holds.
    pub along: Extent,
    inner: Extent,
}

impl Tile<'_> {
    /// Copies the tile to shared memory, and returns the place of its first element.
    #[inline(always)]
    pub fn stage<T: Float>(&self, source: &LineSource<T>) -> Shared<T> {
        let [batch] = source.batch.narrow_offsets(self.batch);
        let [outer, along, inner] = source.strides;
        let offset = self.outer.start * outer + self.along.start * along + self.inner.start * inner;
        let buffer = Shared::<u8>::base().add(EXCHANGE_BYTES).cast();
        source.patch.stage(
            source.first.add(batch + offset),
            &source.span,
            self.runs(),
            buffer,
            |at| at,
        )
    }

    /// Waits for the block, and copies the tile at `staged` into the contiguous tensor `to`.
    #[inline(always)]
    pub fn unstage<T: Float>(&self, staged: Shared<T>, to: Global<T>, patch: &Patch) {
        let offset = self.offset(self.tiling.along.len, self.along.start);
        thread::sync_threads();
        patch.unstage(to.add(offset), self.runs(), staged);
    }

    /// Gives each line of the tile at `staged` to a team, with its number in the tile. Every thread
    /// is called equally often, so `visit` may synchronise the block.
    #[inline(always)]
    pub fn for_each_line<T>(&self, staged: Shared<T>, visit: impl Fn(Line<T>, u32)) {
        let Tiling { width, shared_strides: [outer_stride, stride], packed, teams, .. } =
            *self.tiling;
        let (team, lines) = (teams.mine(), self.outer.len * self.inner.len);
        let skip = outer_stride.wrapping_sub(width.get());
        let mut done = 0;
        while done < lines {
            let number = done + team.index;
            let first = staged.add(number.wrapping_add(width.quotient(number).wrapping_mul(skip)));
            let len = if number < lines { self.along.len } else { 0 };
            visit(Line { first, stride, len, packed, team }, number);
            done += teams.count();
        }
    }

    /// The offset of the tile's first line, at `index`, in a contiguous `[outer, len, inner]`.
    #[inline(always)]
    pub fn offset(&self, len: u64, index: u64) -> u64 {
        let outer = u64::from(self.batch) * self.tiling.outer.len + self.outer.start;
        (outer * len + index) * self.tiling.inner.len + self.inner.start
    }

    #[inline(always)]
    fn runs(&self) -> Runs {
        let slab = self.along.len * self.inner.len;
        match self.tiling.run {
            Run::Inner => Runs { count: self.along.len, len: self.inner.len },
            Run::Slab => Runs { count: self.outer.len, len: slab },
            Run::Tile => Runs { count: 1, len: self.outer.len * slab },
        }
    }
}
