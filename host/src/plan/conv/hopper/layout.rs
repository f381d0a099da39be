//! The ways to tile a problem for Hopper's kernel, and to share out a block's memory.

use std::fmt;

use warpsmith_kernels::conv::MAX_BANDS;
use warpsmith_kernels::conv::hopper::{
    self, Access, BLOCK_ROWS, BOX_POINTS, Boxes, GATHER_WARPS, MAX_STEPS, PANEL_WIDTHS,
    SLICE_BYTES, SPLIT_WIDTH, WIDTHS,
};

use super::sheet::Sheet;
use super::taps::{Limits, Taps};
use crate::plan::conv::INDEX_LIMIT;
use crate::plan::conv::bands::Band;
use crate::plan::conv::footprint::Footprint;
use crate::plan::conv::repack::Repack;
use crate::plan::conv::tiling::SLAB_BYTES;
use crate::plan::units::Units;

/// The most slices of weights in a stage, counting both blocks.
const STAGE_SLICES: usize = 16;
/// The ring of weights has so many bytes at least, unless the windows stay.
const WEIGHT_BYTES: usize = 72 << 10;
/// The most stages of either ring.
const MAX_STAGES: usize = 16;
/// With more, most seats of the threads that write singles would be empty.
const MAX_PHASES: usize = 512;
/// The copy engine's longest walk.
const MAX_POINTS: usize = 1024;

#[derive(Clone, Copy)]
pub(in crate::plan::conv) struct Layout {
    pub(super) sheet: Sheet,
    /// As in [`hopper::Params`].
    pub(super) stacked: usize,
    pub(super) width: usize,
    pub(super) window_slabs: usize,
    pub(super) item_tiles: usize,
    pub(super) cluster: usize,
    /// Stages, and the bytes of each.
    pub(super) window_ring: [usize; 2],
    pub(super) weight_ring: [usize; 2],
    pub(super) boxes: Boxes,
    pub(super) limits: Limits,
    /// The windows of a depth, and the points of each and the arrivals that fill it.
    pub(super) windows: usize,
    pub(super) points: usize,
    pub(super) arrivals: usize,
    /// The steps of a tile of each band.
    pub(super) steps: [usize; MAX_BANDS],
}

impl Layout {
    /// None if the kernel cannot run the problem with so many bytes of scratch.
    pub fn all(footprint: &Footprint, scratch: usize) -> Vec<Self> {
        let (packing, mut all) = (&footprint.packing, Vec::new());
        let bands = &packing.bands.list;
        let is_plain = |band: &Band| band.taps > 0 && band.phases() <= MAX_PHASES;
        if !(packing.suits_wgmma
            && footprint.layouts.short_offsets
            && bands.len() <= MAX_BANDS
            && bands.iter().all(is_plain))
        {
            return all;
        }
        let widths =
            if packing.units == Units::Split { &[SPLIT_WIDTH as u32][..] } else { &WIDTHS };
        let is_tall = bands.iter().any(|band| packing.rows(band) > BLOCK_ROWS as usize);
        for sheet in Sheet::all(footprint) {
            for stacked in 1..=1 + usize::from(is_tall) {
                for layout in widths
                    .iter()
                    .flat_map(|&width| Self::of_tile(footprint, sheet, stacked, width as usize))
                {
                    all.push(layout);
                    all.extend(layout.with_resident_windows(footprint));
                    all.extend(layout.in_pairs(footprint));
                }
            }
        }
        all.retain(|layout| {
            let rows = layout.repack(footprint).map_or(0, |repack| repack.rows(footprint));
            let counts =
                [layout.items(footprint), layout.item_windows(footprint) * MAX_POINTS, rows];
            counts.iter().all(|&count| count < INDEX_LIMIT)
                && layout.input_bytes(footprint).saturating_add(footprint.weight_bytes) <= scratch
        });
        all
    }

