//! Operands as pointers and strides.

use bytemuck::Pod;
use warpsmith_device::Global;

use super::{Epilogue, Schedule};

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

/// The parameters of the kernels that load through pointers.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Params<T> {
    /// M by K.
    pub lhs: Matrices<T>,
    /// N by K.
    pub rhs: Matrices<T>,
    /// Where the sums go, and M and N.
    pub epilogue: Epilogue,
    /// One block runs each unit.
    pub schedule: Schedule,
    /// K.
    pub depth: u32,
    /// For each operand, whether neighbouring lanes should read neighbouring rows.
    pub mn_major: [bool; 2],
    /// For each operand, whether its lines are contiguous and start on 16 bytes.
    pub aligned: [bool; 2],
}

/// The element in the low bits of a word from [`Global::load_word_if`].
#[inline(always)]
pub(super) fn from_word<T: Pod>(word: u32) -> T {
    bytemuck::pod_read_unaligned(&word.to_le_bytes()[..size_of::<T>()])
}
