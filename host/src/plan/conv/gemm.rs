//! The implicit GEMM of one problem: its cheapest tiling, and the parameters of its launches.

use bytemuck::Zeroable;
use warpsmith_device::Global;
use warpsmith_kernels::conv::{
    self as kernels, Chunk, Images, Input, Lattice, MAX_BANDS, Output, Product, pack, tiled,
};

use super::bands::{Band, Extent};
use super::packing::Packing;
use super::tiling::{Loop, Steps, Tiling};
use super::{INDEX_LIMIT, divisor, gcd};
use crate::backend::GpuLimits;
use crate::ops::conv::Problem;
use crate::{Arch, Grid};

/// Room for the columns by which the last tile and its window overhang the lattice.
const OVERHANG: usize = 1 << 12;

/// What a further launch costs.
const LAUNCH_CLOCKS: f64 = 3000.0;
/// How fast a multiprocessor packs the input, at its share of the memory's bandwidth.
const PACKED_BYTES_PER_CLOCK: f64 = 7.0;

pub(crate) struct Gemm {
    pub packing: Packing,
    problem: Problem,
    gpu: GpuLimits,
    extents: [Extent; 2],
    /// Points of the lattice, up to the last that has an output.
    columns: usize,
    tiling: Tiling,
}

/// The tensors of a GEMM, and the scratch that holds its packed operands.
pub(crate) struct Operands<T> {
    pub x: Images<T>,
    pub input_slope: Option<f32>,
    pub packed_input: Global<Chunk>,
    pub packed_weights: Global<Chunk>,
    pub output: Output<T>,
}

impl Gemm {
    /// `None` if the direct kernel is faster, or the problem needs more than 32-bit indices.
    /// The packed input takes at most `room` bytes. The weights may already be `packed`.
    pub fn new(
        problem: &Problem,
        packing: Packing,
        gpu: &GpuLimits,
        room: usize,
        packed: bool,
    ) -> Option<Self> {
        let mostly_cropped = (0..2).any(|axis| problem.filter.steps(axis).0 > problem.output[axis]);
        if mostly_cropped || problem.input.contains(&0) {
            return None;
        }
        let extents = [0, 1].map(|axis| Extent::new(problem, &packing.bands, axis));
        let ([down, across], halo) = (extents, packing.bands.halo);
        let lattice_rows = problem.images.checked_mul(down.pitch)?;
        let reach = (lattice_rows + halo[0]).checked_mul(across.pitch)?.checked_add(halo[1])?;
        let spans = [0, 1].map(|axis| {
            let taps = problem.filter.taps[axis];
            let span = (extents[axis].pitch + 1).saturating_mul(taps.stride);
            span.saturating_add(taps.reach() + problem.padding[axis] + problem.input[axis])
        });
        if reach.max(spans[0]).max(spans[1]) >= INDEX_LIMIT - OVERHANG {
            return None;
        }
        let columns = (lattice_rows - down.pitch + down.used - 1) * across.pitch + across.used;
        let used = (problem.images * down.used * across.used) as f64 / columns as f64;
        if used * packing.density < packing.units.break_even() {
            return None;
        }

        let candidates = Tiling::candidates(&packing, gpu);
        let mut gemm = Self {
            packing,
            problem: *problem,
            gpu: *gpu,
            extents,
            columns,
            tiling: Tiling::BIAS_ONLY,
        };
        let fitting = candidates.into_iter().filter(|tiling| gemm.input_bytes(tiling) <= room);
        let costs = fitting.filter_map(|tiling| Some((gemm.clocks(&tiling, packed)?, tiling)));
        let (_, tiling) = costs.min_by(|a, b| a.0.total_cmp(&b.0))?;
        gemm.tiling = tiling;
        Some(gemm)
    }

    /// Bytes of scratch for the packed input; 0 if the kernel gathers it.
    pub fn packed_input_bytes(&self) -> usize {
        self.input_bytes(&self.tiling)
    }

    fn input_bytes(&self, tiling: &Tiling) -> usize {
        let chunks =
            self.problem.filter.groups * self.packing.bands.planes * 2 * self.packing.slabs;
        if tiling.packs_input {
            chunks.saturating_mul(self.packed_points(tiling) * size_of::<Chunk>())
        } else {
            0
        }
    }

    /// Points up to the end of the last window.
    fn packed_points(&self, tiling: &Tiling) -> usize {
        let [line_step, tap_step] = self.lattice_steps();
        let last_tile = (self.columns - 1) / tiling.columns * tiling.columns;
        let ends = self.with_taps().map(|band| {
            let Steps { taps, tap_groups, window, .. } =
                tiling.steps(&self.packing, band, &self.gpu);
            self.start(band)
                + (band.lines - 1) * line_step
                + (tap_groups - 1) * taps * tap_step
                + window
        });
        (last_tile + ends.max().unwrap_or(0)).next_multiple_of(8)
    }

