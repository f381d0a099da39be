//! Recognises a copy as a batch of transpositions, and tiles it.

use smallvec::SmallVec;
use warpsmith_device::Global;
use warpsmith_kernels::index::{Divisor, Strided, merged_axes};
use warpsmith_kernels::tile::{Span, VECTOR_BYTES};
use warpsmith_kernels::transpose::{Params, Side};

use super::axes::Axis;
use super::tiles::{Placement, cut, even_cut, even_factor};
use crate::tensor::{Dims, Layout, MAX_RANK};

/// Smaller matrices leave a block idle, and the cache serves an element-by-element copy well.
const SMALLEST_MATRIX: usize = 512;

/// The size of a tile, and that of its rows in the output.
const TILE_BYTES: usize = 32 * 1024;
const ROW_BYTES: usize = 256;

/// `[batch.., rows, columns]` to `[batch.., columns, rows]`, with the last axis contiguous in each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Transposition {
    /// With their stride in the input.
    pub rows: Axis,
    /// With their stride in the output.
    pub columns: Axis,
    /// In the input and in the output, outermost first.
    pub batch: [SmallVec<[Axis; MAX_RANK]>; 2],
}

impl Transposition {
    /// The copy between two layouts of one shape, if it is a transposition worth tiling.
    pub fn of(from: &Layout, to: &Layout) -> Option<Self> {
        let mut order: Dims = (0..to.rank()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(to.strides()[axis]));
        let sorted = |values: &[usize]| order.iter().map(|&axis| values[axis]).collect::<Dims>();
        let [shape, from_strides, to_strides] =
            [to.shape(), from.strides(), to.strides()].map(sorted);

        let mut axes: SmallVec<[_; MAX_RANK]> =
            merged_axes(&shape, [&from_strides, &to_strides]).collect();
        let &(height, [row_stride, 1]) = axes.first()? else { return None };
        let at = axes.iter().position(|(_, [stride, _])| *stride == 1).filter(|&at| at != 0)?;
        let (width, [_, column_stride]) = axes.remove(at);
        let batch = |side: usize| {
            axes[1..]
                .iter()
                .rev()
                .map(|&(len, strides)| Axis { len, stride: strides[side] })
                .collect()
        };
        (row_stride != 0 && height * width >= SMALLEST_MATRIX && to.len() != 0).then(|| Self {
            rows: Axis { len: height, stride: row_stride },
            columns: Axis { len: width, stride: column_stride },
            batch: [batch(0), batch(1)],
        })
    }

    /// The number of matrices.
    pub fn matrices(&self) -> usize {
        self.batch[0].iter().map(|axis| axis.len).product()
    }

    /// The kernel's parameters, its number of blocks and its shared memory. The input at `from`
    /// spans `span` words.
    pub fn tiled<W>(&self, from: Global<W>, span: usize, to: Global<W>) -> (Params<W>, usize, u32) {
        let size = size_of::<W>();
        let (vector, capacity) = (VECTOR_BYTES as usize / size, TILE_BYTES / size);
        let (rows, columns) = (self.rows, self.columns);

        // Where one side is short, the tile grows along the other.
        let short_rows = rows.len.min(ROW_BYTES / size);
        let width = even_cut(columns.len, capacity / short_rows, vector);
        let dense_input = width == columns.len && rows.stride == width;
        let staged_width = if dense_input { width } else { width.max(2 * vector) };
        let height = even_cut(rows.len, (capacity / staged_width).max(short_rows), vector);

        let input = side(from, columns.len, width, rows, height, &self.batch[0]);
        let output = side(to, rows.len, height, columns, width, &self.batch[1]);
        let shared_pitch = if input.dense { width } else { input.patch.shared_pitch as usize };

        // Neighbouring threads read `vector` rows apart: the swizzle takes the lowest address bits
        // that differ between them. An odd pitch spreads them without it.
        let swizzle_bit = match even_factor(shared_pitch) {
            1 => u32::BITS - 1,
            factor => (factor as u32 * VECTOR_BYTES).max(128).ilog2(),
        };
        let shape: Dims = self.batch[0].iter().map(|axis| axis.len).collect();
        let strides =
            self.batch.each_ref().map(|axes| axes.iter().map(|axis| axis.stride).collect::<Dims>());
        let params = Params {
            from: input,
            span: Span::new(from, span),
            to: output,
            height: Divisor::new(height as u32),
            batch: Strided::new(&shape, [&strides[0], &strides[1]]),
            shared_pitch: shared_pitch as u32,
            swizzle_bit,
        };
        let blocks = self.matrices() * rows.len.div_ceil(height) * columns.len.div_ceil(width);
        let shared_bytes = ((height * shared_pitch + 2 * vector) * size).next_multiple_of(128);
        (params, blocks, shared_bytes as u32)
    }
}

/// A matrix of `rows` with `len` contiguous words each, in tiles of `height` by `tile`.
fn side<W>(
    first: Global<W>,
    len: usize,
    tile: usize,
    rows: Axis,
    height: usize,
    batch: &[Axis],
) -> Side<W> {
    let placement = Placement { address: first.address(), element_bytes: size_of::<W>() };
    let dense = tile == len && rows.stride == len;
    let patch = if dense {
        placement.run(height * len, 1)
    } else {
        let aligned = placement.aligns(placement.vector(), batch.iter().copied().chain([rows]));
        placement.patch(Axis { len: height, ..rows }, tile, 1, aligned)
    };
    Side { first, cut: cut(len, tile), pitch: rows.stride as u64, dense, patch }
}
