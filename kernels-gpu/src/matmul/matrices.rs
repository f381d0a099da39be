//! Operands as pointers and strides.

use warpsmith_device::{Float, Global};
use warpsmith_tile::{GlobalTile, SharedLayout};

use super::schedule::Work;
use super::{MatrixOutput, Schedule};

/// A batch of matrices in global memory. Strides count elements.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Matrices<T> {
    /// The first element of the first matrix.
    pub data: Global<T>,
    /// The steps along the outer and the inner batch axis.
    pub batch_strides: [u64; 2],
    /// The step from one row to the next.
    pub row_stride: u64,
    /// The step along a row: in depth, for an operand.
    pub column_stride: u64,
}

impl<T> Matrices<T> {
    /// The same elements, with rows for columns.
    pub fn transposed(self) -> Self {
        Matrices { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }

    /// The same address and strides, for elements of type `U`.
    #[inline(always)]
    pub fn cast<U>(self) -> Matrices<U> {
        let Matrices { data, batch_strides, row_stride, column_stride } = self;
        Matrices { data: data.cast(), batch_strides, row_stride, column_stride }
    }

    /// How many elements lie between the first one and this one.
    #[inline(always)]
    pub(super) fn offset(&self, batch: [u32; 2], row: u32, column: u32) -> u64 {
        u64::from(batch[0]) * self.batch_strides[0]
            + u64::from(batch[1]) * self.batch_strides[1]
            + self.step(row, column)
    }

    /// How many elements a move of `rows` and `columns` passes.
    #[inline(always)]
    pub(super) fn step(&self, rows: u32, columns: u32) -> u64 {
        u64::from(rows) * self.row_stride + u64::from(columns) * self.column_stride
    }

    #[inline(always)]
    pub(super) fn at(&self, batch: [u32; 2], row: u32, column: u32) -> Global<T> {
        self.data.add(self.offset(batch, row, column))
    }
}

impl<T: Copy> Matrices<T> {
    /// One matrix of the batch, which has this shape.
    #[inline(always)]
    pub(super) fn matrix(&self, batch: [u32; 2], shape: [u32; 2]) -> GlobalTile<T> {
        GlobalTile::new(self.at(batch, 0, 0), shape, [self.row_stride, self.column_stride])
    }
}

/// The parameters of the kernels that load through pointers.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Params<T> {
    /// M by K.
    pub lhs: Matrices<T>,
    /// N by K.
    pub rhs: Matrices<T>,
    /// Where the sums go, and M and N.
    pub output: MatrixOutput,
    /// One block runs each unit.
    pub schedule: Schedule,
    /// K.
    pub depth: u32,
    /// For each operand, whether neighbouring threads should read neighbouring rows.
    pub mn_major: [bool; 2],
    /// For each operand, whether its lines are contiguous and start on 16 bytes.
    pub aligned: [bool; 2],
    /// Whether the output's rows are aligned vectors of halves, and the epilogue is linear.
    pub stores_vectors: bool,
    /// Whether no kernel that may still be running writes the rhs, so that loading it need not wait.
    pub rhs_is_settled: bool,
    /// In a gated product, the bytes from the rhs to the second weights, wrapping.
    pub up_distance: u64,
}

impl<T: Copy> Params<T> {
    /// The lhs and the rhs from where `work` starts, in steps of `step` of depth.
    #[inline(always)]
    pub(super) fn operands(&self, work: &Work, step: u32) -> [GlobalTile<T>; 2] {
        let (MatrixOutput { rows, columns, .. }, k) = (self.output, work.first_step * step);
        [
            self.lhs.matrix(work.batch, [rows, self.depth]).moved([work.row, k]),
            self.rhs.matrix(work.batch, [columns, self.depth]).moved([work.column, k]),
        ]
    }
}

/// An operand of `rows` by `depth` in shared memory, contiguous the same way as in global memory.
#[inline(always)]
pub(super) const fn staged<T: Float>(rows: u32, depth: u32, mn_major: bool) -> SharedLayout<T> {
    match mn_major {
        true => SharedLayout::new(depth, rows).transposed(),
        false => SharedLayout::new(rows, depth),
    }
}
