//! How the Hopper kernels find their work and load their operands.
//!
//! A K-major operand is staged as one panel with a line for each row. An MN-major one is staged as
//! square panels, side by side. Blocks that share an operand each load part of every panel.
//!
//! The copy engine takes five times as long to fill a line beyond a matrix with zeros as to load a
//! real one. So the last tile moves back to overlap its neighbour, which writes the same values
//! twice, and where a whole matrix has too few lines the block zeroes the rest itself, once.

use warpsmith_device::tma::{self, CachePolicy, TensorMap};
use warpsmith_device::{Float, Mbarrier, Param, Shared, rolled, thread, wgmma};
use warpsmith_tile::{SharedLayout, SharedTile};

use super::matrices::staged;
use super::schedule::Work;
use super::{MatrixOutput, Schedule};
use crate::gemm::hopper::Consumer;

/// Bytes in a line of a staged operand, which is also the depth of a step.
pub(super) const LINE_BYTES: u32 = 128;

/// The staged factors of one step of a `tile`: rows by depth, and then depth by columns.
#[inline(always)]
pub(super) fn factors<T: Float>(
    stage: Shared<u8>,
    [rows, columns]: [u32; 2],
    mn_major: [bool; 2],
) -> (SharedTile<T>, SharedTile<T>) {
    let (lhs, rhs) =
        (staged(rows, line_len::<T>(), mn_major[0]), staged(columns, line_len::<T>(), mn_major[1]));
    (lhs.at(stage), lhs.at(stage).neighbour(lhs.bytes(), rhs).transposed())
}

/// How to read an operand's tensor map, whose axes are the line's, the other, and the two of the
/// batch, inner first.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct TmaOperand {
    /// 1 for a batch axis that the operand has and 0 for one that it is broadcast along.
    batch_steps: [u32; 2],
    /// No tile starts after this row.
    last_row: u32,
    /// Panels that hold any of its rows.
    panels: u32,
    /// Lines in one copy.
    lines: u32,
    pub(super) mn_major: bool,
}

impl TmaOperand {
    /// An operand of `rows` by `depth`, of which `blocks` blocks share each `tile_rows`.
    pub fn new<T>(
        batch_strides: [u64; 2],
        mn_major: bool,
        [rows, depth]: [u32; 2],
        tile_rows: u32,
        blocks: u32,
    ) -> Self {
        let line = line_len::<T>();
        let (lines, panel_lines) = if mn_major { (depth, line) } else { (rows, tile_rows) };
        TmaOperand {
            batch_steps: batch_strides.map(|stride| u32::from(stride != 0)),
            // A line that does not start on 128 bytes loads slowly.
            last_row: rows.saturating_sub(tile_rows).next_multiple_of(if mn_major {
                line
            } else {
                1
            }),
            panels: if mn_major { rows.min(tile_rows).div_ceil(line) } else { 1 },
            lines: if blocks == 1 { panel_lines.min(lines) } else { panel_lines / blocks },
            mn_major,
        }
    }

    /// The tile of its tensor map.
    pub fn tile<T>(&self) -> [u32; 2] {
        [line_len::<T>(), self.lines]
    }
}

const fn line_len<T>() -> u32 {
    LINE_BYTES / size_of::<T>() as u32
}

/// The parameters of the Hopper kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct TmaParams {
    /// The lhs.
    pub lhs_map: TensorMap,
    /// The rhs.
    pub rhs_map: TensorMap,
    /// The output, with [`STORE_TILE`](super::STORE_TILE), if `stores_tiles`.
    pub out_map: TensorMap,
    /// Where the sums go.
    pub output: MatrixOutput,
    /// A unit is a cluster's tiles, stacked. The clusters take units in turn.
    pub schedule: Schedule,
    /// How to read `lhs_map`.
    pub lhs: TmaOperand,
    /// How to read `rhs_map`.
    pub rhs: TmaOperand,
    /// 1 or 2: blocks that share an rhs tile.
    pub cluster_size: u32,
    /// Whether the output is halves that TMA can store, and the epilogue is linear.
    pub stores_tiles: bool,
    /// For the loads of both operands.
    pub cache_policy: CachePolicy,
}

/// What one block loads of one operand.
struct Share<'a> {
    map: Param<'a, TensorMap>,
    operand: TmaOperand,
    /// Where it starts in a stage, and its rows there.
    offset: u32,
    rows: u32,
    blocks: u32,
}

impl TmaParams {
    /// This block's tile in that round.
    #[inline(always)]
    pub(super) fn work(&self, round: u32, [rows, columns]: [u32; 2]) -> Option<Work> {
        let pairing = self.cluster_size - 1;
        let unit = (round * thread::grid_dim_x() + thread::block_idx_x()) >> pairing;
        if unit >= self.schedule.units() {
            return None;
        }
        let work = self.schedule.work(unit, rows << pairing, columns);

        let row = work.row + (thread::block_idx_x() & pairing) * rows;
        Some(Work {
            row: row.min(self.lhs.last_row),
            column: work.column.min(self.rhs.last_row),
            ..work
        })
    }

