//! From any batch axes to launches of two.

use smallvec::SmallVec;
use warpsmith_device::Global;
use warpsmith_kernels::index::merged_axes;
use warpsmith_kernels::matmul::{Matrices, MatrixOutput, Plane};

use crate::DType;
use crate::plan::matmul::{Gate, MatrixView, Problem};
use crate::problem::matmul::{Call, Epilogue, MAX_SIZE, split_matrix};
use crate::tensor::{Layout, MAX_RANK};

/// The lhs, the rhs, the output, the bias and the residual.
const TENSORS: usize = 5;
const RHS: usize = 1;
const OUT: usize = 2;

/// A size, and each tensor's stride.
type BatchAxis = (usize, [usize; TENSORS]);

/// A matmul with its batch axes merged as far as they go.
pub(super) struct Batched {
    /// Each tensor's first element, null if it is absent, and its type.
    tensors: [(Global<u8>, DType); TENSORS],
    /// Each tensor's steps to its next row and its next column.
    strides: [[usize; 2]; TENSORS],
    /// M, N and K.
    sizes: [usize; 3],
    /// The longest first. A launch takes two, and the host counts through the rest.
    axes: SmallVec<[BatchAxis; 2]>,
    gate: Option<Gate>,
    /// Whether no kernel that may still be running writes the rhs, or the weights that gate it.
    is_settled: bool,
}

impl Batched {
    /// The layouts all have the same batch axes, and the first three are present.
    pub fn new(
        tensors: [(Global<u8>, DType); TENSORS],
        layouts: [Option<&Layout>; TENSORS],
    ) -> Self {
        let [lhs, rhs] =
            [layouts[0], layouts[RHS]].map(|layout| layout.expect("operands are present"));
        let ((batch, [m, k]), (_, [n, _])) = (split_matrix(lhs), split_matrix(rhs));
        let all_strides = layouts.map(|layout| layout.map_or(&[0; MAX_RANK][..], Layout::strides));
        let strides = all_strides.map(|strides| [strides[batch.len()], strides[batch.len() + 1]]);
        let mut batched = Batched {
            tensors,
            strides,
            sizes: [m, n, k],
            axes: SmallVec::new(),
            gate: None,
            is_settled: false,
        };
        merged_axes(batch, all_strides).for_each(|axis| batched.axes.push(axis));
        batched.fold_into_rows();
        batched.axes.sort_by_key(|&(size, _)| std::cmp::Reverse(size));
        while batched.axes.len() < 2 {
            batched.axes.push((1, [0; TENSORS]));
        }
        batched
    }

    /// Matrices that meet the same rhs and lie end to end are one tall matrix, with fuller tiles.
    fn fold_into_rows(&mut self) {
        let (m, stacked) = (self.sizes[0], || (0..TENSORS).filter(|&tensor| tensor != RHS));
        let Some(&(size, strides)) = self.axes.first() else { return };
        let follow_on =
            m == 1 || stacked().all(|tensor| strides[tensor] == m * self.strides[tensor][0]);
        if strides[RHS] == 0 && follow_on && m * size <= MAX_SIZE {
            stacked().for_each(|tensor| self.strides[tensor][0] = strides[tensor] / m);
            self.sizes[0] *= size;
            self.axes.remove(0);
        }
    }

    /// The same, gated by any weights that start at `up` and lie as the rhs does.
    pub fn with_weights(self, up: Option<Global<u8>>, is_settled: bool) -> Self {
        let distance = |up: Global<u8>| up.address().wrapping_sub(self.tensors[RHS].0.address());
        Batched {
            gate: up.map(|up| Gate { side: RHS, distance: distance(up) }),
            is_settled,
            ..self
        }
    }

    /// One for each launch.
    pub fn problems(&self, call: &Call<'_>) -> impl Iterator<Item = Problem> {
        let &Call { epilogue: &Epilogue { scale, activation, .. }, precision, rectifies, .. } =
            call;
        let [m, n, k] = self.sizes.map(|size| size as u32);
        let float = self.tensors[0].1.float_type().expect("a product takes floats");
        let [out_row, out_column] = self.strides[OUT];
        let column_major = n == 1 || (m > 1 && out_row < out_column);
        // A size that does not fit has too many tiles, and is refused for that.
        let batch = [1, 0].map(|axis| u32::try_from(self.axes[axis].0).unwrap_or(u32::MAX));
        let launches: usize = self.axes[2..].iter().map(|&(size, _)| size).product();
        (0..launches).map(move |launch| {
            let [lhs, rhs, out, bias, residual] =
                std::array::from_fn(|tensor| self.plane(tensor, launch));
            Problem {
                float,
                precision,
                operands: [
                    MatrixView::new(lhs.matrices, m, k, float.size()),
                    MatrixView::new(rhs.matrices, n, k, self.tensors[RHS].1.size()),
                ],
                gate: self.gate,
                settled: self.is_settled.then_some(RHS),
                epilogue: MatrixOutput {
                    out,
                    bias,
                    residual,
                    slice_stride: 0,
                    rows: m,
                    columns: n,
                    scale,
                    activation,
                    column_major,
                    stores_pairs: false,
                },
                rectifies,
                depth: k,
                batch,
            }
        })
    }

    /// One tensor's matrices in one launch.
    #[inline]
    fn plane(&self, tensor: usize, mut launch: usize) -> Plane {
        let (mut data, dtype) = self.tensors[tensor];
        for (size, strides) in &self.axes[2..] {
            data = data.add(launch % size * strides[tensor] * dtype.size());
            launch /= size;
        }
        let [row_stride, column_stride] = self.strides[tensor].map(|stride| stride as u64);
        let batch_strides = [1, 0].map(|axis| self.axes[axis].1[tensor] as u64);
        Plane {
            matrices: Matrices { data, batch_strides, row_stride, column_stride },
            is_f32: dtype == DType::F32,
        }
    }
}
