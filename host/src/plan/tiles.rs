//! The tiles in which a GPU works through [`Lines`].

use warpsmith_device::Global;
use warpsmith_kernels::index::{Divisor, Strided};
use warpsmith_kernels::tile::{
    Cut, EXCHANGE_BYTES, Patch, QUAD, Run, Source, Span, Strands, THREADS, Teams, Tiling,
    VECTOR_BYTES,
};

use super::axes::{Axis, Lines};
use crate::backend::GpuLimits;
use crate::tensor::Dims;
use crate::{Element, Tensor};

/// A warp, and the bytes that the banks of shared memory serve at once.
const WARP: usize = 32;
const BANK_BYTES: usize = 128;

/// Below this, a tile is not worth a block even if multiprocessors stand idle.
const SMALLEST_TILE_BYTES: usize = 4096;

/// Bounds on a tile.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    /// The shared memory that it may take.
    pub bytes: usize,
    /// Lines that lie across memory are cut rather than read in runs shorter than this.
    pub run_bytes: usize,
}

impl Budget {
    /// The tile of which `blocks` fit on a multiprocessor of an H100.
    pub const fn sharing(blocks: usize, run_bytes: usize) -> Self {
        Self { bytes: (228 / blocks - 1) * 1024 - EXCHANGE_BYTES as usize, run_bytes }
    }
}

/// Where a tensor's elements are, as far as alignment goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    /// The address of the first.
    pub address: u64,
    /// The size of each.
    pub element_bytes: usize,
}

impl Placement {
    pub fn of<T: Element>(tensor: &Tensor<T>) -> Self {
        Self { address: tensor.address(), element_bytes: size_of::<T>() }
    }

    /// The elements in a vector.
    pub fn vector(self) -> usize {
        VECTOR_BYTES as usize / self.element_bytes
    }

    /// Whether every position along `axes` starts a group of `elements`.
    pub fn aligns(self, elements: usize, axes: impl IntoIterator<Item = Axis>) -> bool {
        self.address.is_multiple_of((elements * self.element_bytes) as u64)
            && axes.into_iter().all(|axis| axis.len == 1 || axis.stride.is_multiple_of(elements))
    }

    /// The patch of a single run.
    pub fn run(self, len: usize, step: usize) -> Patch {
        self.patch(Axis { len: 1, stride: 0 }, len, step, false)
    }

    /// The patch of `runs`, of `len` elements each that are `step` apart.
    pub fn patch(self, runs: Axis, len: usize, step: usize, aligned: bool) -> Patch {
        let vector = self.vector();
        let (room, remainder) = match aligned || step != 1 {
            true => (len, 0),
            false => (len + vector - 1, runs.stride % vector),
        };
        // Runs this many apart have the same alignment.
        let period = vector / even_factor(remainder | vector);
        Patch {
            pitch: runs.stride as u64,
            step: step as u64,
            shared_pitch: ((room - remainder).next_multiple_of(vector) + remainder) as u32,
            strands: strands(runs.len, room.div_ceil(vector), period, vector),
        }
    }
}

/// Strands down the `runs` or along their `vectors`, whichever are longer.
fn strands(runs: usize, vectors: usize, period: usize, vector: usize) -> Strands {
    let threads = THREADS as usize;
    let down = (threads / vectors / period).max(1) * period;
    let across = vectors.min((threads / runs.next_power_of_two()).max(WARP));
    let (across, down, run_step, index_step) = match runs * across > vectors * down {
        true => (vectors, down, down, 0),
        false => (across, runs, 0, across * vector),
    };
    let [down, run_step, index_step] = [down, run_step, index_step].map(|n| n as u32);
    Strands { across: Divisor::new(across as u32), down, run_step, index_step }
}

/// The tiling of some lines.
#[derive(Clone, Debug)]
pub(crate) struct Tiles {
    pub tiling: Tiling,
    pub blocks: usize,
    pub shared_bytes: u32,
    lines: Lines,
    placement: Placement,
    patch: Patch,
}

