//! Where each element of a shared tile lies.

use core::marker::PhantomData;

use warpsmith_device::tma::Swizzle;
use warpsmith_device::{Float, Shared};

use super::SharedTile;

/// The shape and order of a [`SharedTile`]. It is meant to be a constant, which also sizes the
/// kernel's shared memory and the host's tensor maps.
///
/// A *line* is a row, or after [`transposed`](Self::transposed) a column. Lines are cut into
/// *panels* of at most 128 bytes, which follow each other whole, and within a panel the 16-byte
/// pieces of each line are swizzled. The tensor cores, the copy engine and a warp's loads then all
/// find their bytes in different banks.
#[derive(Clone, Copy, Debug)]
pub struct SharedLayout<T> {
    pub(crate) lines: u32,
    pub(crate) line_len: u32,
    swizzle: Swizzle,
    pub(crate) transposed: bool,
    element: PhantomData<T>,
}

impl<T: Float> SharedLayout<T> {
    const ELEMENT_BYTES: u32 = size_of::<T>() as u32;

    /// A row-major tile. The rows are a multiple of 8, and each is a multiple of 32 bytes.
    #[inline(always)]
    pub const fn new(rows: u32, columns: u32) -> Self {
        let swizzle = match (columns * Self::ELEMENT_BYTES).trailing_zeros() {
            0..5 => panic!("a row is not a multiple of 32 bytes"),
            5 => Swizzle::Bytes32,
            6 => Swizzle::Bytes64,
            _ => Swizzle::Bytes128,
        };
        assert!(rows.is_multiple_of(8), "the rows are not a multiple of 8");
        SharedLayout { swizzle, ..Self::chunked(rows, columns) }
    }

    /// A row-major tile in panels of 16 bytes, which need no swizzle. So it may have any number of
    /// rows, start on any 16 bytes, and be multiplied from any row on.
    #[inline(always)]
    pub const fn chunked(rows: u32, columns: u32) -> Self {
        let (swizzle, element) = (Swizzle::None, PhantomData);
        SharedLayout { lines: rows, line_len: columns, swizzle, transposed: false, element }
    }

    /// A row-major tile of one panel, whose width need not be a constant. It may be multiplied from any
    /// row on.
    #[inline(always)]
    pub const fn one_panel(rows: u32, swizzle: Swizzle) -> Self {
        SharedLayout { swizzle, ..Self::chunked(rows, swizzle.row_bytes() / Self::ELEMENT_BYTES) }
    }

    /// The same bytes, with rows for columns.
    #[inline(always)]
    pub const fn transposed(self) -> Self {
        SharedLayout { transposed: !self.transposed, ..self }
    }

    /// The rows and the columns.
    #[inline(always)]
    pub const fn shape(self) -> [u32; 2] {
        self.oriented([self.lines, self.line_len])
    }

    /// The shared memory that a tile takes.
    #[inline(always)]
    pub const fn bytes(self) -> u32 {
        self.lines * self.line_len * Self::ELEMENT_BYTES
    }

    /// The swizzle of a tensor map that copies such tiles.
    #[inline(always)]
    pub const fn swizzle(self) -> Swizzle {
        self.swizzle
    }

    /// The tile of that tensor map, contiguous axis first: one panel.
    #[inline(always)]
    pub const fn panel(self) -> [u32; 2] {
        [self.swizzle.row_bytes() / Self::ELEMENT_BYTES, self.lines]
    }

    /// The tile that starts at `memory`, on a multiple of 8 lines of a panel: 1024 bytes always do.
    #[inline(always)]
    pub const fn at(self, memory: Shared<u8>) -> SharedTile<T> {
        SharedTile { memory, offset: 0, shape: self.shape(), layout: self }
    }

    /// Turns a row and a column into a line and a place along it, or back.
    #[inline(always)]
    pub(crate) const fn oriented(self, [a, b]: [u32; 2]) -> [u32; 2] {
        if self.transposed { [b, a] } else { [a, b] }
    }

    #[inline(always)]
    pub(crate) const fn panel_bytes(self) -> u32 {
        self.lines * self.swizzle.row_bytes()
    }

    /// Where the element at a row and a column would lie without the swizzle.
    #[inline(always)]
    pub(crate) const fn offset(self, at: [u32; 2]) -> u32 {
        let ([line, along], [width, _]) = (self.oriented(at), self.panel());
        let in_line = along / width * self.panel_bytes() + along % width * Self::ELEMENT_BYTES;
        line.wrapping_mul(self.swizzle.row_bytes()).wrapping_add(in_line)
    }
}
