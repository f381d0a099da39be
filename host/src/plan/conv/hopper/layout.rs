//! The ways to tile a problem for Hopper's kernel, and to share out a block's memory.

use std::fmt;

use warpsmith_kernels::conv::MAX_BANDS;
use warpsmith_kernels::conv::hopper::{
    self, Access, BLOCK_ROWS, GATHER_SLABS, SLICE_BYTES, SPLIT_WIDTH, WIDTHS,
};

use super::sheet::Sheet;
use super::taps::{Limits, Taps};
use crate::plan::conv::INDEX_LIMIT;
use crate::plan::conv::footprint::Footprint;
use crate::plan::units::Units;

/// The most slices of weights in a stage, counting both blocks.
const STAGE_SLICES: usize = 14;
/// The ring of weights has about so many bytes.
const WEIGHT_BYTES: usize = 72 << 10;
/// The most stages of either ring.
const MAX_STAGES: usize = 16;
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
    /// Stages, and the bytes of each.
    pub(super) window_ring: [usize; 2],
    pub(super) weight_ring: [usize; 2],
    pub(super) limits: Limits,
    /// The windows of some channels, and all their points.
    pub(super) windows: usize,
    pub(super) points: usize,
    /// The steps of a tile of each band.
    pub(super) steps: [usize; MAX_BANDS],
}

impl Layout {
    /// None if the kernel cannot run the problem.
    pub fn all(footprint: &Footprint) -> Vec<Self> {
        let (packing, mut all) = (&footprint.packing, Vec::new());
        let bands = &packing.bands.list;
        if !packing.suits_wgmma
            || bands.len() > MAX_BANDS
            || bands.iter().any(|band| band.taps == 0)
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
                    .filter_map(|&width| Self::new(footprint, sheet, stacked, width as usize))
                {
                    let lengths = layout.item_lengths(footprint);
                    for item_tiles in lengths {
                        all.push(Self { item_tiles, ..layout });
                    }
                }
            }
        }
        all.retain(|layout| layout.items(footprint) < INDEX_LIMIT);
        all
    }

    fn new(footprint: &Footprint, sheet: Sheet, stacked: usize, width: usize) -> Option<Self> {
        let (packing, parts) =
            (&footprint.packing, 1 + usize::from(footprint.packing.units == Units::Split));
        let room = (footprint.gpu.shared_bytes
            - hopper::shared_bytes([MAX_STAGES as u32, 0], [MAX_STAGES as u32, 0]))
            as usize;
        let point_bytes = |slabs: usize| 32 * parts * slabs;
        let narrow = GATHER_SLABS as usize;
        let points =
            ((room - WEIGHT_BYTES) / 2 / 1024 * 1024 / point_bytes(narrow)).min(MAX_POINTS);
        let columns = width + (2 - stacked) * advance(&sheet, width);
        let limits = Limits { columns, points, taps: STAGE_SLICES / stacked.max(parts) };
        let taps = Taps::new(footprint, &sheet, limits)?;

        let window_bytes =
            |slabs: usize| (taps.points() * point_bytes(slabs)).next_multiple_of(1024);
        let fewest = if sheet.access == Access::Engine { 2 } else { 3 };
        let is_wide = parts == 1
            && packing.slabs > narrow
            && fewest * window_bytes(2 * narrow) <= room - WEIGHT_BYTES;
        let window_slabs = if is_wide { 2 * narrow } else { narrow };
        let (mut steps, mut slices) = ([0; MAX_BANDS], 0);
        for (steps, runs) in steps.iter_mut().zip(&taps.runs) {
            let (run_taps, step_slabs) = step_shape(runs, limits, window_slabs);
            *steps = runs.len() * packing.slabs.div_ceil(step_slabs);
            slices = slices.max(run_taps * step_slabs.min(packing.slabs));
        }
        let weight_bytes = stacked * slices * SLICE_BYTES as usize;
        let weight_stages = (WEIGHT_BYTES / weight_bytes).min(MAX_STAGES);
        let window_stages =
            ((room - weight_stages * weight_bytes) / window_bytes(window_slabs)).min(MAX_STAGES);
        Some(Self {
            sheet,
            stacked,
            width,
            window_slabs,
            item_tiles: 1,
            window_ring: [window_stages, window_bytes(window_slabs)],
            weight_ring: [weight_stages, weight_bytes],
            limits,
            windows: taps.windows.len(),
            points: taps.windows.iter().map(|window| window.points as usize).sum(),
            steps,
        })
    }

    /// The row tiles that an item may have: several only if all their windows stay in the ring.
    fn item_lengths(&self, footprint: &Footprint) -> Vec<usize> {
        let stays = self.item_windows(footprint) <= self.window_ring[0];
        let parts = [1, 2, 3, 4, 6, 8].into_iter().filter(|_| stays);
        let mut lengths =
            Vec::from_iter(parts.map(|parts| self.row_tiles(footprint).div_ceil(parts)).chain([1]));
        lengths.dedup();
        lengths
    }

    pub(super) fn item_windows(&self, footprint: &Footprint) -> usize {
        self.windows * footprint.packing.slabs.div_ceil(self.window_slabs)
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

/// Quads that straddle need the next column, and pairs an even one to start at.
fn advance(sheet: &Sheet, width: usize) -> usize {
    width - 2 * usize::from(sheet.straddles)
}

/// The taps of a band's longest run, and the slabs of its steps.
pub(super) fn step_shape(
    runs: &[hopper::Run],
    limits: Limits,
    window_slabs: usize,
) -> (usize, usize) {
    let taps = runs.iter().map(|run| run.taps as usize).max().unwrap_or(1);
    (taps, window_slabs.min(1 << (limits.taps / taps).ilog2()))
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { sheet, stacked, width, item_tiles, .. }, rows) = (self, BLOCK_ROWS as usize);
        let Sheet { access, exit, strips, .. } = sheet;
        let tile = format!("{}x{}", stacked * rows, (3 - stacked) * width);
        write!(f, "conv_wgmma, {item_tiles} of {tile} on {strips} strips, {access:?} to {exit:?}")
    }
}
