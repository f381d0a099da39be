//! The launches of the tiled kernels for one problem.

use bytemuck::Zeroable;
use warpsmith_device::Global;
use warpsmith_kernels::conv::{
    self as kernels, Chunk, Images, ImplicitGemm, Input, Lattice, MAX_BANDS, Output, Snake, pack,
    tiled,
};
use warpsmith_kernels::index::Divisor;

use super::divisor;
use super::footprint::Footprint;
use super::packing::Packing;
use super::repack::Repack;
use super::tiling::{Steps, Tiling, spread_grid};
use crate::Grid;
use crate::limits::GpuLimits;

pub(crate) struct Gemm {
    /// The launches that multiply.
    pub passes: Vec<Pass>,
    /// Bytes of scratch for the packed input; 0 if the kernel gathers it.
    pub packed_input_bytes: usize,
    /// Whether its input must have had its Snake.
    pub snakes_apart: bool,
    repack: Repack,
    lattice: Lattice,
    groups: Divisor,
    footprint: Footprint,
}

/// One launch, which takes some of the bands.
pub(crate) struct Pass {
    pub tiling: Tiling,
    bands: [kernels::Band; MAX_BANDS],
    row_tiles: Divisor,
    tiles: u32,
    stage_bytes: u32,
}

/// The tensors of a GEMM, and the scratch that holds its packed operands.
pub(crate) struct Operands<T> {
    pub x: Images<T>,
    pub input_slope: Option<f32>,
    pub input_snake: Snake,
    pub packed_input: Global<Chunk>,
    pub packed_weights: Global<Chunk>,
    /// Whether those may be read before the previous kernel has ended.
    pub weights_are_settled: bool,
    /// Whether the output's bias may.
    pub bias_is_settled: bool,
    pub output: Output<T>,
}

impl Gemm {
    pub(super) fn new(footprint: Footprint, tiling: Tiling) -> Self {
        let bias_only = Tiling::smallest(&footprint.packing, &footprint.gpu);
        let indices: Vec<_> = (0..footprint.packing.bands.list.len()).collect();
        let (with_taps, without) = indices.split_at(footprint.with_taps().count());
        let mut passes = Vec::new();
        for (set, tiling) in [(with_taps, tiling), (without, bias_only)] {
            passes.extend(set.chunks(MAX_BANDS).map(|bands| Pass::new(&footprint, bands, tiling)));
        }
        let [height, width] = footprint.extents.map(|extent| divisor(extent.pitch));
        Self {
            passes,
            packed_input_bytes: footprint.input_bytes(&tiling),
            snakes_apart: footprint.snakes_apart(&tiling),
            repack: footprint.repack(&tiling),
            lattice: Lattice { height, width, images: footprint.problem.images as u32 },
            groups: divisor(footprint.problem.filter.groups),
            footprint,
        }
    }

    pub fn packing(&self) -> &Packing {
        &self.footprint.packing
    }

    /// What packs the input, if anything does, and its thread blocks.
    pub fn input_packing<T: Copy>(
        &self,
        operands: &Operands<T>,
    ) -> Option<(pack::Inputs<T>, usize)> {
        (self.packed_input_bytes > 0)
            .then(|| self.repack.launch(&self.footprint, self.lattice, operands))
    }

    pub fn product<T: Copy>(&self, pass: &Pass, operands: &Operands<T>) -> ImplicitGemm<T> {
        let Footprint { problem, packing, .. } = &self.footprint;
        let [line_step, tap_step] = self.footprint.lattice_steps().map(|step| step as u32);
        ImplicitGemm {
            bands: pass.bands,
            lattice: self.lattice,
            input: Input {
                in_pairs: self.footprint.reads_pairs(),
                ..self.footprint.input(operands)
            },
            packed_input: operands.packed_input,
            packed_points: self.repack.points as u32,
            planes: packing.bands.planes.iter().product::<usize>() as u32,
            planes_down: divisor(packing.bands.planes[0]),
            filter_rows: divisor(problem.filter.taps[0].count),
            weights: operands.packed_weights,
            block_rows: packing.block_rows as u32,
            slabs: packing.slabs as u32,
            line_step,
            tap_step,
            target: self.footprint.target(operands.output),
            tile_rows: pass.tiling.rows as u32,
            tile_columns: pass.tiling.columns as u32,
            row_tiles: pass.row_tiles,
            groups: self.groups,
            tiles: pass.tiles,
            stage_bytes: pass.stage_bytes,
            in_quads: self.footprint.writes_quads(),
        }
    }
}

impl Pass {
    /// For the bands with these indices.
    fn new(footprint: &Footprint, indices: &[usize], tiling: Tiling) -> Self {
        let Footprint { problem, packing, gpu, columns, .. } = footprint;
        let mut bands = [kernels::Band { first_tile: u32::MAX, ..Zeroable::zeroed() }; MAX_BANDS];
        let (mut row_tiles, mut stage_bytes) = (0, 0);
        for (slot, &index) in bands.iter_mut().zip(indices) {
            let steps = tiling.steps(packing, &packing.bands.list[index], gpu);
            *slot = band(footprint, index, &steps, row_tiles);
            row_tiles += (slot.rows.count as usize).div_ceil(tiling.rows);
            stage_bytes = stage_bytes.max(steps.stage_bytes as u32);
        }
        let tiles = (row_tiles * problem.filter.groups * columns.div_ceil(tiling.columns)) as u32;
        Self { tiling, bands, row_tiles: divisor(row_tiles), tiles, stage_bytes }
    }

    pub fn grid(&self, gpu: &GpuLimits) -> Grid {
        let [rows, columns] = self.tiling.variant.tile;
        let stages = self.bands.iter().map(|band| band.steps).max().unwrap_or(0).min(tiled::STAGES);
        let needed =
            (stages * self.stage_bytes).max(tiled::epilogue_bytes(rows as u32, columns as u32));
        spread_grid(self.tiles, needed, gpu)
    }
}

fn band(footprint: &Footprint, index: usize, steps: &Steps, first_tile: usize) -> kernels::Band {
    let (packing, band) = (&footprint.packing, &footprint.packing.bands.list[index]);
    kernels::Band {
        rows: footprint.rows(band),
        weights: packing.first_chunk(index) as u32,
        group_chunks: packing.group_chunks(band) as u32,
        block_chunks: packing.block_chunks(band) as u32,
        lines: divisor(band.lines),
        taps: band.taps as u32,
        full_lines: band.full_lines as u32,
        start: footprint.start(band) as u32,
        tap_groups: divisor(steps.tap_groups),
        step_taps: steps.taps as u32,
        step_slabs: steps.slabs as u32,
        steps: steps.count as u32,
        window: divisor(steps.window),
        first_tile: first_tile as u32,
        unused: [0],
    }
}
