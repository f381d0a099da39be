//! The tiles that the GEMM kernels offer, and how a band falls into their steps.

use warpsmith_kernels::conv::{Chunk, hopper, tiled};

use super::bands::Band;
use super::packing::{Packing, Units};
use crate::Arch;
use crate::limits::GpuLimits;

const SLAB_BYTES: usize = 2 * size_of::<Chunk>();
/// Below this, a stage of the tiled kernel is too short to pay for its barrier.
const MIN_STAGE_BYTES: usize = 12 << 10;

/// Which main loop runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loop {
    /// With this many rows and columns to a warp.
    Tiled([usize; 2]),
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
        Self { main_loop: Loop::Tiled([16, 32]), rows: 16, columns: 128, packs_input: false };

    pub(super) fn candidates(packing: &Packing, gpu: &GpuLimits) -> Vec<Self> {
        let mut all = Vec::new();
        let second_width =
            (packing.units == Units::Fma && gpu.arch >= Arch::Sm80).then_some([32, 56]);
        for warp in [[32, 64], [16, 32]].into_iter().chain(second_width) {
            for (stacked, packs_input) in
                [4, 2, 1].into_iter().flat_map(|stacked| [(stacked, false), (stacked, true)])
            {
                let (rows, columns) =
                    (warp[0] * stacked, warp[1] * tiled::WARPS as usize / stacked);
                all.push(Self { main_loop: Loop::Tiled(warp), rows, columns, packs_input });
            }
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
            Loop::Hopper => hopper::stage_bytes(self.columns, packing.dtype.size()) as usize,
            Loop::Tiled(_) => {
                let share = gpu.block_share(tiled::MAX_BLOCKS) / tiled::STAGES;
                (share.min(tiled::MAX_STAGE_BYTES) as usize).max(MIN_STAGE_BYTES)
            }
        };
        let tap_step = packing.bands.lattice_steps[1];
        // Gathering in pairs may start a point early, and then leaves the last one out.
        let spare = usize::from(
            !self.packs_input && packing.dtype.size() == 2 && packing.bands.halo[1] > 0,
        );
        let window = |taps: usize| {
            (self.columns + taps.saturating_sub(1) * tap_step + spare).next_multiple_of(8)
        };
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
        // A tile that fits in the whole ring takes one step.
        let at_once = self.main_loop != Loop::Hopper
            && band.lines == 1
            && packing.bands.list.len() == 1
            && slab_bytes(band.taps).saturating_mul(packing.slabs) <= tiled::STAGES as usize * room;
        let room = if at_once { tiled::STAGES as usize * room } else { room };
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
}
