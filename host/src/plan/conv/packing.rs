//! The layout of packed weights. It depends on the filter alone, so it serves any input.

use bytemuck::Zeroable;
use warpsmith_device::Global;
use warpsmith_device::dispatch::FloatType;
use warpsmith_kernels::conv::pack::{self, BandWeights};
use warpsmith_kernels::conv::{Chunk, Fold, MAX_BANDS, Weight, hopper};

use super::bands::{Band, Bands};
use super::{INDEX_LIMIT, divisor};
use crate::plan::units::Units;
use crate::problem::conv::{Direction, Filter, Taps};
use crate::{Arch, Precision};

/// Rows of a block: from those of the smallest tile to those of the largest.
const BLOCK_ROWS: std::ops::RangeInclusive<usize> = 16..=128;

/// The share of a GEMM's products that must be real ones for it to beat the direct kernel.
pub(super) fn break_even(units: Units) -> f64 {
    match units {
        Units::Fma | Units::Split => 0.3,
        Units::TensorCores => 0.04,
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Packing {
    pub(super) units: Units,
    /// Whether Hopper's kernel can read it.
    pub(super) suits_wgmma: bool,
    /// How `filter` came from the real one, if it is not that.
    pub(super) fold: Option<Fold>,
    pub(super) filter: Filter,
    pub(super) float: FloatType,
    pub(super) bands: Bands,
    pub(super) block_rows: usize,
    pub(super) slabs: usize,
    /// The share of the products that is not padding, with the smallest tile.
    pub(super) density: f64,
}

impl Packing {
    /// `None` if the filter suits only the direct kernel.
    pub fn new(
        filter: &Filter,
        float: FloatType,
        precision: Precision,
        arch: Arch,
    ) -> Option<Self> {
        let units = Units::new(float, precision, arch);
        let suits_wgmma = arch == Arch::Sm90a && units != Units::Fma;
        match folded(filter, float).filter(|_| suits_wgmma) {
            Some((filter, fold)) => Self::of(&filter, Some(fold), float, units, true),
            None => Self::of(filter, None, float, units, suits_wgmma),
        }
    }

    /// The same with blocks no taller than it needs, which only the tiled kernels read.
    pub(super) fn compact(&self, filter: &Filter) -> Option<Self> {
        Self::of(filter, None, self.float, self.units, false)
    }

    fn of(
        filter: &Filter,
        fold: Option<Fold>,
        float: FloatType,
        units: Units,
        suits_wgmma: bool,
    ) -> Option<Self> {
        let bands = Bands::new(filter)?;
        let slab_channels = 2 * size_of::<Chunk>() / float.size();
        // Hopper's kernel takes them in pairs.
        let slabs =
            filter.inputs.div_ceil(slab_channels).next_multiple_of(1 + usize::from(suits_wgmma));
        let most_rows =
            bands.list.iter().map(|band| band.phases().saturating_mul(filter.outputs)).max()?;
        if slabs == 0 || !(1..INDEX_LIMIT).contains(&most_rows) {
            return None;
        }
        let rows = bands.list[0].phases() * filter.outputs;
        let filled =
            |size: usize, multiple: usize| size as f64 / size.next_multiple_of(multiple) as f64;
        let density = filled(filter.inputs, slab_channels) * filled(rows, *BLOCK_ROWS.start());
        let block_rows = match suits_wgmma {
            true => hopper::BLOCK_ROWS as usize,
            false => rows.next_power_of_two().clamp(*BLOCK_ROWS.start(), *BLOCK_ROWS.end()),
        };
        let packing = Self {
            units,
            suits_wgmma,
            fold,
            filter: *filter,
            float,
            bands,
            block_rows,
            slabs,
            density,
        };
        (density >= break_even(units) && packing.chunks() < INDEX_LIMIT).then_some(packing)
    }

    /// The size of the packed weights.
    pub fn bytes(&self) -> usize {
        self.chunks() * size_of::<Chunk>()
    }

    fn chunks(&self) -> usize {
        self.first_chunk(self.bands.list.len())
    }

    /// Whether f32 operands are rounded as they are packed.
    pub(super) fn tf32(&self) -> bool {
        self.float == FloatType::F32 && self.units == Units::TensorCores
    }

    pub(super) fn rows(&self, band: &Band) -> usize {
        band.phases() * self.filter.outputs
    }

    pub(super) fn block_chunks(&self, band: &Band) -> usize {
        (band.lines * band.taps).saturating_mul(2 * self.slabs * self.block_rows)
    }

    pub(super) fn group_chunks(&self, band: &Band) -> usize {
        self.block_chunks(band).saturating_mul(self.rows(band).div_ceil(self.block_rows))
    }

    /// Where the weights of the band with this index start.
    pub(super) fn first_chunk(&self, index: usize) -> usize {
        let earlier = self.bands.list[..index].iter();
        earlier
            .map(|band| self.group_chunks(band).saturating_mul(self.filter.groups))
            .fold(0, usize::saturating_add)
    }

    /// The launches that pack `from` into `to`.
    pub fn launches(&self, from: Weight, to: Global<Chunk>) -> Vec<pack::Weights> {
        let with_taps: Vec<_> =
            self.bands.list.iter().enumerate().filter(|(_, band)| band.taps > 0).collect();
        let launch = |bands: &[(usize, &Band)]| {
            let mut weights = pack::Weights {
                bands: [BandWeights { first_block: u32::MAX, ..Zeroable::zeroed() }; MAX_BANDS],
                from,
                to,
                inputs: self.filter.inputs as u32,
                filter_rows: divisor(self.filter.taps[0].count),
                line_step: self.bands.filter_line_step as i32,
                tap_step: self.bands.filter_tap_step as i32,
                fold: self.fold,
                for_fma: self.units == Units::Fma,
                tf32: self.tf32(),
                blocks: 0,
            };
            for (slot, &(index, band)) in weights.bands.iter_mut().zip(bands) {
                *slot = self.band_weights(index, band, weights.blocks);
                weights.blocks += slot.chunks.div_ceil(pack::THREADS);
            }
            weights
        };
        with_taps.chunks(MAX_BANDS).map(launch).collect()
    }

    fn band_weights(&self, index: usize, band: &Band, first_block: u32) -> BandWeights {
        let blocks = self.rows(band).div_ceil(self.block_rows);
        BandWeights {
            digits: [band.taps, band.lines, self.block_rows, 2 * self.slabs, blocks].map(divisor),
            phases: divisor(band.phases()),
            phases_across: divisor(band.strips[1].phases),
            rows: self.rows(band) as u32,
            first_tap: band.strips.map(|strip| strip.first_tap as u32),
            full_lines: band.full_lines as u32,
            first_chunk: self.first_chunk(index) as u32,
            chunks: (self.group_chunks(band) * self.filter.groups) as u32,
            first_block,
        }
    }
}

/// The filter of one column whose channels are this one's taps, where that at least halves the depth. Its rows
/// are folded too, unless outputs share them.
fn folded(filter: &Filter, float: FloatType) -> Option<(Filter, Fold)> {
    let ([down, across], width) = (filter.taps, size_of::<Chunk>() / float.size());
    let rows = if down.stride > down.reach() { down.count } else { 1 };
    let lines = filter.inputs.checked_mul(rows).filter(|lines| (1..INDEX_LIMIT).contains(lines))?;
    let (pitch, parts) = (lines.next_multiple_of(4), across.count.div_ceil(width));
    let unfolded = filter.inputs.div_ceil(width).next_multiple_of(4) * rows * across.count;
    let inputs = pitch * parts * width;
    let pays = filter.inputs < width && 2 * pitch * parts <= unfolded && inputs < INDEX_LIMIT;
    (pays && filter.direction == Direction::Forward && filter.groups == 1).then(|| {
        let fold = Fold {
            rows: divisor(rows),
            lines: lines as u32,
            pitch: divisor(pitch),
            columns: across.count as u32,
        };
        let taps = [Taps { count: down.count / rows, ..down }, Taps { count: 1, ..across }];
        (Filter { inputs, taps, ..*filter }, fold)
    })
}
