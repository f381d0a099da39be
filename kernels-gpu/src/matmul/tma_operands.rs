//! How the Hopper kernels find their work and load their operands.

use warpsmith_device::tma::{self, Swizzle, TensorMap};
use warpsmith_device::wgmma::Descriptor;
use warpsmith_device::{Mbarrier, Param, Shared, thread};

use super::schedule::Work;
use super::{Epilogue, Schedule};

/// Bytes in a line of a staged operand, which is also the depth of a step.
pub(super) const LINE_BYTES: u32 = Swizzle::Bytes128.row_bytes();

/// Rows of the lhs that one warpgroup multiplies.
pub(super) const GROUP_ROWS: u32 = 64;

/// How to read an operand's tensor map, whose axes are the line's, the other, and the two of the
/// batch, inner first.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct TmaOperand {
    /// 1 for a batch axis that the operand has and 0 for one that it is broadcast along.
    pub batch_steps: [u32; 2],
    /// Whether its lines run along its rows.
    pub mn_major: bool,
}

/// The parameters of the Hopper kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct TmaParams {
    /// The lhs, with the tile that [`TmaOperand::tile`] gives for one block.
    pub lhs_map: TensorMap,
    /// The rhs, with the tile that [`TmaOperand::tile`] gives for the cluster.
    pub rhs_map: TensorMap,
    /// The output, with [`STORE_TILE`](super::STORE_TILE), if `stores_tiles`.
    pub out_map: TensorMap,
    /// Where the sums go.
    pub epilogue: Epilogue,
    /// A unit is a cluster's tiles, stacked. The clusters take units in turn.
    pub schedule: Schedule,
    /// How to read `lhs_map`.
    pub lhs: TmaOperand,
    /// How to read `rhs_map`.
    pub rhs: TmaOperand,
    /// 1 or 2: blocks that share an rhs tile, each loading part of it for both.
    pub cluster_size: u32,
    /// Whether the output is plain halves that TMA can store.
    pub stores_tiles: bool,
}

impl TmaOperand {
    /// What one copy moves of a stage with `rows` rows, when `blocks` blocks share the loading.
    ///
    /// A K-major operand is staged as one panel with a line for each row. An MN-major one is staged
    /// as square panels, side by side. Each block loads its share of every panel's lines.
    #[inline(always)]
    pub const fn tile(&self, element_bytes: u32, rows: u32, blocks: u32) -> [u32; 2] {
        let line = LINE_BYTES / element_bytes;
        [line, if self.mn_major { line } else { rows } >> (blocks - 1)]
    }
}

/// What one block loads of one operand.
struct Share<'a> {
    map: Param<'a, TensorMap>,
    operand: TmaOperand,
    first_row: u32,
    rows: u32,
    blocks: u32,
}

impl TmaParams {
    /// This block's tile of `rows` by `columns` in that round.
    #[inline(always)]
    pub(super) fn work(&self, round: u32, rows: u32, columns: u32) -> Option<Work> {
        let pairing = self.cluster_size - 1;
        let unit = (round * thread::grid_dim_x() + thread::block_idx_x()) >> pairing;
        if unit >= self.schedule.units() {
            return None;
        }
        let work = self.schedule.work(unit, rows << pairing, columns);
        Some(Work { row: work.row + (thread::block_idx_x() & pairing) * rows, ..work })
    }

    #[inline(always)]
    pub(super) fn prefetch_maps(&self) {
        tma::prefetch_map(Param::of(self, &self.lhs_map));
        tma::prefetch_map(Param::of(self, &self.rhs_map));
        if self.stores_tiles {
            tma::prefetch_map(Param::of(self, &self.out_map));
        }
    }

    /// Starts loading one line's depth of `rows` of the lhs, followed by `columns` of the rhs.
    #[inline(always)]
    pub(super) fn load<T>(&self, work: &Work, step: u32, [rows, columns]: [u32; 2], to: Shared<u8>, full: Mbarrier) {
        let (lhs_map, rhs_map) = (Param::of(self, &self.lhs_map), Param::of(self, &self.rhs_map));
        let lhs = Share { map: lhs_map, operand: self.lhs, first_row: work.row, rows, blocks: 1 };
        let rhs = Share { map: rhs_map, operand: self.rhs, first_row: work.column, rows: columns, blocks: self.cluster_size };
        lhs.load::<T>(work.batch, step, to, full);
        rhs.load::<T>(work.batch, step, to.add(rows * LINE_BYTES), full);
    }
}

impl Share<'_> {
    #[inline(always)]
    fn load<T>(&self, batch: [u32; 2], step: u32, to: Shared<u8>, full: Mbarrier) {
        let [line, lines] = self.operand.tile(size_of::<T>() as u32, self.rows, self.blocks);
        let first_line = (thread::block_idx_x() & (self.blocks - 1)) * lines;
        let [outer, inner] = [0, 1].map(|axis| (batch[axis] * self.operand.batch_steps[axis]) as i32);
        let (along, across, panels) = match self.operand.mn_major {
            true => (self.first_row, step * line, self.rows / line),
            false => (step * line, self.first_row, 1),
        };
        for panel in 0..panels {
            let to = to.add((panel * line + first_line) * LINE_BYTES);
            let at = [(along + panel * line) as i32, (across + first_line) as i32, inner, outer];
            if self.blocks == 1 {
                tma::load(to, self.map, at, full);
            } else {
                tma::load_multicast(to, self.map, at, full, 0b11);
            }
        }
    }
}

/// Slices of 32 bytes of depth in a step: one `wgmma` each.
pub(super) const SLICES: u32 = LINE_BYTES / 32;

/// One slice of a staged operand. Only halves can be MN-major here.
#[inline(always)]
pub(super) fn descriptor<const MN_MAJOR: bool>(operand: Shared<u8>, slice: u32) -> Descriptor {
    let (panel_bytes, slice_bytes) = if MN_MAJOR { (64 * LINE_BYTES, 16 * LINE_BYTES) } else { (16, 32) };
    Descriptor::new(operand, panel_bytes, 8 * LINE_BYTES, Swizzle::Bytes128).advance(slice * slice_bytes)
}
