//! How the Hopper kernels find their work and load their operands.
//!
//! A K-major operand is staged as one panel with a line for each row. An MN-major one is staged as
//! square panels, side by side. Blocks that share an operand each load part of every panel.
//!
//! The copy engine takes five times as long to fill a line beyond a matrix with zeros as to load a
//! real one. So the last tile moves back to overlap its neighbour, which writes the same values
//! twice, and where a whole matrix has too few lines the block zeroes the rest itself, once.

use warpsmith_device::tma::{self, CachePolicy, TensorMap};
use warpsmith_device::{Float, Mbarrier, Param, Shared, rolled, thread};
use warpsmith_tile::SharedLayout;

use super::schedule::Work;
use super::stage::{LINE_BYTES, Stage, line_len};
use super::{MatrixOutput, Plane, Schedule};
use crate::gemm::epilogue::Epilogue;
use crate::index::Divisor;
use crate::math::Activation;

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

/// The parameters of the Hopper kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct TmaParams {
    /// The lhs.
    pub lhs_map: TensorMap,
    /// The rhs.
    pub rhs_map: TensorMap,
    /// In a gated product, the second weights, which are read as the first are.
    pub up_map: TensorMap,
    /// The output, if `stores_tiles`.
    pub out_map: TensorMap,
    /// The residual, where TMA loads it, with the tile of `out_map`.
    pub residual_map: TensorMap,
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
    /// Blocks of a cluster that divide a unit's steps among them. 1 if they share an rhs tile.
    pub depth_blocks: Divisor,
    /// Whether no kernel that may still be running writes the lhs, so that loading it need not wait.
    pub lhs_is_settled: bool,
    /// Steps of a block's first tile that are asked into L2 before the previous kernel has finished.
    pub early_steps: u32,
    /// Whether the results leave through `out_map`.
    pub stores_tiles: bool,
    /// For the loads of both operands.
    pub cache_policy: CachePolicy,
    /// Whether the bias is one column. Only [`wgmma_fused`](super::wgmma_fused) looks at it.
    pub bias_is_per_row: bool,
    /// Whether a ReLU follows the residual. Only that and [`wgmma_wave`](super::wgmma_wave) have one.
    pub rectifies: bool,
}

/// What one block loads of one operand.
#[derive(Clone, Copy)]
struct OperandShare<'a> {
    map: Param<'a, TensorMap>,
    /// These four are those of its [`TmaOperand`].
    batch_steps: [u32; 2],
    panels: u32,
    lines: u32,
    mn_major: bool,
    /// 0 for the lhs, and 1 for the rhs.
    side: usize,
    /// Its first line in a stage, and its rows there.
    first: u32,
    rows: u32,
    blocks: u32,
}

impl TmaParams {
    /// That of a kernel that takes the whole depth, and may rectify.
    #[inline(always)]
    pub(super) fn epilogue(&self) -> Epilogue<Plane> {
        let then = if self.rectifies { Activation::Relu } else { Activation::Identity };
        Epilogue { then, ..self.output.epilogue(0) }
    }

    /// This block's tile in that round.
    #[inline(always)]
    pub(super) fn work(&self, round: u32, stage: Stage) -> Option<Work> {
        let ([rows, columns], pairing) = (stage.results(), self.cluster_size - 1);
        let unit = (round * thread::grid_dim_x() + thread::block_idx_x()) >> pairing;
        if unit >= self.schedule.units() {
            return None;
        }
        let work = self.schedule.work(unit, rows << pairing, columns);
        let row = work.row + (thread::block_idx_x() & pairing) * rows;
        Some(self.moved_inside(Work { row, ..work }))
    }

    /// This block's tile, and its part of the steps, in a grid that takes every unit at once.
    #[inline(always)]
    pub(super) fn only_work(&self, stage: Stage) -> Work {
        let (unit, rank) = self.depth_blocks.div_rem(thread::block_idx_x());
        let work = self.schedule.work(unit, stage.results()[0], stage.results()[1]);
        let [start, end] =
            [rank, rank + 1].map(|rank| self.depth_blocks.quotient(work.steps * rank));
        self.moved_inside(Work { first_step: work.first_step + start, steps: end - start, ..work })
    }

    #[inline(always)]
    fn moved_inside(&self, work: Work) -> Work {
        let (row, column) = (work.row.min(self.lhs.last_row), work.column.min(self.rhs.last_row));
        Work { row, column, ..work }
    }

