//! Writes the GEMM's operands in the order that its kernels read them, both in one launch.

use bytemuck::{Pod, Zeroable};
use warpsmith_device::dispatch::FloatType;
use warpsmith_device::math::round_tf32;
use warpsmith_device::{
    Float, Global, Param, bf16, f16, grid, kernel, rolled, thread, warm_parameters, warp,
};

use super::{Chunk, Fold, Input, Lattice, MAX_BANDS, Weight, chunk_channels, digits};
use crate::index::Divisor;
use crate::math::each;

/// Threads in a block.
pub const THREADS: u32 = 256;
/// Slabs of one point that a thread packs.
pub const INPUT_SLABS: u32 = 2;

/// The weights of one [`Band`](super::Band). A thread packs one chunk.
#[repr(C, align(16))]
#[derive(Clone, Copy)]
pub struct BandWeights {
    /// A thread's index has these digits, the lowest first: the tap, the line, the row of a block, the chunk
    /// of depth and the block. What is left is the group. So a warp reads few runs of the tensor.
    pub digits: [Divisor; 5],
    /// The number of phases.
    pub phases: Divisor,
    /// The number of phases along a row of the output.
    pub phases_across: Divisor,
    /// Rows of a group.
    pub rows: u32,
    /// Where the first phase's first tap lies in the filter.
    pub first_tap: [u32; 2],
    /// The lines from this one on lack their last tap.
    pub full_lines: u32,
    /// The chunk at which its packed weights start.
    pub first_chunk: u32,
    /// The number of chunks.
    pub chunks: u32,
    /// Thread blocks of the launch's earlier bands.
    pub first_block: u32,
}

// SAFETY: a `BandWeights` is 28 words with no padding, and any bits in them are harmless.
unsafe impl Zeroable for BandWeights {}
// SAFETY: as above.
unsafe impl Pod for BandWeights {}
const _: () = assert!(size_of::<BandWeights>() == 28 * 4);

/// The weights of a launch's bands.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Weights {
    /// The bands; those not in use have a `first_block` that no block reaches.
    pub bands: [BandWeights; MAX_BANDS],
    /// The tensor.
    pub from: Weight,
    /// The packed weights.
    pub to: Global<Chunk>,
    /// Input channels of a group.
    pub inputs: u32,
    /// Rows of the filter. The lines after so many start a column further.
    pub filter_rows: Divisor,
    /// How far down the next line is in the filter.
    pub line_step: i32,
    /// How far the next tap of a line is.
    pub tap_step: i32,
    /// How taps became channels, if it did.
    pub fold: Option<Fold>,
    /// Whether the order is that for the FMA units: by channel, within each 16 rows.
    pub for_fma: bool,
    /// Whether f32 values are rounded to TF32.
    pub tf32: bool,
    /// Thread blocks of all bands. They come first in the grid.
    pub blocks: u32,
}

/// The input, to be packed by group, plane, row of chunks and point.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Inputs<T> {
    /// The tensor.
    pub from: Input<T>,
    /// Its points.
    pub lattice: Lattice,
    /// The packed input.
    pub to: Global<Chunk>,
    /// Points of each row there: whole warps.
    pub points: u32,
    /// The chunks of a point that stay together: 1, or for the copy engine 4 or 8.
    pub row_chunks: Divisor,
    /// Slabs of a group.
    pub slabs: u32,
    /// A block's index has these digits, the lowest first: its slabs, the plane down, the plane
    /// across and the group. What is left picks its points.
    pub digits: [Divisor; 4],
}

/// The parameters of [`conv_pack`].
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Params<T> {
    /// What the first blocks pack.
    pub weights: Weights,
    /// What the others pack.
    pub inputs: Option<Inputs<T>>,
}

/// Packs weights, an input, or both. A thread finds its place before it waits for the previous kernel.
#[kernel(threads = THREADS, min_blocks = 4, tiers = [Sm75, Sm90a], for T in [f32, f16, bf16])]
pub fn conv_pack<T: Float>(p: &Params<T>) {
    grid::release_next();
    warm_parameters(p);
    let block = thread::block_idx_x();
    if block < p.weights.blocks {
        let mut index = 0u32;
        for later in 1..MAX_BANDS {
            index += u32::from(block >= p.weights.bands[later].first_block);
        }
        let band = Param::of(p, &p.weights.bands).at(index).load();
        let chunk = (block - band.first_block) * THREADS + thread::thread_idx();
        match T::FLOAT_TYPE {
            _ if chunk >= band.chunks => {}
            FloatType::F16 | FloatType::BF16 => p.weights.pack::<T, 8>(&band, chunk),
            FloatType::F32 => p.weights.pack::<T, 4>(&band, chunk),
        }
    } else if let Some(inputs) = &p.inputs {
        inputs.pack(block - p.weights.blocks);
    }
}