    /// An estimate of the time; `None` if there would be too many tiles.
    fn clocks(&self, tiling: &Tiling, packed: bool) -> Option<f64> {
        let (packing, multiprocessors) = (&self.packing, f64::from(self.gpu.multiprocessors));
        let (mut tiles, mut total, mut longest, mut latency) = (0.0, 0.0, 0.0f64, 0.0f64);
        for band in self.with_taps() {
            let (count, steps) = (self.tiles(tiling, band), tiling.steps(packing, band, &self.gpu));
            let clocks = tiling.tile_clocks(packing, band, &steps);
            (tiles, total, longest) = (tiles + count, total + count * clocks, longest.max(clocks));
            latency = latency.max(tiling.latency(clocks, &steps));
        }
        let most_tiles = packing.bands.list.iter().map(|band| self.tiles(&Tiling::BIAS_ONLY, band));
        let busiest = ((tiles / multiprocessors).ceil() * total / tiles).max(longest);
        // Plain weights need a launch anyway, which packs the input too.
        let launch = if packed { LAUNCH_CLOCKS } else { 0.0 };
        let pack_pass = match self.input_bytes(tiling) {
            0 => 0.0,
            bytes => launch + bytes as f64 / multiprocessors / PACKED_BYTES_PER_CLOCK,
        };
        (tiles.max(most_tiles.sum()) < (INDEX_LIMIT / 2) as f64)
            .then_some(busiest + latency + pack_pass)
    }

    fn tiles(&self, tiling: &Tiling, band: &Band) -> f64 {
        let row_tiles = self.packing.rows(band).div_ceil(tiling.rows) * self.problem.filter.groups;
        row_tiles as f64 * self.columns.div_ceil(tiling.columns) as f64
    }

    fn with_taps(&self) -> impl Iterator<Item = &Band> {
        self.packing.bands.list.iter().filter(|band| band.taps > 0)
    }

    /// Points between lines, and between the taps of a line.
    fn lattice_steps(&self) -> [usize; 2] {
        // A step that no band takes may be of any size.
        let [rows, points] = [0, 1]
            .map(|axis| self.packing.bands.lattice_steps[axis].min(self.packing.bands.halo[axis]));
        [rows * self.extents[1].pitch, points]
    }

    fn start(&self, band: &Band) -> usize {
        band.strips[0].start * self.extents[1].pitch + band.strips[1].start
    }

    fn lattice(&self) -> Lattice {
        let [height, width] = self.extents.map(|extent| divisor(extent.pitch));
        Lattice { height, width, images: self.problem.images as u32 }
    }

    fn input<T: Copy>(&self, operands: &Operands<T>) -> Input<T> {
        let filter = &self.problem.filter;
        Input {
            x: operands.x,
            size: self.problem.input.map(|size| size as u32),
            origin: self.extents.map(|extent| extent.origin as i32),
            stride: filter.steps(1).1 as u32,
            plane_step: filter.taps[1].dilation as u32,
            channels: filter.inputs as u32,
            slope: operands.input_slope,
            tf32: self.packing.tf32(),
            in_pairs: self.reads_pairs(&operands.x),
        }
    }

    /// See [`Input::in_pairs`].
    fn reads_pairs<T>(&self, x: &Images<T>) -> bool {
        let (filter, width) = (&self.problem.filter, self.problem.input[1]);
        let Extent { pitch, origin, .. } = self.extents[1];
        let holds_rows = origin <= 0 && pitch >= width + origin.unsigned_abs();
        let has_spare_point = self.packing.bands.halo[1] > 0;
        size_of::<T>() == 2
            && filter.inputs.is_multiple_of(16)
            && filter.steps(1).1 == 1
            && (holds_rows && (pitch | width).is_multiple_of(2) && x.has_vectors_of(2))
            && (has_spare_point || origin % 2 == 0)
    }

    /// See [`Product::in_quads`].
    fn writes_quads<T>(&self, output: &Output<T>) -> bool {
        let mut tensors = [&output.y].into_iter().chain(&output.residuals);
        [0, 1].iter().all(|&axis| self.problem.filter.steps(axis).0 == 1)
            && (self.extents[1].pitch | self.problem.output[1]).is_multiple_of(4)
            && tensors.all(|images| images.first.is_null() || images.has_vectors_of(4))
    }

    /// What packs the input, if anything does, and its thread blocks.
    pub fn input_packing<T: Copy>(
        &self,
        operands: &Operands<T>,
    ) -> Option<(pack::Inputs<T>, usize)> {
        let (points, slabs) = (self.packed_points(&self.tiling), self.packing.slabs);
        let stretches = points.div_ceil(pack::THREADS as usize);
        let slab_groups = slabs.div_ceil(pack::INPUT_SLABS as usize);
        let digits = [slab_groups, self.packing.bands.planes, self.problem.filter.groups];
        let inputs = pack::Inputs {
            from: self.input(operands),
            lattice: self.lattice(),
            to: operands.packed_input,
            points: points as u32,
            slabs: slabs as u32,
            digits: digits.map(divisor),
        };
        self.tiling.packs_input.then(|| (inputs, digits.iter().product::<usize>() * stretches))
    }

