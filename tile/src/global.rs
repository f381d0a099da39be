//! A view of a matrix in global memory.

use warpsmith_device::Global;

/// A matrix in global memory, from some corner on. Past its edges, copies read zeros and write
/// nothing, so a kernel need not treat its last tiles apart.
#[derive(Clone, Copy)]
pub struct GlobalTile<T> {
    pub(crate) first: Global<T>,
    pub(crate) strides: [u64; 2],
    /// The rows and columns that are left, negative past an edge.
    pub(crate) left: [i32; 2],
}

impl<T: Copy> GlobalTile<T> {
    /// A matrix whose rows and columns, fewer than 2^31 each, are `strides` elements apart.
    #[inline(always)]
    pub const fn new(first: Global<T>, [rows, columns]: [u32; 2], strides: [u64; 2]) -> Self {
        GlobalTile { first, strides, left: [rows as i32, columns as i32] }
    }

    /// A contiguous, row-major matrix.
    #[inline(always)]
    pub const fn row_major(first: Global<T>, shape: [u32; 2]) -> Self {
        Self::new(first, shape, [shape[1] as u64, 1])
    }

    /// The same elements, with rows for columns.
    #[inline(always)]
    pub const fn transposed(&self) -> Self {
        let ([row_stride, column_stride], [rows, columns]) = (self.strides, self.left);
        GlobalTile {
            first: self.first,
            strides: [column_stride, row_stride],
            left: [columns, rows],
        }
    }

    /// What is left after so many rows and columns. The corner may lie past the edges.
    #[inline(always)]
    pub fn moved(&self, [rows, columns]: [u32; 2]) -> Self {
        let distance = u64::from(rows) * self.strides[0] + u64::from(columns) * self.strides[1];
        let left = [self.left[0] - rows as i32, self.left[1] - columns as i32];
        GlobalTile { first: self.first.add(distance), strides: self.strides, left }
    }

    /// How many tiles of this shape lie wholly inside the matrix, side by side from the corner on.
    #[inline(always)]
    pub fn whole_tiles(&self, [rows, columns]: [u32; 2]) -> u32 {
        if self.left[0] >= rows as i32 { self.left[1].max(0) as u32 / columns } else { 0 }
    }

    /// What is left after so many columns, in a matrix whose rows are contiguous.
    #[inline(always)]
    pub fn along_rows(&self, columns: u32) -> Self {
        self.with_contiguous_rows().moved([0, columns])
    }

    /// The same matrix, whose rows are known to be contiguous: moves along them become constants.
    #[inline(always)]
    pub(crate) const fn with_contiguous_rows(&self) -> Self {
        GlobalTile { strides: [self.strides[0], 1], ..*self }
    }

    /// How many of the `len` elements from the corner on, along its row, lie inside the matrix.
    #[inline(always)]
    pub(crate) fn inside_row(&self, len: u32) -> u32 {
        let columns = self.left[1].clamp(0, len as i32) as u32;
        if self.left[0] > 0 { columns } else { 0 }
    }
}
