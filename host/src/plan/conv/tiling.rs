//! The tiles that the GEMM kernels offer, how a band falls into their steps, and what they cost.

use warpsmith_kernels::conv::{Chunk, hopper, tiled};

use super::bands::Band;
use super::packing::{Packing, Units};
use crate::Arch;
use crate::backend::GpuLimits;

const SLAB_BYTES: usize = 2 * size_of::<Chunk>();
/// Below this, a stage of the tiled kernel is too short to pay for its barrier.
const MIN_STAGE_BYTES: usize = 12 << 10;

/// Which main loop runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loop {
    /// With `16 * size` rows by `32 * size` columns to a warp.
    Tiled {
        size: usize,
    },
    Hopper,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tiling {
    pub main_loop: Loop,
    pub rows: usize,
    pub columns: usize,
    /// Whether a pass before the GEMM packs the input.
    pub packs_input: bool,
}

/// How a tile of one band falls into steps.
#[derive(Clone, Copy, Debug)]
pub(super) struct Steps {
    pub taps: usize,
    pub tap_groups: usize,
    pub slabs: usize,
    pub count: usize,
    /// Points of a window.
    pub window: usize,
    pub stage_bytes: usize,
}

impl Tiling {
    /// The tiling for bands without taps, which only write.
    pub(super) const BIAS_ONLY: Self =
        Self { main_loop: Loop::Tiled { size: 1 }, rows: 16, columns: 128, packs_input: false };

    pub(super) fn candidates(packing: &Packing, gpu: &GpuLimits) -> Vec<Self> {
        let mut all = Vec::new();
        for (size, stacked) in [2, 1].into_iter().flat_map(|size| [(size, 4), (size, 2), (size, 1)])
        {
            let (rows, columns) =
                (16 * size * stacked, 32 * size * tiled::WARPS as usize / stacked);
            all.extend([false, true].map(|packs_input| Self {
                main_loop: Loop::Tiled { size },
                rows,
                columns,
                packs_input,
            }));
        }
        if gpu.arch == Arch::Sm90a && packing.units == Units::TensorCores {
            let rows = hopper::ROWS as usize;
            all.extend([256, 192, 128, 64].map(|columns| Self {
                main_loop: Loop::Hopper,
                rows,
                columns,
                packs_input: true,
            }));
        }
        all.retain(|tiling| tiling.rows <= packing.block_rows);
        all
    }

    /// The longest steps that fit in a stage, evened out.
    pub(super) fn steps(&self, packing: &Packing, band: &Band, gpu: &GpuLimits) -> Steps {
        let room = match self.main_loop {
            Loop::Hopper => hopper::STAGE_BYTES as usize,
            Loop::Tiled { .. } => {
                let shared_by_four = (gpu.shared_bytes / 4 - 1024) / tiled::STAGES;
                (shared_by_four.min(tiled::MAX_STAGE_BYTES) as usize).max(MIN_STAGE_BYTES)
            }
        };
        let tap_step = packing.bands.lattice_steps[1];
        let window =
            |taps: usize| (self.columns + taps.saturating_sub(1) * tap_step).next_multiple_of(8);
        let slab_bytes = |taps: usize| SLAB_BYTES * (taps * self.rows + window(taps));
        let even = |total: usize, most: usize| {
            (total.div_ceil(total.div_ceil(most)), total.div_ceil(most))
        };
        if band.taps == 0 {
            return Steps {
                taps: 0,
                tap_groups: 1,
                slabs: 1,
                count: 1,
                window: window(0),
                stage_bytes: 0,
            };
        }
        let fitting = (1..=band.taps).take_while(|&taps| slab_bytes(taps) <= room).count();
        let (taps, tap_groups) = even(band.taps, fitting);
        let (slabs, slab_groups) =
            even(packing.slabs, if tap_groups == 1 { room / slab_bytes(taps) } else { 1 });
        let count = slab_groups * band.lines * tap_groups;
        Steps {
            taps,
            tap_groups,
            slabs,
            count,
            window: window(taps),
            stage_bytes: slabs * slab_bytes(taps),
        }
    }

    /// An estimate of the clocks that a multiprocessor spends on one tile.
    pub(super) fn tile_clocks(&self, packing: &Packing, band: &Band, steps: &Steps) -> f64 {
        let (rows, columns) = (self.rows as f64, self.columns as f64);
        let slices = (packing.slabs * band.lines * band.taps) as f64;
        let points = (packing.slabs * band.lines * steps.tap_groups * steps.window) as f64;
        // Clocks for a slab of one row or point to come from L2, or to be gathered.
        let (copy, gather) = (0.7, 2.5);
        let loads = slices * rows * copy + points * if self.packs_input { copy } else { gather };
        let Loop::Tiled { size } = self.main_loop else {
            return loads.max(slices * columns.max(96.0)) + 0.12 * rows * columns + 800.0;
        };
        let (slice, load_share) = match (packing.units, size) {
            (Units::TensorCores, 1) => (55.0, 1.0),
            (Units::TensorCores, _) => (120.0, 1.0),
            (Units::Fma, 1) => (215.0, 0.4),
            (Units::Fma, _) => (600.0, 0.4),
        };
        slices * slice
            + loads * load_share
            + 0.2 * rows * columns
            + 100.0 * steps.count as f64
            + 200.0
    }
}