    /// The launches that multiply.
    pub fn launches<T: Copy>(&self, operands: &Operands<T>) -> Vec<(Tiling, Grid, Product<T>)> {
        let indices: Vec<_> = (0..self.packing.bands.list.len()).collect();
        let (with_taps, without) = indices.split_at(self.with_taps().count());
        let sets = [(with_taps, self.tiling), (without, Tiling::BIAS_ONLY)];
        let passes = sets
            .into_iter()
            .flat_map(|(set, tiling)| set.chunks(MAX_BANDS).map(move |bands| (bands, tiling)));
        passes
            .map(|(bands, tiling)| {
                let product = self.product(operands, bands, &tiling);
                (tiling, self.grid(&tiling, &product), product)
            })
            .collect()
    }

    fn grid<T>(&self, tiling: &Tiling, product: &Product<T>) -> Grid {
        let Loop::Tiled([rows, columns]) = tiling.main_loop else {
            // Where row tiles differ in work, a persistent block must not keep meeting the same.
            let (tiles, most) = (product.tiles as usize, self.gpu.multiprocessors as usize);
            let (first, second) = (&product.bands[0], &product.bands[1]);
            let ragged = first.rows % product.tile_rows != 0 && tiles > 4 * most;
            let uneven = ragged || tiles > most && second.first_tile != u32::MAX;
            let rotates =
                |blocks: &usize| !uneven || gcd(*blocks, product.row_tiles.get() as usize) == 1;
            return Grid::new((1..=tiles.min(most)).rev().find(rotates).unwrap_or(1))
                .overlap_previous();
        };
        let stages =
            product.bands.iter().map(|band| band.steps).max().unwrap_or(0).min(tiled::STAGES);
        let needed =
            (stages * product.stage_bytes).max(tiled::epilogue_bytes(rows as u32, columns as u32));
        // Blocks that start early crowd onto the multiprocessors that the previous kernel leaves
        // first. Asking for more shared memory keeps each to its share of a single wave.
        let share = product.tiles.div_ceil(self.gpu.multiprocessors);
        let crowds = self.gpu.arch == Arch::Sm90a && share < tiled::MAX_BLOCKS;
        let reserved = if crowds { self.gpu.shared_bytes / (share + 1) + 1024 } else { 0 };
        Grid::new(product.tiles).shared(needed.max(reserved)).overlap_previous()
    }

    fn product<T: Copy>(
        &self,
        operands: &Operands<T>,
        indices: &[usize],
        tiling: &Tiling,
    ) -> Product<T> {
        let Self { problem, packing, .. } = self;
        let mut bands = [kernels::Band { first_tile: u32::MAX, ..Zeroable::zeroed() }; MAX_BANDS];
        let (mut row_tiles, mut stage_bytes) = (0, 0);
        for (slot, &index) in bands.iter_mut().zip(indices) {
            let band = &packing.bands.list[index];
            let steps = tiling.steps(packing, band, &self.gpu);
            *slot = self.band(index, &steps, row_tiles);
            row_tiles += packing.rows(band).div_ceil(tiling.rows);
            stage_bytes = stage_bytes.max(steps.stage_bytes);
        }
        let [line_step, tap_step] = self.lattice_steps().map(|step| step as u32);
        Product {
            bands,
            lattice: self.lattice(),
            input: self.input(operands),
            packed_input: operands.packed_input,
            packed_points: self.packed_points(&self.tiling) as u32,
            planes: packing.bands.planes as u32,
            weights: operands.packed_weights,
            block_rows: packing.block_rows as u32,
            slabs: packing.slabs as u32,
            line_step,
            tap_step,
            output: operands.output,
            output_size: problem.output.map(|size| size as u32),
            output_steps: [0, 1].map(|axis| problem.filter.steps(axis).0 as u32),
            outputs: problem.filter.outputs as u32,
            tile_rows: tiling.rows as u32,
            tile_columns: tiling.columns as u32,
            row_tiles: divisor(row_tiles),
            groups: divisor(problem.filter.groups),
            tiles: (row_tiles * problem.filter.groups * self.columns.div_ceil(tiling.columns))
                as u32,
            stage_bytes: stage_bytes as u32,
            in_quads: self.writes_quads(&operands.output),
        }
    }

    fn band(&self, index: usize, steps: &Steps, first_tile: usize) -> kernels::Band {
        let (packing, band) = (&self.packing, &self.packing.bands.list[index]);
        kernels::Band {
            rows: packing.rows(band) as u32,
            phases: divisor(band.phases()),
            phases_across: divisor(band.strips[1].phases),
            first_output: [0, 1].map(|axis| {
                (self.extents[axis].first_output + band.strips[axis].first_phase as isize) as i32
            }),
            weights: packing.first_chunk(index) as u32,
            group_chunks: packing.group_chunks(band) as u32,
            block_chunks: packing.block_chunks(band) as u32,
            lines: divisor(band.lines),
            taps: band.taps as u32,
            full_lines: band.full_lines as u32,
            start: self.start(band) as u32,
            tap_groups: divisor(steps.tap_groups),
            step_taps: steps.taps as u32,
            step_slabs: steps.slabs as u32,
            steps: steps.count as u32,
            window: divisor(steps.window),
            first_tile: first_tile as u32,
            unused: [0],
        }
    }
}
