//! The tiles in which a GPU works through [`Lines`].

use warpsmith_device::{Global, warp};
use warpsmith_kernels::index::{Divisor, Strided};
use warpsmith_kernels::staged::{
    EXCHANGE_BYTES, LineSource, Patch, Run, Span, THREADS, Teams, Tiling,
};

use super::patch::{Placement, cut, even_cut, even_factor};
use crate::Grid;
use crate::limits::GpuLimits;
use crate::problem::axes::{Axis, Lines};
use crate::tensor::Dims;

/// The bytes that the banks of shared memory serve at once.
const BANK_BYTES: usize = 128;

/// Below this, a tile is not worth a block even if multiprocessors stand idle.
const SMALLEST_TILE_BYTES: usize = 4096;

/// Two sectors: what the memory reads in any case.
const SHORTEST_RUN_BYTES: usize = 64;

/// From this many vectors on, a line gains more from them than it loses on its head and tail.
const LONG_LINE_VECTORS: usize = 12;

/// Bounds on a tile.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    /// This many must fit in a multiprocessor's shared memory.
    blocks: u32,
    /// Lines that lie across memory are cut rather than read in runs shorter than this.
    run_bytes: usize,
}

impl Budget {
    pub const fn sharing(blocks: u32, run_bytes: usize) -> Self {
        Self { blocks, run_bytes }
    }

    fn bytes(self, gpu: &GpuLimits) -> usize {
        (gpu.block_share(self.blocks) - EXCHANGE_BYTES) as usize
    }
}

/// The size of a tile along each axis, and which of them form a run.
#[derive(Clone, Copy, Debug)]
struct Size {
    outer: usize,
    along: usize,
    inner: usize,
    run: Run,
}

impl Size {
    /// The largest within `budget` that still gives every multiprocessor work.
    fn choose(lines: &Lines, placement: Placement, budget: Budget, gpu: &GpuLimits) -> Self {
        let (bytes, vector) = (placement.element_bytes, placement.vector());
        let (outer, along, inner) = (innermost(&lines.outer), lines.along, lines.inner);
        // Less the vectors that the ends of the tile are part of.
        let capacity = budget.bytes(gpu) / bytes - 3 * vector;
        let share = (lines.count() * along.len).div_ceil(2 * gpu.multiprocessors as usize);
        let fill = share.clamp(SMALLEST_TILE_BYTES / bytes, capacity);
        let shortest_run = budget.run_bytes / bytes;
        let pitch = |size: Self| size.patch(lines, placement).shared_pitch as usize;

        let Some(slab) =
            along.join(inner).filter(|slab| inner.len < 2 * shortest_run || slab.len <= fill)
        else {
            let misaligned = !placement.aligns(lines.outer.iter().chain([&along]));
            let narrowest = match shortest_run {
                // A small problem waits for its slowest block, and not for memory.
                _ if fill < capacity => SHORTEST_RUN_BYTES / bytes,
                // A misaligned run touches one vector more. Sixteen in all divide among the threads.
                run if misaligned && run == 16 * vector => run - vector,
                run => run,
            };
            let widest = (fill / along.len).saturating_sub(2 * vector).max(narrowest);
            let size = Self {
                outer: 1,
                along: 1,
                inner: even_cut(inner.len, widest, vector),
                run: Run::Inner,
            };
            return Self { along: even_cut(along.len, capacity / pitch(size), 1), ..size };
        };

        let piece = even_cut(along.len, capacity / inner.len, vector);
        let size = Self { outer: 1, along: piece, inner: inner.len, run: Run::Slab };
        if piece < along.len {
            size
        } else if outer.join(slab).is_some() && !crowds_banks(slab.len, placement) {
            Self { outer: (fill / slab.len).clamp(1, outer.len), run: Run::Tile, ..size }
        } else {
            Self { outer: (fill / pitch(size)).clamp(1, outer.len), ..size }
        }
    }

    fn patch(self, lines: &Lines, placement: Placement) -> Patch {
        let (step, slab) = (lines.step(), self.along * self.inner);
        match self.run {
            Run::Inner => {
                let aligned = placement.aligns(lines.outer.iter().chain([&lines.along]));
                placement.patch(Axis { len: self.along, ..lines.along }, self.inner, step, aligned)
            }
            Run::Slab => {
                let runs = Axis { len: self.outer, ..innermost(&lines.outer) };
                let mut patch = placement.patch(runs, slab, step, placement.aligns(&lines.outer));
                if crowds_banks(patch.shared_pitch as usize, placement) {
                    patch.shared_pitch += placement.vector() as u32;
                }
                patch
            }
            Run::Tile => placement.run(self.outer * slab, step),
        }
    }

    /// Teams that keep the block's threads busy, and a warp's reads in different banks. A thread
    /// reads `access` elements at a time.
    fn teams(self, outer_stride: usize, access: usize, element_bytes: usize) -> Teams {
        let (threads, warp) = (THREADS as usize, warp::SIZE as usize);
        let busy = (threads / (self.outer * self.inner)).min(self.along.div_ceil(access));

        // Slabs whose stride has a large even factor start in the same banks, so a warp must go
        // deep into a few of them and not touch many. A two-way conflict is not noticed.
        let period = even_factor(outer_stride * element_bytes).min(BANK_BYTES);
        let deep =
            if self.outer > 1 { period / (2 * self.inner * access * element_bytes) } else { 1 };
        let size = 1 << busy.max(deep.min(self.along)).max(1).ilog2();

        let neighbours = if self.run == Run::Inner || self.inner >= warp {
            warp
        } else {
            even_factor(self.inner)
        };
        Teams::new(size as u32, neighbours.min(threads / size) as u32)
    }
}

