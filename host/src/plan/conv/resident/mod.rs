//! The launch of the kernel that holds all of a tile's operands at once.

mod cost;

use std::fmt;

use warpsmith_device::Kernel;
use warpsmith_device::instance::Instance;
use warpsmith_kernels::conv::resident::{COLUMNS, COMBS, Params, conv_resident_instances};

use super::footprint::Footprint;
use super::packing::Packing;
use super::tiling::{SLAB_BYTES, WARPS, spread_grid};
use super::{INDEX_LIMIT, Operands, divisor};
use crate::problem::conv::{Direction, Problem};
use crate::{Arch, Grid};
pub(super) use cost::Model;

/// A block's tile, and the kernel whose warps make it up.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub instance: Instance,
    warp_rows: usize,
    rows: usize,
    columns: usize,
}

impl Block {
    /// Those whose operands fit in shared memory, if the kernel takes the layer.
    pub fn all(footprint: &Footprint) -> Vec<Self> {
        if !is_taken(footprint) {
            return Vec::new();
        }
        let Footprint { packing, gpu, .. } = footprint;
        let instances = conv_resident_instances()
            .into_iter()
            .filter(|instance| instance.dtype("T") == Some(packing.float.dtype()));
        let arrangements = instances.flat_map(|instance| {
            let warp_rows = instance.number("ROWS").expect("the kernel lists its tiles") as usize;
            (0..=WARPS.ilog2()).map(move |shift| Self {
                instance,
                warp_rows,
                rows: warp_rows << shift,
                columns: (COLUMNS * WARPS) >> shift,
            })
        });
        let most_rows = packing.filter.outputs.next_power_of_two().clamp(16, packing.block_rows);
        let fits = |block: &Self| {
            block.rows <= most_rows
                && block.shared_bytes(footprint) <= gpu.shared_bytes as usize
                && block.count(footprint) < INDEX_LIMIT
        };
        arrangements.filter(fits).collect()
    }

    /// The points of each comb of its window.
    fn teeth(&self, footprint: &Footprint) -> usize {
        (lead(footprint) + self.columns + footprint.packing.bands.halo[1]).div_ceil(COMBS)
    }

    fn shared_bytes(&self, footprint: &Footprint) -> usize {
        let lines = taps(footprint) * self.rows + COMBS * self.teeth(footprint);
        lines.saturating_mul(footprint.packing.slabs * SLAB_BYTES)
    }

    /// See [`Params::digits`].
    fn digits(&self, footprint: &Footprint) -> [usize; 3] {
        let Problem { filter, output, .. } = footprint.problem;
        [filter.outputs.div_ceil(self.rows), output[1].div_ceil(self.columns), filter.groups]
    }

    /// The blocks of the launch.
    fn count(&self, footprint: &Footprint) -> usize {
        self.digits(footprint).into_iter().fold(footprint.problem.images, usize::saturating_mul)
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { warp_rows, rows, columns, .. } = self;
        write!(f, "conv_resident_{warp_rows}, blocks of {rows}x{columns}")
    }
}

/// Whether the layer is a plain filter along aligned signals.
fn is_taken(footprint: &Footprint) -> bool {
    let Footprint { problem, packing, layouts, gpu, .. } = footprint;
    let ([down, across], [height, length]) = (problem.filter.taps, problem.input);
    let is_signal = [height, problem.output[0], down.count] == [1; 3] && problem.padding[0] == 0;
    let is_plain = problem.filter.direction == Direction::Forward
        && across.stride == 1
        && packing.fold.is_none()
        && !footprint.snakes_input;
    let reads_bricks = layouts.input_row_quads
        && length.is_multiple_of(COMBS)
        && problem.filter.inputs.is_multiple_of(8)
        && packing.slabs.is_multiple_of(2);
    let writes_octets = layouts.output_octets && problem.output[1].is_multiple_of(8);
    gpu.arch >= Arch::Sm80
        && is_signal
        && is_plain
        && reads_bricks
        && writes_octets
        && layouts.short_offsets
}

fn taps(footprint: &Footprint) -> usize {
    footprint.problem.filter.taps[1].count
}

/// See [`Params::lead`].
fn lead(footprint: &Footprint) -> usize {
    let padding = footprint.problem.padding[1];
    padding.next_multiple_of(COMBS) - padding
}

pub(crate) struct Resident {
    pub grid: Grid,
    block: Block,
    footprint: Footprint,
}

impl Resident {
    pub(super) fn new(footprint: Footprint, block: Block) -> Self {
        let [blocks, shared] = [block.count(&footprint), block.shared_bytes(&footprint)];
        Self { grid: spread_grid(blocks as u32, shared as u32, &footprint.gpu), block, footprint }
    }

    pub fn packing(&self) -> &Packing {
        &self.footprint.packing
    }

    pub fn kernel<T: 'static>(&self) -> Kernel<Params<T>> {
        self.block.instance.kernel()
    }

    pub fn params<T: Copy>(&self, operands: &Operands<T>) -> Params<T> {
        let Self { footprint, block, .. } = self;
        let (Problem { filter, input, output, padding, .. }, packing) =
            (&footprint.problem, &footprint.packing);
        Params {
            x: operands.x,
            input_size: [filter.inputs as u32, input[1] as u32],
            slope: operands.input_slope,
            origin: -((padding[1] + lead(footprint)) as i32),
            lead: lead(footprint) as u32,
            teeth: divisor(block.teeth(footprint)),
            taps: taps(footprint) as u32,
            tap_step: footprint.lattice_steps()[1] as u32,
            slabs: packing.slabs as u32,
            weights: operands.packed_weights,
            layer_is_settled: operands.weights_are_settled && operands.bias_is_settled,
            block_rows: divisor(packing.block_rows),
            group_blocks: filter.outputs.div_ceil(packing.block_rows) as u32,
            output: operands.output,
            output_size: [filter.outputs as u32, output[1] as u32],
            row_shift: block.rows.ilog2(),
            columns: block.columns as u32,
            digits: block.digits(footprint).map(divisor),
        }
    }
}
