//! Recognises a copy as a batch of transpositions, and tiles it.

use smallvec::SmallVec;
use warpsmith_device::Global;
use warpsmith_kernels::index::{Divisor, Strided, merged_axes};
use warpsmith_kernels::staged::{BLOCKS, Span, VECTOR_BYTES};
use warpsmith_kernels::transpose::{Params, Side};

use super::patch::{Placement, cut, even_cut, even_factor, period};
use crate::limits::GpuLimits;
use crate::problem::axes::{Axes, Axis};
use crate::tensor::{Dims, Layout, MAX_RANK};

/// A smaller tile leaves its block idle, and the cache serves an element-by-element copy well.
const SMALLEST_TILE: usize = 512;

/// The length of a tile's rows in the output.
const ROW_BYTES: usize = 256;

/// The least that the L2 cache moves.
const SECTOR_BYTES: usize = 32;

/// `[batch.., rows, columns]` to `[batch.., columns, rows]`, with the last axis contiguous in each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Transposition {
    /// With their stride in the input.
    pub rows: Axis,
    /// With their stride in the output.
    pub columns: Axis,
    /// In the input and in the output, outermost first.
    pub batch: [Axes; 2],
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
        let found = Self {
            rows: Axis { len: height, stride: row_stride },
            columns: Axis { len: width, stride: column_stride },
            batch: [batch(0), batch(1)],
        };
        let fills_a_tile = found.stacked() * height * width >= SMALLEST_TILE;
        (row_stride != 0 && fills_a_tile && !to.is_empty()).then_some(found)
    }

    /// How many matrices lie one after another with no gap, on both sides.
    fn stacked(&self) -> usize {
        let Self { rows, columns, batch } = self;
        let follows =
            |axes: &Axes| axes.last().is_some_and(|axis| axis.stride == rows.len * columns.len);
        match batch[0].last() {
            Some(axis)
                if rows.stride == columns.len
                    && columns.stride == rows.len
                    && batch.iter().all(follows) =>
            {
                axis.len
            }
            _ => 1,
        }
    }

    /// The number of matrices.
    pub fn matrices(&self) -> usize {
        self.batch[0].iter().map(|axis| axis.len).product()
    }

    /// The kernel's parameters, its number of blocks and its shared memory. The input at `from`
    /// spans `span` words.
    pub fn tiled<W>(
        &self,
        from: Global<W>,
        span: usize,
        to: Global<W>,
        gpu: &GpuLimits,
    ) -> (Params<W>, usize, u32) {
        let size = size_of::<W>();
        let tile_bytes = 1 << gpu.block_share(BLOCKS).ilog2();
        let (vector, capacity) = (VECTOR_BYTES as usize / size, tile_bytes / size);
        let sector = SECTOR_BYTES / size;
        let (rows, columns) = (self.rows, self.columns);

        // Where one side is short, the tile grows along the other.
        let short_rows = rows.len.min(ROW_BYTES / size);
        let width = even_cut(columns.len, capacity / short_rows, vector);
        let dense_input = width == columns.len && rows.stride == width;
        let staged_width = if dense_input { width } else { width.max(2 * vector) };
        let height = even_cut(rows.len, (capacity / staged_width).max(short_rows), sector);

        let depth = self.stacked().min(capacity / (rows.len * columns.len)).max(1);
        let (stack, batch) = match depth {
            1 => (1, self.batch.each_ref().map(|axes| &axes[..])),
            _ => (self.stacked(), self.batch.each_ref().map(|axes| &axes[..axes.len() - 1])),
        };

        let mut output = side(to, rows.len, height, columns, depth * width, batch[1]);
        let on_sectors = to.address().is_multiple_of(SECTOR_BYTES as u64)
            && batch[1].iter().chain([&columns]).all(|axis| axis.stride.is_multiple_of(sector));
        let overlap = if on_sectors || height == rows.len { 0 } else { sector - 1 };
        if overlap != 0 {
            output.patch.strands =
                placement(to).strands(width, height / vector, period(sector, columns.stride));
        }
        let staged_rows = depth * height + overlap;
        let input = side(from, columns.len, width, rows, staged_rows, batch[0]);
        let shared_pitch = if input.dense { width } else { input.patch.shared_pitch as usize };

        // Neighbouring threads read `vector` rows apart: the swizzle takes the lowest address bits
        // that differ between them. An odd pitch spreads them without it.
        let swizzle_bit = match even_factor(shared_pitch) {
            1 => u32::BITS - 1,
            factor => (factor as u32 * VECTOR_BYTES).max(128).ilog2(),
        };
        let shape: Dims = batch[0].iter().map(|axis| axis.len).collect();
        let strides = batch.map(|axes| axes.iter().map(|axis| axis.stride).collect::<Dims>());
        let params = Params {
            from: input,
            span: Span::new(from, span),
            to: output,
            height: Divisor::new(height as u32),
            overlap: overlap as u32,
            stack: cut(stack, depth),
            area: Divisor::new((height * width) as u32),
            batch: Strided::new(&shape, [&strides[0], &strides[1]]),
            shared_pitch: shared_pitch as u32,
            swizzle_bit,
        };
        let stacks = self.matrices() / stack * stack.div_ceil(depth);
        let blocks = stacks * rows.len.div_ceil(height) * columns.len.div_ceil(width);
        let shared_bytes = ((staged_rows * shared_pitch + 2 * vector) * size).next_multiple_of(128);
        (params, blocks, shared_bytes as u32)
    }
}

fn placement<W>(first: Global<W>) -> Placement {
    Placement::at::<W>(first.address())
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
    let placement = placement(first);
    let dense = tile == len && rows.stride == len;
    let patch = if dense {
        placement.run(height * len, 1)
    } else {
        let aligned = placement.aligns(batch.iter().chain([&rows]));
        placement.patch(Axis { len: height, ..rows }, tile, 1, aligned)
    };
    Side { first, cut: cut(len, tile), pitch: rows.stride as u64, dense, patch }
}