    /// Those of one tile, with a row tile to each item.
    fn of_tile(footprint: &Footprint, sheet: Sheet, stacked: usize, width: usize) -> Vec<Self> {
        let is_split = footprint.packing.units == Units::Split;
        let can_be_wide = footprint.packing.slabs.is_multiple_of(4) && !is_split;
        // The slabs of a window, and the buffers for boxes.
        let shapes: &[(usize, usize)] = match (sheet.access, can_be_wide) {
            (Access::Panels, _) if !PANEL_WIDTHS.contains(&(width as u32)) => &[],
            (Access::Panels, _) => &[(4, 0)],
            (Access::Boxes, true) => &[(4, 1), (4, 2), (2, 2)],
            (Access::Boxes, false) => &[(2, 2)],
            (Access::Engine | Access::Packed, true) => &[(4, 0), (2, 0)],
            _ => &[(2, 0)],
        };
        let columns = width + (2 - stacked) * advance(&sheet, width);
        let taps = STAGE_SLICES / 2 / if is_split { 2 } else { stacked };
        let layout = |&(window_slabs, buffers): &(usize, usize)| {
            let half = (room(footprint, window_slabs, buffers) - WEIGHT_BYTES) / 2 / 1024 * 1024;
            let points = (half / row_bytes(footprint, window_slabs)).min(MAX_POINTS);
            Self::new(
                footprint,
                sheet,
                [stacked, width, window_slabs, buffers],
                Limits { columns, points, taps },
            )
        };
        shapes.iter().filter_map(layout).collect()
    }

    fn new(
        footprint: &Footprint,
        sheet: Sheet,
        [stacked, width, window_slabs, buffers]: [usize; 4],
        limits: Limits,
    ) -> Option<Self> {
        let (packing, taps) = (&footprint.packing, Taps::new(footprint, &sheet, limits)?);
        let (mut steps, mut slices) = ([0; MAX_BANDS], 0);
        for run in &taps.runs {
            let slabs = step_slabs(&packing.bands.list[run.band], window_slabs);
            steps[run.band] += packing.slabs / slabs;
            slices = slices.max(run.taps * slabs);
        }
        let weight_bytes = stacked * slices * SLICE_BYTES as usize;
        let window_bytes =
            (taps.points * row_bytes(footprint, window_slabs)).next_multiple_of(1024);
        let (windows, points) = (taps.windows.len(), taps.points);
        let layout = Self {
            sheet,
            stacked,
            width,
            window_slabs,
            item_tiles: 1,
            cluster: 1,
            window_ring: [0, window_bytes],
            weight_ring: [0, weight_bytes],
            boxes: Boxes {
                buffers: buffers as u32,
                bytes: box_bytes(window_slabs),
                ..sheet.boxes(footprint, windows, points)
            },
            limits,
            windows,
            points,
            arrivals: 0,
            steps,
        };
        let beside = |weight_stages: usize| {
            room(footprint, window_slabs, buffers)
                .saturating_sub(WEIGHT_BYTES.max(weight_stages * weight_bytes))
                / window_bytes
        };
        let layout = layout.with_window_stages(footprint, beside(4).max(beside(0).min(3)));
        let depth_steps = steps.iter().sum::<usize>() * window_slabs / packing.slabs;
        // A lane works out each box, and a warp's next is at most a lap further on.
        let suits_boxes = layout.boxes.in_depth.get() <= 32
            && layout.arrivals * layout.window_ring[0] >= GATHER_WARPS as usize;
        (depth_steps <= MAX_STEPS && (buffers == 0 || suits_boxes)).then_some(layout)
    }

    /// The weights get the rest of the memory.
    fn with_window_stages(mut self, footprint: &Footprint, stages: usize) -> Self {
        self.window_ring[0] = stages.min(MAX_STAGES);
        let room = room(footprint, self.window_slabs, self.boxes.buffers as usize);
        let rest = room.saturating_sub(self.window_ring[0] * self.window_ring[1]);
        self.weight_ring[0] = (rest / self.weight_ring[1]).min(MAX_STAGES);
        self.arrivals = match self.sheet.access {
            Access::Engine | Access::Packed | Access::Panels => 1,
            Access::Boxes => self.boxes.in_window.get() as usize,
            Access::Pairs => threads(self.points / 2, self.window_ring[0]),
            _ => threads(self.points, self.window_ring[0]),
        };
        self
    }

    /// The same with several row tiles to an item, if all their windows can stay in the ring.
    fn with_resident_windows(self, footprint: &Footprint) -> Vec<Self> {
        let windows = self.item_windows(footprint);
        let layout = self.with_window_stages(footprint, self.window_ring[0].max(windows));
        let stays = layout.window_ring[0] >= windows && layout.weight_ring[0] >= 3;
        let mut lengths =
            Vec::from([1, 2, 3, 4, 6, 8].map(|parts| self.row_tiles(footprint).div_ceil(parts)));
        lengths.retain(|&length| stays && length > 1);
        lengths.dedup();
        let mut layouts = vec![layout; lengths.len()];
        layouts.iter_mut().zip(lengths).for_each(|(layout, length)| layout.item_tiles = length);
        layouts
    }

