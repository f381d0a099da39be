//! How one problem lies on the implicit GEMM's lattice, whatever the tiling.

use warpsmith_kernels::conv::{Input, Output, Rows, Target};

use super::bands::{Band, Extent};
use super::packing::{Packing, break_even};
use super::repack::Repack;
use super::tiling::{Steps, Tiling};
use super::{INDEX_LIMIT, Layouts, Operands, Request, divisor};
use crate::limits::GpuLimits;
use crate::problem::conv::Problem;

/// Room for the columns by which the last tile and its window overhang the lattice.
pub(super) const OVERHANG: usize = 1 << 12;

#[derive(Clone)]
pub(super) struct Footprint {
    pub packing: Packing,
    /// With the packing's filter, which may be folded.
    pub problem: Problem,
    pub layouts: Layouts,
    pub snakes_input: bool,
    pub rectifies_input: bool,
    pub gpu: GpuLimits,
    pub extents: [Extent; 2],
    /// Points of the lattice, up to the last that has an output.
    pub columns: usize,
    /// Bytes of scratch for the packed weights; 0 if they were packed ahead of time.
    pub weight_bytes: usize,
}

impl Footprint {
    /// `None` if the direct kernel is faster, or the problem needs more than 32-bit indices.
    pub fn new(request: &Request, packing: Packing) -> Option<Self> {
        let &Request { problem, layouts, snakes_input, rectifies_input, gpu, .. } = request;
        let unfolded = problem.filter.taps;
        let problem = Problem { filter: packing.filter, ..problem };
        let mostly_cropped = (0..2).any(|axis| problem.filter.steps(axis).0 > problem.output[axis]);
        if mostly_cropped || problem.input.contains(&0) {
            return None;
        }
        let extents = [0, 1].map(|axis| Extent::new(&problem, &packing.bands, axis));
        let ([down, across], halo) = (extents, packing.bands.halo);
        let lattice_rows = problem.images.checked_mul(down.pitch)?;
        let reach = (lattice_rows + halo[0]).checked_mul(across.pitch)?.checked_add(halo[1])?;
        let spans = [0, 1].map(|axis| {
            let taps = unfolded[axis];
            let span = (extents[axis].pitch + 1).saturating_mul(taps.stride);
            span.saturating_add(taps.reach() + problem.padding[axis] + problem.input[axis])
        });
        if reach.max(spans[0]).max(spans[1]) >= INDEX_LIMIT - OVERHANG {
            return None;
        }
        let columns = (lattice_rows - down.pitch + down.used - 1) * across.pitch + across.used;
        let used = (problem.images * down.used * across.used) as f64 / columns as f64;
        let pays = used * packing.density >= break_even(packing.units);
        let weight_bytes = request.weight_bytes(&packing);
        pays.then_some(Self {
            packing,
            problem,
            layouts,
            snakes_input,
            rectifies_input,
            gpu,
            extents,
            columns,
            weight_bytes,
        })
    }

    /// The tilings whose scratch fits in `room`, and whose tiles a launch can number.
    pub fn tilings(&self, room: usize) -> Vec<Tiling> {
        if self.packing.fold.is_some() {
            return Vec::new();
        }
        let (bands, smallest) =
            (&self.packing.bands.list, Tiling::smallest(&self.packing, &self.gpu));
        let most_tiles: f64 = bands.iter().map(|band| self.tiles(&smallest, band)).sum();
        let mut tilings = Tiling::all(&self.packing, &self.gpu);
        for tiling in tilings.iter_mut().filter(|tiling| self.snakes_input && !tiling.packs_input) {
            tiling.variant =
                tiling.variant.snaking(&self.packing, self.gpu.arch).unwrap_or(tiling.variant);
        }
        tilings.retain(|tiling| {
            let tiles: f64 = self.with_taps().map(|band| self.tiles(tiling, band)).sum();
            self.input_bytes(tiling).saturating_add(self.weight_bytes) <= room
                && tiles.max(most_tiles) < (INDEX_LIMIT / 2) as f64
        });
        tilings
    }

    /// Whether Snake must be a pass of its own, before this tiling.
    pub fn snakes_apart(&self, tiling: &Tiling) -> bool {
        self.snakes_input && !tiling.packs_input && !tiling.variant.snakes()
    }

