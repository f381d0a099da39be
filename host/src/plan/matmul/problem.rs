//! A matmul as one launch sees it.

use warpsmith_device::dispatch::FloatType;
use warpsmith_kernels::matmul::{Matrices, MatrixOutput, Plane};

use crate::Precision;

/// An operand or an output: `rows` by `depth`, in each matrix of a batch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MatrixView {
    /// Its strides count elements.
    pub matrices: Matrices<u8>,
    /// Whether its rows lie closer together than the elements of a row.
    pub mn_major: bool,
    /// Whether its lines are contiguous, do not overlap, and all start on 16 bytes.
    pub aligned: bool,
}

impl MatrixView {
    pub fn new(mut matrices: Matrices<u8>, rows: u32, depth: u32, element_bytes: usize) -> Self {
        let (rows, depth) = (u64::from(rows), u64::from(depth));
        // An axis of one element has no stride to speak of, so it may as well have a useful one.
        let past = |len: u64, stride: u64| (len * stride).max(1).next_multiple_of(8);
        if depth <= 1 {
            matrices.column_stride = if rows == 1 { 1 } else { past(rows, matrices.row_stride) };
        }
        if rows == 1 {
            matrices.row_stride = past(depth, matrices.column_stride);
        }
        let Matrices { data, batch_strides, row_stride, column_stride } = matrices;
        let mn_major = row_stride != 0 && (column_stride == 0 || row_stride < column_stride);
        let (step, pitch, line) = if mn_major {
            (row_stride, column_stride, rows)
        } else {
            (column_stride, row_stride, depth)
        };
        let starts =
            data.address() | ((pitch | batch_strides[0] | batch_strides[1]) * element_bytes as u64);
        MatrixView {
            matrices,
            mn_major,
            aligned: step == 1 && pitch >= line && starts.is_multiple_of(16),
        }
    }

    /// Elements from one line to the next.
    pub fn pitch(&self) -> u64 {
        if self.mn_major { self.matrices.column_stride } else { self.matrices.row_stride }
    }

    /// The matrices that it really has along each axis of `batch`: one where it is broadcast.
    pub fn batch(&self, batch: [u32; 2]) -> [u32; 2] {
        [0, 1].map(|axis| if self.matrices.batch_strides[axis] == 0 { 1 } else { batch[axis] })
    }
}

/// The second weights of a gated product. They lie as the first do.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gate {
    /// The operand that the first are.
    pub side: usize,
    /// The bytes from those to these, wrapping. A multiple of 16.
    pub distance: u64,
}

/// Everything about one launch's worth of matmul.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Problem {
    pub float: FloatType,
    pub precision: Precision,
    /// The lhs and the rhs.
    pub operands: [MatrixView; 2],
    pub gate: Option<Gate>,
    /// The operand, if any, that is weights which no running kernel writes. No plan depends on it.
    pub settled: Option<usize>,
    /// The output, with M and N.
    pub epilogue: MatrixOutput,
    /// Whether a ReLU follows its residual.
    pub rectifies: bool,
    /// K.
    pub depth: u32,
    /// The sizes of the outer and the inner batch axis.
    pub batch: [u32; 2],
}

impl Problem {
    /// M and N: the rows of each operand.
    pub fn rows(&self) -> [u32; 2] {
        [self.epilogue.rows, self.epilogue.columns]
    }

    pub fn matrices(&self) -> u64 {
        u64::from(self.batch[0]) * u64::from(self.batch[1])
    }

    /// The distinct elements of the lhs (side 0) or the rhs.
    pub fn elements(&self, side: usize) -> u64 {
        let [outer, inner] = self.operands[side].batch(self.batch).map(u64::from);
        (u64::from(self.rows()[side]) * u64::from(self.depth)).saturating_mul(outer * inner)
    }

    /// The same work with the operands' roles exchanged: `out' = rhs * lhs'`.
    pub fn transposed(&self) -> Self {
        let mut epilogue = self.epilogue;
        for plane in [&mut epilogue.out, &mut epilogue.bias, &mut epilogue.residual] {
            plane.matrices = plane.matrices.transposed();
        }
        (epilogue.rows, epilogue.columns) = (epilogue.columns, epilogue.rows);
        epilogue.column_major = !epilogue.column_major;
        let gate = self.gate.map(|gate| Gate { side: 1 - gate.side, ..gate });
        let settled = self.settled.map(|side| 1 - side);
        Problem { operands: [self.operands[1], self.operands[0]], gate, settled, epilogue, ..*self }
    }

    /// Whether the output is plain f32 whose rows are whole pairs, each aligned to 8 bytes.
    pub fn has_paired_output(&self) -> bool {
        let out = self.epilogue.out;
        out.is_f32 && self.epilogue.is_plain() && self.has_runs(out, 2)
    }

    /// The output as TMA would see it, if it is halves that TMA can store. Its rows must end on 16
    /// bytes too, since a store clips no finer.
    pub fn tiled_output(&self) -> Option<MatrixView> {
        let MatrixOutput { out, rows, columns, .. } = self.epilogue;
        let operand = MatrixView::new(out.matrices, rows, columns, self.float.size());
        let is_dense = operand.aligned && !operand.mn_major && columns.is_multiple_of(8);
        (is_dense && !out.is_f32).then_some(operand)
    }

    /// The residual as TMA would see it, if there is one of halves, with rows of its own.
    pub fn tiled_residual(&self) -> Option<MatrixView> {
        let MatrixOutput { residual, rows, columns, .. } = self.epilogue;
        let view = MatrixView::new(residual.matrices, rows, columns, self.float.size());
        (residual.is_present() && !residual.is_f32 && view.aligned && !view.mn_major)
            .then_some(view)
    }

    /// Whether any bias is one row or one column of aligned vectors of halves, and TMA can load any residual.
    pub fn has_vector_addends(&self) -> bool {
        let MatrixOutput { bias, residual, .. } = self.epilogue;
        (!bias.is_present() || self.has_bias_per_column() || self.has_bias_per_row())
            && (self.tiled_residual().is_some() || !residual.is_present())
    }

    /// Whether there is a bias, which is such a column and no such row.
    pub fn has_bias_per_row(&self) -> bool {
        self.epilogue.bias.is_present()
            && !self.has_bias_per_column()
            && self.transposed().has_bias_per_column()
    }

    fn has_bias_per_column(&self) -> bool {
        let MatrixOutput { bias, rows, .. } = self.epilogue;
        !bias.is_f32 && self.has_runs(bias, 8) && (bias.matrices.row_stride == 0 || rows == 1)
    }

    /// Whether the rows of the output, the bias and the residual are whole, aligned runs of four.
    pub fn has_quads(&self) -> bool {
        let MatrixOutput { out, bias, residual, .. } = self.epilogue;
        [out, bias, residual]
            .into_iter()
            .all(|plane| !plane.is_present() || self.has_runs(plane, 4))
    }

    /// Whether a plane's rows are whole runs of `len` neighbours, each aligned to its size.
    fn has_runs(&self, plane: Plane, len: u64) -> bool {
        let Matrices { data, batch_strides, row_stride, column_stride } = plane.matrices;
        let [rows, columns] = self.rows().map(u64::from);
        let first = data.address() / if plane.is_f32 { 4 } else { 2 };
        let pitch = if rows > 1 { row_stride } else { 0 };
        let starts = first | pitch | batch_strides[0] | batch_strides[1] | columns;
        column_stride == 1 && starts.is_multiple_of(len)
    }
}