/// Whether slabs `stride` apart start in so few banks, and are so short, that a vector of padding
/// between them is cheaper than teams large enough to avoid the conflicts.
fn crowds_banks(stride: usize, placement: Placement) -> bool {
    let bytes = stride * placement.element_bytes;
    bytes.is_multiple_of(BANK_BYTES / 2) && bytes <= 16 * BANK_BYTES
}

fn innermost(axes: &[Axis]) -> Axis {
    axes.last().copied().unwrap_or(Axis::UNIT)
}

/// The tiling of some lines.
#[derive(Clone, Debug)]
pub(crate) struct Tiles {
    pub tiling: Tiling,
    pub shared_bytes: u32,
    /// The number of pieces that a line is cut into.
    pub pieces: usize,
    /// A block for each tile.
    pub grid: Grid,
    /// How a tile lies in a new contiguous tensor of the input's shape.
    pub contiguous_patch: Patch,
    patch: Patch,
    span: usize,
    batch: Strided<1>,
    strides: [u64; 3],
}

impl Tiles {
    pub fn new(lines: &Lines, placement: Placement, budget: Budget, gpu: &GpuLimits) -> Self {
        let size = Size::choose(lines, placement, budget, gpu);
        let patch = size.patch(lines, placement);
        let (pitch, vector) = (patch.shared_pitch as usize, placement.vector());
        let (runs, shared_strides) = match size.run {
            Run::Inner => (size.along, [0, pitch]),
            Run::Slab => (size.outer, [pitch, size.inner]),
            Run::Tile => (1, [size.along * size.inner, size.inner]),
        };
        let fewest_vectors = if placement.aligns(&lines.outer) { 1 } else { LONG_LINE_VECTORS };
        let packed =
            size.run != Run::Inner && size.inner == 1 && size.along >= fewest_vectors * vector;
        let tiling = Tiling {
            outer: cut(innermost(&lines.outer).len, size.outer),
            along: cut(lines.along.len, size.along),
            inner: cut(lines.inner.len, size.inner),
            width: Divisor::new(size.inner as u32),
            run: size.run,
            shared_strides: shared_strides.map(|stride| stride as u32),
            packed,
            teams: size.teams(
                shared_strides[0],
                if packed { vector } else { 1 },
                placement.element_bytes,
            ),
        };
        let shared_bytes =
            EXCHANGE_BYTES + ((runs * pitch + vector) * placement.element_bytes) as u32;

        let (outer, pieces) = (innermost(&lines.outer), lines.along.len.div_ceil(size.along));
        let slabs = lines.outer_len() / outer.len * outer.len.div_ceil(size.outer);
        let blocks = slabs * pieces * lines.inner.len.div_ceil(size.inner);
        let batch = &lines.outer[..lines.outer.len().saturating_sub(1)];
        let (shape, strides): (Dims, Dims) =
            batch.iter().map(|axis| (axis.len, axis.stride)).unzip();
        let contiguous = Lines::contiguous(lines.outer_len(), lines.along.len, lines.inner.len);
        let contiguous_patch = size.patch(&contiguous, Placement { aligned: true, ..placement });
        Self {
            tiling,
            shared_bytes,
            pieces,
            grid: Grid::new(blocks).shared(shared_bytes).overlap_previous(),
            contiguous_patch: Patch { shared_pitch: patch.shared_pitch, ..contiguous_patch },
            patch,
            span: lines.span(),
            batch: Strided::new(&shape, [&strides]),
            strides: [outer, lines.along, lines.inner].map(|axis| axis.stride as u64),
        }
    }

    /// The input, which starts at `first`.
    pub fn source<T>(&self, first: Global<T>) -> LineSource<T> {
        let Self { batch, strides, patch, .. } = *self;
        LineSource { first, span: Span::new(first, self.span), batch, strides, patch }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Arch;

    /// Long lines fill their budget, which no fixed size would do on all of these cards.
    #[test]
    fn the_budgeted_blocks_fill_a_multiprocessor_of_each_card() {
        let smallest = Arch::ALL.iter().map(|&arch| GpuLimits::smallest(arch, 80));
        let lines = Lines::contiguous(1024, 1 << 20, 1);
        for gpu in smallest.chain([GpuLimits::a100()]) {
            for blocks in [2, 3, 4, 6] {
                let budget = Budget::sharing(blocks, 128);
                let tiles = Tiles::new(&lines, Placement::at::<f32>(0), budget, &gpu);
                let (used, room) =
                    (blocks * (tiles.shared_bytes + 1024), gpu.multiprocessor_shared_bytes);
                assert!(
                    (room / 10 * 9..=room).contains(&used),
                    "{blocks} blocks take {used} bytes on {gpu:?}"
                );
            }
        }
    }
}