    /// Bytes of scratch for the packed input; 0 if the kernel gathers it.
    pub fn input_bytes(&self, tiling: &Tiling) -> usize {
        if tiling.packs_input { self.repack(tiling).bytes(self) } else { 0 }
    }

    /// It reaches to the end of the last window.
    pub fn repack(&self, tiling: &Tiling) -> Repack {
        let [line_step, tap_step] = self.lattice_steps();
        let last_tile = (self.columns - 1) / tiling.columns * tiling.columns;
        let ends = self.with_taps().map(|band| {
            let Steps { taps, tap_groups, window, .. } =
                tiling.steps(&self.packing, band, &self.gpu);
            self.start(band)
                + (band.strips[0].taps - 1) * line_step
                + (tap_groups - 1) * taps * tap_step
                + window
        });
        Repack::new(last_tile + ends.max().unwrap_or(0), 1)
    }

    pub fn tiles(&self, tiling: &Tiling, band: &Band) -> f64 {
        let row_tiles = self.packing.rows(band).div_ceil(tiling.rows) * self.problem.filter.groups;
        row_tiles as f64 * self.columns.div_ceil(tiling.columns) as f64
    }

    pub fn with_taps(&self) -> impl Iterator<Item = &Band> {
        self.packing.bands.list.iter().filter(|band| band.taps > 0)
    }

    /// Points between the lines of a plane, and between the taps of a line.
    pub fn lattice_steps(&self) -> [usize; 2] {
        // A step that no band takes may be of any size.
        let [rows, points] = [0, 1]
            .map(|axis| self.packing.bands.lattice_steps[axis].min(self.packing.bands.halo[axis]));
        [rows * self.extents[1].pitch, points]
    }

    pub fn start(&self, band: &Band) -> usize {
        band.strips[0].start * self.extents[1].pitch + band.strips[1].start
    }

    /// The input, as it is, on the lattice.
    pub fn input<T: Copy>(&self, operands: &Operands<T>) -> Input<T> {
        let filter = &self.problem.filter;
        Input {
            x: operands.x,
            size: self.problem.input.map(|size| size as u32),
            origin: self.extents.map(|extent| extent.origin as i32),
            stride: [0, 1].map(|axis| filter.steps(axis).1 as u32),
            plane_step: filter.taps.map(|taps| taps.dilation as u32),
            channels: filter.inputs as u32,
            slope: operands.input_slope,
            snake: operands.input_snake,
            tf32: false,
            in_pairs: false,
        }
    }

    pub fn target<T>(&self, output: Output<T>) -> Target<T> {
        Target {
            output,
            size: self.problem.output.map(|size| size as u32),
            steps: [0, 1].map(|axis| self.problem.filter.steps(axis).0 as u32),
            channels: self.problem.filter.outputs as u32,
        }
    }

    pub fn rows(&self, band: &Band) -> Rows {
        let first_output =
            |axis: usize| self.extents[axis].first_output + band.strips[axis].first_phase as isize;
        Rows {
            count: self.packing.rows(band) as u32,
            phases: divisor(band.phases()),
            phases_across: divisor(band.strips[1].phases),
            first_output: [0, 1].map(|axis| first_output(axis) as i32),
        }
    }

    /// See [`Input::in_pairs`](warpsmith_kernels::conv::Input::in_pairs).
    pub fn reads_pairs(&self) -> bool {
        let (filter, width) = (&self.problem.filter, self.problem.input[1]);
        let Extent { pitch, origin, .. } = self.extents[1];
        let is_whole_slabs = self.packing.float.size() == 2 && filter.inputs.is_multiple_of(16);
        let holds_rows =
            filter.steps(1).1 == 1 && origin <= 0 && pitch >= width + origin.unsigned_abs();
        let is_even = self.layouts.input_pairs && (pitch | width).is_multiple_of(2);
        let has_spare_point = self.packing.bands.halo[1] > 0;
        let is_one_plane = self.packing.bands.planes == [1, 1];
        is_whole_slabs
            && holds_rows
            && is_even
            && is_one_plane
            && (has_spare_point || origin % 2 == 0)
    }

    /// See [`ImplicitGemm::in_quads`](warpsmith_kernels::conv::ImplicitGemm::in_quads).
    pub fn writes_quads(&self) -> bool {
        self.layouts.output_quads
            && (0..2).all(|axis| self.problem.filter.steps(axis).0 == 1)
            && (self.extents[1].pitch | self.problem.output[1]).is_multiple_of(4)
    }
}