impl Tiles {
    /// The largest tiles within `budget` that still give every multiprocessor work.
    pub fn new(lines: &Lines, placement: Placement, budget: Budget, gpu: &GpuLimits) -> Self {
        let (size, vector) = (placement.element_bytes, placement.vector());
        let (outer, Lines { along, inner, .. }) = (innermost(&lines.outer), lines);
        let capacity = budget.bytes.min((gpu.shared_bytes - EXCHANGE_BYTES) as usize) / size;
        let share = (lines.count() * along.len).div_ceil(2 * gpu.multiprocessors as usize);
        let fill = share.max(SMALLEST_TILE_BYTES / size).min(capacity);
        // A lone run needs room for the vectors that its ends are part of.
        let capacity = capacity - 2 * vector;
        let shortest_run = budget.run_bytes / size;

        let slab = along.join(*inner);
        let slabs = slab.is_some()
            && (inner.len < 2 * shortest_run || along.len * inner.len <= fill.min(capacity));
        let mut tile = [1, 1, inner.len];
        let run = if slabs {
            tile[1] = even_cut(along.len, capacity / inner.len, vector);
            if tile[1] == along.len && slab.is_some_and(|slab| outer.join(slab).is_some()) {
                tile[0] = fill.min(capacity) / (along.len * inner.len);
                Run::Tile
            } else {
                let pitch = patch(lines, placement, Run::Slab, tile).shared_pitch as usize;
                tile[0] = fill.min(capacity) / pitch;
                Run::Slab
            }
        } else {
            let roomy = (fill.min(capacity) / along.len).saturating_sub(2 * vector);
            tile[2] = even_cut(inner.len, roomy.max(shortest_run), vector);
            let pitch = patch(lines, placement, Run::Inner, tile).shared_pitch as usize;
            tile[1] = even_cut(along.len, capacity / pitch, 1);
            Run::Inner
        };
        tile[0] = tile[0].clamp(1, outer.len);
        Self::of_size(lines, placement, run, tile)
    }

    fn of_size(lines: &Lines, placement: Placement, run: Run, tile: [usize; 3]) -> Self {
        let patch = patch(lines, placement, run, tile);
        let (pitch, [outer, along, inner]) = (patch.shared_pitch as usize, tile);
        let (runs, shared_strides) = match run {
            Run::Inner => (along, [0, pitch]),
            Run::Slab => (outer, [pitch, inner]),
            Run::Tile => (1, [along * inner, inner]),
        };
        let packed = run != Run::Inner
            && inner == 1
            && (along >= 16 * QUAD as usize
                || placement.aligns(QUAD as usize, lines.outer.clone()));

        let lens = [innermost(&lines.outer).len, lines.along.len, lines.inner.len];
        let batches = lines.outer_len() / lens[0];
        let blocks = batches * (0..3).map(|i| lens[i].div_ceil(tile[i])).product::<usize>();
        let [outer, along, inner] = [0, 1, 2].map(|i| cut(lens[i], tile[i]));
        let tiling = Tiling {
            outer,
            along,
            inner,
            width: Divisor::new(inner.tile),
            run,
            shared_strides: shared_strides.map(|stride| stride as u32),
            packed,
            teams: teams(run, tile, shared_strides[0], packed, placement.element_bytes),
        };
        let tile_bytes = (runs * pitch + placement.vector()) * placement.element_bytes;
        let shared_bytes = EXCHANGE_BYTES + tile_bytes as u32;
        Self { tiling, blocks, shared_bytes, lines: lines.clone(), placement, patch }
    }

    /// The number of pieces that a line is cut into.
    pub fn pieces(&self) -> usize {
        self.lines.along.len.div_ceil(self.tiling.along.tile as usize)
    }