    #[inline(always)]
    pub(super) fn prefetch_maps(&self) {
        tma::prefetch_map(Param::of(self, &self.lhs_map));
        tma::prefetch_map(Param::of(self, &self.rhs_map));
        if self.stores_tiles {
            tma::prefetch_map(Param::of(self, &self.out_map));
        }
    }

    /// The bytes that land in a block's stage for one [`load`](Self::load).
    #[inline(always)]
    pub(super) fn load_bytes(&self, tile: [u32; 2]) -> u32 {
        let [lhs, rhs] = self.shares(tile);
        (lhs.operand.panels * lhs.loaded_lines() + rhs.operand.panels * rhs.loaded_lines())
            * LINE_BYTES
    }

    /// Starts loading one line's depth of the tile's rows of the lhs, followed by those of the rhs.
    #[inline(always)]
    pub(super) fn load<T: Float>(
        &self,
        work: &Work,
        step: u32,
        tile: [u32; 2],
        to: Shared<u8>,
        full: Mbarrier,
    ) {
        let [lhs, rhs] = self.shares(tile);

        lhs.load::<T>(work.batch, work.row, step, to, full, self.cache_policy);
        rhs.load::<T>(work.batch, work.column, step, to, full, self.cache_policy);
    }

    /// Zeroes the lines that no [`load`](Self::load) writes, in room for `loads` of them at the
    /// base of shared memory. Every consumer thread calls it.
    #[inline(always)]
    pub(super) fn zero_unloaded<T>(&self, tile: [u32; 2], loads: u32) {
        let (lines, threads) = (tile[0] + tile[1], tile[0] / Consumer::GROUP_ROWS * wgmma::THREADS);
        if self.load_bytes(tile) == lines * LINE_BYTES {
            return;
        }
        let [lhs, rhs] = self.shares(tile);
        let (thread, vectors) = (thread::thread_idx() - wgmma::THREADS, LINE_BYTES / 16);
        for turn in rolled(0..lines * vectors / threads) {
            let vector = turn * threads + thread;
            let line = vector / vectors;
            if !(if line < lhs.rows {
                lhs.loads::<T>(line)
            } else {
                rhs.loads::<T>(line - lhs.rows)
            }) {
                for load in 0..loads {
                    Shared::base().add(load * lines * vectors + vector).store([0u32; 4]);
                }
            }
        }
        tma::fence_shared();
        thread::barrier_sync(1, threads);
    }

    #[inline(always)]
    fn shares(&self, [rows, columns]: [u32; 2]) -> [Share<'_>; 2] {
        let (lhs_map, rhs_map) = (Param::of(self, &self.lhs_map), Param::of(self, &self.rhs_map));
        let (offset, blocks) = (rows * LINE_BYTES, self.cluster_size);
        [
            Share { map: lhs_map, operand: self.lhs, offset: 0, rows, blocks: 1 },
            Share { map: rhs_map, operand: self.rhs, offset, rows: columns, blocks },
        ]
    }
}

impl Share<'_> {
    /// The lines of each loaded panel that some block loads.
    #[inline(always)]
    fn loaded_lines(&self) -> u32 {
        self.operand.lines * self.blocks
    }

    /// Whether some block loads that line of the staged operand.
    #[inline(always)]
    fn loads<T>(&self, line: u32) -> bool {
        let (panel, line) = if self.operand.mn_major {
            (line / line_len::<T>(), line % line_len::<T>())
        } else {
            (0, line)
        };
        panel < self.operand.panels && line < self.loaded_lines()
    }

    #[inline(always)]
    fn load<T: Float>(
        &self,
        batch: [u32; 2],
        row: u32,
        step: u32,
        stage: Shared<u8>,
        full: Mbarrier,
        policy: CachePolicy,
    ) {
        let line = line_len::<T>();
        let first_line = (thread::block_idx_x() & (self.blocks - 1)) * self.operand.lines;
        let [outer, inner] =
            [0, 1].map(|axis| (batch[axis] * self.operand.batch_steps[axis]) as i32);
        let (along, across) =
            if self.operand.mn_major { (row, step * line) } else { (step * line, row) };
        // Either major is as many lines as it has rows.
        let lines = SharedLayout::<T>::new(self.rows, line).at(stage.add(self.offset));
        for panel in 0..self.rows / line {
            if panel == 0 || panel < self.operand.panels {
                let to = lines.rows(panel * line + first_line, self.operand.lines);
                let at =
                    [(along + panel * line) as i32, (across + first_line) as i32, inner, outer];
                to.start_load_with(self.map, at, full, (self.blocks > 1).then_some(0b11), policy);
            }
        }
    }
}
