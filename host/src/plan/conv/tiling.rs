//! The tiles that the tiled kernels offer, and how a band falls into their steps.

use warpsmith_kernels::conv::{Chunk, tiled};

use super::bands::Band;
use super::packing::Packing;
use super::variants::Variant;
use crate::limits::GpuLimits;
use crate::{Arch, Grid};

pub(super) const WARPS: usize = tiled::WARPS as usize;
pub(super) const SLAB_BYTES: usize = 2 * size_of::<Chunk>();
/// Below this, a stage of the tiled kernel is too short to pay for its barrier.
const MIN_STAGE_BYTES: usize = 12 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    pub variant: &'static Variant,
    /// The rows and columns of a block.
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
    /// Every way to arrange the warps of every kernel that reads this packing.
    pub(super) fn all(packing: &Packing, gpu: &GpuLimits) -> Vec<Self> {
        let mut all = Vec::new();
        for variant in Variant::serving(packing, gpu.arch) {
            for stacked in (1..=WARPS).rev().filter(|&stacked| WARPS.is_multiple_of(stacked)) {
                let gathering = Self::of_warps(variant, stacked);
                all.push(gathering);
                all.extend(
                    (!packing.suits_wgmma).then_some(Self { packs_input: true, ..gathering }),
                );
            }
        }
        all.retain(|tiling| tiling.rows <= packing.block_rows);
        all
    }

    /// The tiling for bands without taps, which only write.
    pub(super) fn smallest(packing: &Packing, gpu: &GpuLimits) -> Self {
        let variant = Variant::serving(packing, gpu.arch).min_by_key(|variant| variant.tile);
        Self::of_warps(variant.expect("every tier has a tiled kernel for each type"), 1)
    }

    /// A block, with this many of its warps one above another.
    fn of_warps(variant: &'static Variant, stacked: usize) -> Self {
        let [rows, columns] = variant.tile;
        Self {
            variant,
            rows: rows * stacked,
            columns: columns * WARPS / stacked,
            packs_input: false,
        }
    }

    /// The longest steps that fit in a stage, evened out.
    pub(super) fn steps(&self, packing: &Packing, band: &Band, gpu: &GpuLimits) -> Steps {
        let share = gpu.block_share(tiled::MAX_BLOCKS) / tiled::STAGES;
        let room = (share.min(tiled::MAX_STAGE_BYTES) as usize).max(MIN_STAGE_BYTES);
        let tap_step = packing.bands.lattice_steps[1];
        // Gathering in pairs may start a point early, and then leaves the last one out.
        let spare = usize::from(
            !self.packs_input && packing.float.size() == 2 && packing.bands.halo[1] > 0,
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
        let at_once = band.lines == 1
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

/// An overlapping launch of blocks that need `shared` bytes each.
///
/// Blocks that start early crowd onto the multiprocessors that the previous kernel leaves first. Asking for
/// more shared memory keeps each to its share of a single wave.
pub(super) fn spread_grid(blocks: u32, shared: u32, gpu: &GpuLimits) -> Grid {
    let share = blocks.div_ceil(gpu.multiprocessors);
    let crowds = gpu.arch == Arch::Sm90a && share < tiled::MAX_BLOCKS;
    let reserved = if crowds { gpu.shared_bytes / (share + 1) + 1024 } else { 0 };
    Grid::new(blocks).shared(shared.max(reserved)).overlap_previous()
}