impl Weights {
    #[inline(always)]
    fn pack<T: Float, const WIDTH: usize>(&self, band: &BandWeights, index: u32) {
        let ([tap, line, own_row, chunk, block], group) = digits(&band.digits, index);
        let [taps, lines, block_rows, chunks, blocks] =
            [0, 1, 2, 3, 4].map(|i| band.digits[i].get());
        let row = block * block_rows + own_row;
        let (output, phase) = band.phases.div_rem(row);
        let (down, across) = band.phases_across.div_rem(phase);
        let (plane, filter_row) = self.filter_rows.div_rem(line);
        let y = (band.first_tap[0] + down).wrapping_add_signed(filter_row as i32 * self.line_step);
        let x = band.first_tap[1] + across + plane;
        let x = x.wrapping_add_signed((tap as i32).wrapping_mul(self.tap_step));

        let input = chunk * chunk_channels::<T>();
        let exists = row < band.rows && tap + u32::from(line >= band.full_lines) < taps;
        let count = if exists { self.inputs.saturating_sub(input) } else { 0 };
        let (first, step, count) = match &self.fold {
            None => (self.from.offset(group, output, input, [y, x]), self.from.strides[2], count),
            Some(fold) => {
                let (line, x) = fold.chunk::<T>(chunk);
                let (input, down) = fold.rows.div_rem(line);
                let count = if exists && line < fold.lines { fold.columns - x } else { 0 };
                (self.from.offset(group, output, input, [y + down, x]), self.from.strides[4], count)
            }
        };
        grid::wait_for_previous();
        let mut values = self.from.values.weights::<T, WIDTH>(first, step, count);
        if size_of::<T>() == 4 && self.tf32 {
            each(&mut values, round_tf32);
        }
        let values = T::narrow(values);

        let slab = ((group * blocks + block) * lines + line) * (chunks / 2) + chunk / 2;
        let rows =
            self.to.add(band.first_chunk + ((slab * taps + tap) * 2 + chunk % 2) * block_rows);
        if self.for_fma {
            let first = rows.add(own_row / 16 * 16).cast::<T>().add(own_row % 16);
            for i in 0..WIDTH {
                first.add(16 * i).store(values[i]);
            }
        } else {
            rows.add(own_row).cast().store(values);
        }
    }
}

impl<T: Float> Inputs<T> {
    #[inline(always)]
    fn pack(&self, block: u32) {
        let ([slab_group, down, across, group], from_end) = digits(&self.digits, block);
        // Backwards, so that what the GEMM reads first is what the L2 cache still holds.
        let stretch = (self.points - 1) / THREADS - from_end;
        let point = stretch * THREADS + thread::thread_idx();
        if point >= self.points {
            return;
        }
        let first = 2 * INPUT_SLABS * slab_group;
        let (run, count) =
            self.from.channels(self.lattice.locate(point), group, [down, across], first);
        grid::wait_for_previous();
        let mut chunks: [Chunk; 2 * INPUT_SLABS as usize] = Input::gather((run, count));
        if self.from.snake.is_present() && count > 0 {
            // Registers cannot be indexed, so the chunks rotate past one copy of the code.
            for chunk in rolled(first..first + 2 * INPUT_SLABS) {
                let [head, b, c, d] = chunks;
                chunks = [b, c, d, self.from.snake(group, chunk).apply::<T>(head)];
            }
        }
        self.from.prepare(&mut chunks);
        let plane = (group * self.digits[2].get() + across) * self.digits[1].get() + down;
        let (row, along) = self.row_chunks.div_rem(2 * plane * self.slabs + first);
        let at = |row: u32, point: u32| {
            let point = u64::from(row) * u64::from(self.points) + u64::from(point);
            self.to.add(point * u64::from(self.row_chunks.get()))
        };
        if self.row_chunks.get() == 1 {
            for i in 0..2 * INPUT_SLABS {
                if first + i < 2 * self.slabs {
                    at(row + i, point).store(chunks[i as usize]);
                }
            }
            return;
        }
        // Two lanes trade chunks, so that each store fills whole sectors.
        let is_odd = point % 2 == 1;
        let [to_even, to_odd] = [at(row, point & !1), at(row, point | 1)];
        for slab in 0..INPUT_SLABS {
            let [low, high] = [chunks[2 * slab as usize], chunks[2 * slab as usize + 1]];
            let mut traded = if is_odd { low } else { high };
            (0..4).for_each(|i| traded[i] = warp::shuffle_xor(traded[i], 1));
            let chunk = along + 2 * slab + point % 2;
            to_even.add(chunk).store(if is_odd { traded } else { low });
            to_odd.add(chunk).store(if is_odd { high } else { traded });
        }
    }
}