    /// The input, which starts at `first`.
    pub fn source<T>(&self, first: Global<T>) -> Source<T> {
        let Lines { outer, along, inner } = &self.lines;
        let batch = &outer[..outer.len().saturating_sub(1)];
        let (shape, strides): (Dims, Dims) =
            batch.iter().map(|axis| (axis.len, axis.stride)).unzip();
        Source {
            first,
            span: Span::new(first, self.lines.span()),
            batch: Strided::new(&shape, [&strides]),
            strides: [innermost(outer), *along, *inner].map(|axis| axis.stride as u64),
            patch: self.patch,
        }
    }

    /// How a tile lies in a contiguous tensor of the input's shape.
    pub fn contiguous_patch(&self) -> Patch {
        let Tiling { outer, along, inner, run, .. } = self.tiling;
        let lines =
            Lines::contiguous(self.lines.outer_len(), along.len as usize, inner.len as usize);
        let placement = Placement { address: 0, ..self.placement };
        let patch =
            patch(&lines, placement, run, [outer, along, inner].map(|cut| cut.tile as usize));
        Patch { shared_pitch: self.patch.shared_pitch, ..patch }
    }
}

/// An axis of `len` in tiles of `tile`. So many tiles that their number is clamped need more blocks
/// than a grid has, and the launch refuses them.
pub(crate) fn cut(len: usize, tile: usize) -> Cut {
    let tiles = len.div_ceil(tile).min(Divisor::LIMIT as usize);
    Cut { len: len as u64, tile: tile as u32, tiles: Divisor::new(tiles as u32) }
}

/// The tile length that cuts `len` most evenly into as few tiles as possible of at most `most`, and
/// is all of `len` or a multiple of `unit`.
pub(crate) fn even_cut(len: usize, most: usize, unit: usize) -> usize {
    if len <= most {
        return len;
    }
    len.div_ceil(len.div_ceil(most / unit * unit)).next_multiple_of(unit)
}

fn innermost(axes: &[Axis]) -> Axis {
    axes.last().copied().unwrap_or(Axis::UNIT)
}

fn patch(
    lines: &Lines,
    placement: Placement,
    run: Run,
    [outer, along, inner]: [usize; 3],
) -> Patch {
    let step = lines.step();
    let aligns = |more: Option<Axis>| {
        placement.aligns(placement.vector(), lines.outer.iter().copied().chain(more))
    };
    match run {
        Run::Inner => placement.patch(
            Axis { len: along, ..lines.along },
            inner,
            step,
            aligns(Some(lines.along)),
        ),
        Run::Slab => placement.patch(
            Axis { len: outer, ..innermost(&lines.outer) },
            along * inner,
            step,
            aligns(None),
        ),
        Run::Tile => placement.run(outer * along * inner, step),
    }
}

/// Teams that keep the block's threads busy, and a warp's reads in different banks.
fn teams(
    run: Run,
    [outer, along, inner]: [usize; 3],
    outer_stride: usize,
    packed: bool,
    element_bytes: usize,
) -> Teams {
    let threads = THREADS as usize;
    let access = if packed { QUAD as usize } else { 1 };
    let busy = (threads / (outer * inner)).min(along.div_ceil(access));

    // Slabs whose stride has a large even factor start in the same banks, so a warp must go deep
    // into a few of them and not touch many. A two-way conflict is not noticed.
    let period = even_factor(outer_stride * element_bytes).min(BANK_BYTES);
    let spread = if outer > 1 { period / (2 * inner * access * element_bytes) } else { 1 };
    let size = 1 << busy.max(spread.min(along)).max(1).ilog2();

    let neighbours = if run == Run::Inner || inner >= WARP { WARP } else { even_factor(inner) };
    Teams::new(size as u32, neighbours.min(threads / size) as u32)
}

/// The largest power of two that divides `n`.
pub(crate) fn even_factor(n: usize) -> usize {
    n & n.wrapping_neg()
}
