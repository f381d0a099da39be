//! A view of a tile in shared memory.

use warpsmith_device::tma::Swizzle;
use warpsmith_device::wgmma::Descriptor;
use warpsmith_device::{Float, Shared};

use super::SharedLayout;
use crate::vector_len;

/// A matrix of `T` in shared memory that the tensor cores can read, or a part of one. It comes from
/// [`SharedLayout::at`], and is copied freely, like a pointer.
///
/// A part starts at a multiple of 8 lines. Along the lines it starts at a panel, or else at a
/// multiple of its own length, which is then a power of two.
#[derive(Clone, Copy)]
pub struct SharedTile<T> {
    pub(super) memory: Shared<u8>,
    /// Of its first element in the whole tile, before the swizzle.
    pub(super) offset: u32,
    pub(super) shape: [u32; 2],
    /// Of the whole tile.
    pub(crate) layout: SharedLayout<T>,
}

impl<T: Float> SharedTile<T> {
    /// The rows and the columns.
    #[inline(always)]
    pub const fn shape(&self) -> [u32; 2] {
        self.shape
    }

    /// The same elements, with rows for columns.
    #[inline(always)]
    pub const fn transposed(&self) -> Self {
        let [rows, columns] = self.shape;
        SharedTile { shape: [columns, rows], layout: self.layout.transposed(), ..*self }
    }

    /// The part of `count` rows from `first` on.
    #[inline(always)]
    pub const fn rows(&self, first: u32, count: u32) -> Self {
        SharedTile { shape: [count, self.shape[1]], ..self.moved([first, 0]) }
    }

    /// The part of `count` columns from `first` on.
    #[inline(always)]
    pub const fn columns(&self, first: u32, count: u32) -> Self {
        SharedTile { shape: [self.shape[0], count], ..self.moved([0, first]) }
    }

    /// The part of the same shape that lies so many rows and columns further on. It may leave the
    /// tile, as long as it is not used.
    #[inline(always)]
    pub const fn moved(&self, by: [u32; 2]) -> Self {
        SharedTile { offset: self.offset.wrapping_add(self.layout.offset(by)), ..*self }
    }

    /// A tile of `layout` that starts `bytes` past this one: a multiple of 1024. The two share the
    /// arithmetic of their addresses, which shortens a small step.
    #[inline(always)]
    pub const fn neighbour(&self, bytes: u32, layout: SharedLayout<T>) -> Self {
        SharedTile { offset: self.offset + bytes, ..layout.at(self.memory) }
    }

    /// The element at a row and a column. The aligned 16 bytes around it are its neighbours in the line.
    #[inline(always)]
    pub fn at(&self, place: [u32; 2]) -> Shared<T> {
        self.spot(place).moved([0, 0])
    }

    /// The vectors of 16 bytes that start a row, within one panel.
    #[inline(always)]
    pub fn vectors<const N: usize>(&self, row: u32) -> [Shared<[u32; 4]>; N] {
        let (spot, mut vectors) = (self.spot([row, 0]), [Shared::from_address(0); N]);
        for i in 0..N {
            vectors[i] = spot.moved([0, i as u32 * vector_len::<T>()]).cast();
        }
        vectors
    }

    #[inline(always)]
    pub(crate) fn spot(&self, place: [u32; 2]) -> Spot<T> {
        let offset = self.layout.swizzle().apply(self.offset + self.layout.offset(place));
        Spot { memory: self.memory, offset, layout: self.layout }
    }

    /// The address that the copy engine takes for a panel. It applies the swizzle itself.
    #[inline(always)]
    pub(crate) fn panel_start(&self, panel: u32) -> Shared<u8> {
        self.memory.add(self.offset + panel * self.layout.panel_bytes())
    }

    /// What `wgmma` takes for an operand whose rows are these, from column `depth` on.
    #[inline(always)]
    pub(crate) fn descriptor(&self, depth: u32) -> Descriptor {
        let (swizzle, panel) = (self.layout.swizzle(), self.layout.panel_bytes());
        let eight_lines = 8 * swizzle.row_bytes();
        let (leading, stride) = match (self.layout.transposed, swizzle) {
            (true, Swizzle::None) => (eight_lines, panel),
            _ => (panel, eight_lines),
        };
        Descriptor::new(self.memory, leading, stride, swizzle)
            .advance(self.offset)
            .advance(self.layout.offset([0, depth]))
    }
}

/// A thread's own element of a tile, from which it reaches others by constant moves.
///
/// A swizzle is an exclusive or. So the thread's own part is swizzled once, outside any loop, and a
/// move is a constant to flip and a constant to add.
#[derive(Clone, Copy)]
pub(crate) struct Spot<T> {
    memory: Shared<u8>,
    offset: u32,
    layout: SharedLayout<T>,
}

impl<T: Float> Spot<T> {
    /// The element so many rows and columns on. Within 8 lines of a panel, the move shares no bit
    /// with the spot's own place.
    #[inline(always)]
    pub fn moved(self, by: [u32; 2]) -> Shared<T> {
        let swizzle = self.layout.swizzle();
        let (moved, in_line) = (swizzle.apply(self.layout.offset(by)), swizzle.row_bytes() - 1);
        match swizzle {
            Swizzle::None => self.memory.add(self.offset).add(moved).cast(),
            _ => self.memory.add(self.offset ^ (moved & in_line)).add(moved & !in_line).cast(),
        }
    }
}