    /// Fetches the tensor maps, and starts the early steps of `work` on their way to L2, but for so
    /// many of the lhs that are `loaded` already. The tiles that read the same rows take turns.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn prefetch<T: Float>(&self, work: &Work, stage: Stage, loaded: u32) {
        self.for_each_share(stage, |share| tma::prefetch_map(share.map));
        if self.stores_tiles {
            tma::prefetch_map(self.out_map());
        }
        self.for_each_share(stage, |share| {
            let (turn, readers) =
                (work.place[1 - share.side], self.schedule.tiles()[1 - share.side]);
            let mut step = turn + if share.side == 0 { loaded } else { 0 };
            while step < work.steps.min(self.early_steps) {
                let at = |_, at| tma::prefetch(share.map, at);
                share.for_each_copy::<T>(work, work.first_step + step, at);
                step += readers;
            }
        });
    }

    #[inline(always)]
    pub(super) fn out_map(&self) -> Param<'_, TensorMap> {
        Param::of(self, &self.out_map)
    }

    /// Which operands are MN-major.
    #[inline(always)]
    pub(super) fn majors(&self) -> [bool; 2] {
        [self.lhs.mn_major, self.rhs.mn_major]
    }

    /// The bytes that land in a block's stage for one [`load`](Self::load).
    #[inline(always)]
    pub(super) fn load_bytes(&self, stage: Stage) -> u32 {
        let mut lines = 0;
        self.for_each_share(stage, |share| lines += share.panels * share.loaded_lines());
        lines * LINE_BYTES
    }

    /// Starts loading one line's depth of the tile's rows of each operand.
    #[inline(always)]
    pub(super) fn load<T: Float>(
        &self,
        work: &Work,
        step: u32,
        stage: Stage,
        to: Shared<u8>,
        full: Mbarrier,
    ) {
        self.load_sides::<T>([true; 2], work, step, stage, to, full);
    }

    /// As [`load`](Self::load), for the lhs, the rhs or both.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn load_sides<T: Float>(
        &self,
        sides: [bool; 2],
        work: &Work,
        step: u32,
        stage: Stage,
        to: Shared<u8>,
        full: Mbarrier,
    ) {
        self.for_each_share(stage, |share| {
            if !sides[share.side] {
                return;
            }
            // Either major is as many lines as it has rows.
            let lines = SharedLayout::<T>::new(share.rows, line_len::<T>());
            let (lines, pair) = (lines.at(to.add(share.first * LINE_BYTES)), share.blocks > 1);
            share.for_each_copy::<T>(work, step, |line, at| {
                let to = lines.rows(line, share.lines);
                to.start_load_with(share.map, at, full, pair.then_some(0b11), self.cache_policy);
            });
        });
    }

    /// Zeroes the lines that no [`load`](Self::load) writes, in room for `loads` of them at the
    /// base of shared memory. Every consumer calls it, with its index among them and their number.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn zero_unloaded<T>(&self, stage: Stage, loads: u32, [thread, threads]: [u32; 2]) {
        if self.load_bytes(stage) == stage.bytes() {
            return;
        }
        let vectors = stage.bytes() / 16;
        for turn in rolled(0..vectors.div_ceil(threads)) {
            let (vector, mut is_loaded) = (turn * threads + thread, false);
            self.for_each_share(stage, |share| {
                is_loaded |= share.loads::<T>(vector * 16 / LINE_BYTES)
            });
            if vector < vectors && !is_loaded {
                for load in 0..loads {
                    Shared::base().add(load * vectors + vector).store([0u32; 4]);
                }
            }
        }
        tma::fence_shared();
        thread::barrier_sync(1, threads);
    }

    #[inline(always)]
    fn for_each_share(&self, stage: Stage, mut visit: impl FnMut(OperandShare<'_>)) {
        let share = |map, operand: &TmaOperand, side: usize, first, blocks| {
            let &TmaOperand { batch_steps: [outer, inner], panels, lines, mn_major, .. } = operand;
            let (mn_major, panels) =
                if stage.turnable[side] { (mn_major, panels) } else { (false, 1) };
            let rows = stage.results()[side];
            OperandShare {
                map,
                batch_steps: [outer, inner],
                panels,
                lines,
                mn_major,
                side,
                first,
                rows,
                blocks,
            }
        };
        let lhs = share(Param::of(self, &self.lhs_map), &self.lhs, 0, 0, 1);
        let rhs =
            share(Param::of(self, &self.rhs_map), &self.rhs, 1, stage.tile[0], self.cluster_size);
        visit(lhs);
        visit(rhs);
        if let Some(side) = stage.gated {
            let weights = if side == 0 { lhs } else { rhs };
            let first = weights.first + weights.rows;
            visit(OperandShare { map: Param::of(self, &self.up_map), first, ..weights });
        }
    }
}

impl OperandShare<'_> {
    /// The lines of each loaded panel that some block loads.
    #[inline(always)]
    fn loaded_lines(&self) -> u32 {
        self.lines * self.blocks
    }

    /// Whether that line of the stage is this operand's, and some block loads it.
    #[inline(always)]
    fn loads<T>(&self, line: u32) -> bool {
        let line = line.wrapping_sub(self.first);
        let (panel, line) = if self.mn_major {
            (line / line_len::<T>(), line % line_len::<T>())
        } else {
            (0, line)
        };
        panel < self.panels && line < self.loaded_lines()
    }

    /// Visits this block's copies of one step: the first line of each, and its place in the map.
    #[inline(always)]
    fn for_each_copy<T>(&self, work: &Work, step: u32, visit: impl Fn(u32, [i32; 4])) {
        let (line, row) = (line_len::<T>(), [work.row, work.column][self.side]);
        let first_line = (thread::block_idx_x() & (self.blocks - 1)) * self.lines;
        let outer = (work.batch[0] * self.batch_steps[0]) as i32;
        let inner = (work.batch[1] * self.batch_steps[1]) as i32;
        let (along, across) = if self.mn_major { (row, step * line) } else { (step * line, row) };
        for panel in 0..self.rows.div_ceil(line) {
            if panel == 0 || panel < self.panels {
                let at =
                    [(along + panel * line) as i32, (across + first_line) as i32, inner, outer];
                visit(panel * line + first_line, at);
            }
        }
    }
}