    /// The same with two blocks to each window, if neighbouring items always have the same columns.
    fn in_pairs(self, footprint: &Footprint) -> Option<Self> {
        let has_pairs =
            self.row_parts(footprint).is_multiple_of(2) && footprint.gpu.multiprocessors >= 2;
        // Each half starts on 128 bytes.
        let points = self.points.next_multiple_of(4);
        (has_pairs && self.sheet.access.is_by_engine()).then_some(Self {
            cluster: 2,
            points,
            ..self
        })
    }

    /// What [`Access::Packed`] reads. Every copy starts inside it, and what lies past its end feeds no output.
    pub(super) fn repack(&self, footprint: &Footprint) -> Option<Repack> {
        let (Sheet { access, pitch, columns, .. }, halo) =
            (self.sheet, footprint.packing.bands.halo);
        let points = columns + halo[0] * pitch + halo[1] + (self.cluster - 1) * self.points / 2;
        (access == Access::Packed).then(|| Repack::new(points, 2 * self.window_slabs))
    }

    /// The scratch for that.
    pub fn input_bytes(&self, footprint: &Footprint) -> usize {
        self.repack(footprint).map_or(0, |repack| repack.bytes(footprint))
    }

    pub(super) fn item_windows(&self, footprint: &Footprint) -> usize {
        self.windows * (footprint.packing.slabs / self.window_slabs)
    }

    /// The row tiles of a band with so many rows.
    pub(super) fn tiles_of(&self, rows: usize) -> usize {
        rows.div_ceil(self.stacked * BLOCK_ROWS as usize)
    }

    pub(super) fn row_tiles(&self, footprint: &Footprint) -> usize {
        footprint.with_taps().map(|band| self.tiles_of(footprint.packing.rows(band))).sum()
    }

    pub(super) fn row_parts(&self, footprint: &Footprint) -> usize {
        self.row_tiles(footprint).div_ceil(self.item_tiles)
    }

    pub(super) fn items(&self, footprint: &Footprint) -> usize {
        let column_tiles = self.sheet.columns.div_ceil(self.advance() * (3 - self.stacked));
        (self.row_parts(footprint) * footprint.problem.filter.groups).saturating_mul(column_tiles)
    }

    pub(super) fn advance(&self) -> usize {
        advance(&self.sheet, self.width)
    }
}

/// The bytes of both rings.
fn room(footprint: &Footprint, window_slabs: usize, buffers: usize) -> usize {
    let boxes = Boxes::shared_bytes(buffers as u32, box_bytes(window_slabs));
    (footprint.gpu.shared_bytes - hopper::other_bytes(2 * MAX_STAGES as u32) - boxes) as usize
}

fn box_bytes(window_slabs: usize) -> u32 {
    BOX_POINTS * (window_slabs * SLAB_BYTES) as u32
}

/// Quads that straddle need the next column, and pairs an even one to start at.
fn advance(sheet: &Sheet, width: usize) -> usize {
    width - 2 * usize::from(sheet.straddles)
}

/// The bytes of a window at each point.
pub(super) fn row_bytes(footprint: &Footprint, slabs: usize) -> usize {
    SLAB_BYTES * slabs * (1 + usize::from(footprint.packing.units == Units::Split))
}

pub(super) fn step_slabs(band: &Band, window_slabs: usize) -> usize {
    if band.taps == 1 { window_slabs } else { 2 }
}

/// Those that gather a window. A warp may span two, and waits for both, unless the ring is too short for that.
/// Its next loads are less than a lap further on.
fn threads(needed: usize, stages: usize) -> usize {
    let fewest = (32 * GATHER_WARPS as usize).div_ceil(stages - 1).max(32);
    needed.max(fewest).next_multiple_of(if stages < 4 { 32 } else { 1 })
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { sheet, stacked, width, item_tiles, .. }, rows) = (self, BLOCK_ROWS as usize);
        let Sheet { access, exit, strips, .. } = sheet;
        let (slabs, buffers) = (self.window_slabs, self.boxes.buffers);
        let tile = format!("{}x{}", stacked * rows, (3 - stacked) * width);
        write!(
            f,
            "conv_wgmma, {item_tiles} of {tile} on {strips} strips, {access:?} {slabs}x{buffers} to {exit:?}{}",
            if self.cluster > 1 { ", in pairs" } else { "" }
        )
    }
}
