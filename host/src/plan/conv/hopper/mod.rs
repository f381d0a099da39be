//! The launch of Hopper's kernel for one problem.

mod cost;
mod layout;
mod maps;
mod sheet;
mod taps;

use std::array::from_fn;

use warpsmith_device::instance::Instance;
use warpsmith_device::tma::{TensorMap, TensorMapSpec};
use warpsmith_kernels::conv::hopper::{
    self, Band, Boxes, MAX_STEPS, MAX_WINDOWS, Params, RingShape, Schedule, Step, Strips, Window,
};
use warpsmith_kernels::conv::{Fold, Lattice, MAX_BANDS, pack};

use super::footprint::Footprint;
use super::tiling::SLAB_BYTES;
use super::{Operands, Packing, divisor, gcd};
use crate::plan::units::Units;
use crate::{Float, Grid};
pub(super) use cost::Model;
pub(super) use layout::Layout;
use taps::Taps;

pub(crate) struct Hopper {
    pub instance: Instance,
    pub grid: Grid,
    footprint: Footprint,
    layout: Layout,
    bands: [Band; MAX_BANDS],
    windows: [Window; MAX_WINDOWS],
    steps: [Step; MAX_STEPS],
}

/// The kernel that reads this packing.
pub(super) fn instance(packing: &Packing) -> Instance {
    let has_type = |instance: &Instance| instance.dtype("T") == Some(packing.float.dtype());
    match packing.units {
        Units::Split => hopper::conv_wgmma_split_instances()[0],
        _ => hopper::conv_wgmma_instances()
            .into_iter()
            .find(has_type)
            .expect("each float type has one"),
    }
}

impl Hopper {
    pub(super) fn new(footprint: Footprint, layout: Layout) -> Self {
        let taps =
            Taps::new(&footprint, &layout.sheet, layout.limits).expect("the layout came from them");
        let (packing, row_bytes) =
            (&footprint.packing, layout::row_bytes(&footprint, layout.window_slabs));
        let (mut bands, mut steps, mut first_tile) = (Vec::new(), Vec::new(), 0);
        for (index, band) in packing.bands.list.iter().enumerate() {
            let (first_step, step_slabs) =
                (steps.len(), layout::step_slabs(band, layout.window_slabs));
            let mut window = None;
            for run in taps.of_band(index) {
                steps.extend((0..layout.window_slabs).step_by(step_slabs).map(|slab| Step {
                    weights: (run.weights + slab * band.taps) as u32,
                    inputs: (taps.point(run) * row_bytes + slab * SLAB_BYTES) as u32,
                    taps: run.taps as u32,
                    opens_window: (window.replace(run.window) != Some(run.window)).into(),
                }));
            }
            bands.push(Band {
                rows: footprint.rows(band),
                weights: packing.first_chunk(index) as u32,
                block_chunks: packing.block_chunks(band) as u32,
                taps: band.taps as u32,
                step_slabs: step_slabs as u32,
                steps: [first_step, steps.len()].map(|step| step as u32),
                first_tile,
            });
            first_tile += layout.tiles_of(packing.rows(band)) as u32;
        }
        Self {
            instance: instance(packing),
            grid: grid(&footprint, &layout),
            bands: from_fn(|index| {
                bands.get(index).copied().unwrap_or(Band { first_tile: u32::MAX, ..bands[0] })
            }),
            windows: from_fn(|index| taps.windows.get(index).copied().unwrap_or_default()),
            steps: from_fn(|index| steps.get(index).copied().unwrap_or_default()),
            footprint,
            layout,
        }
    }

    pub fn packing(&self) -> &Packing {
        &self.footprint.packing
    }

    /// Whether its input must have had its Snake: a folded chunk is not a run of channels.
    pub fn snakes_apart(&self) -> bool {
        self.footprint.snakes_input && self.packing().fold.is_some()
    }

    /// Bytes of scratch for the packed input; 0 if the kernel reads it in place.
    pub fn packed_input_bytes(&self) -> usize {
        self.layout.input_bytes(&self.footprint)
    }

    /// What packs the input, if anything does, and its thread blocks.
    pub fn input_packing<T: Copy>(
        &self,
        operands: &Operands<T>,
    ) -> Option<(pack::Inputs<T>, usize)> {
        Some(self.layout.repack(&self.footprint)?.launch(&self.footprint, self.lattice(), operands))
    }

    /// The input's tensor map, if the copy engine reads it.
    pub fn input_map<T: Float>(&self, operands: &Operands<T>) -> Option<TensorMapSpec> {
        maps::input(&self.footprint, &self.layout, operands)
    }

    fn lattice(&self) -> Lattice {
        let Footprint { extents, problem, .. } = &self.footprint;
        let [height, width] = [extents[0].pitch, self.layout.sheet.pitch].map(divisor);
        Lattice { height, width, images: problem.images as u32 }
    }

    pub fn params<T: Copy>(&self, operands: &Operands<T>, map: TensorMap) -> Params<T> {
        let (footprint, layout, sheet) = (&self.footprint, &self.layout, &self.layout.sheet);
        let mut input = footprint.input(operands);
        input.origin[1] -= sheet.shift as i32;
        let [down, across] = footprint.packing.bands.planes.map(|planes| planes as u32);
        let ring = |[stages, bytes]: [usize; 2]| RingShape {
            stages: divisor(stages),
            bytes: bytes as u32,
        };
        Params {
            map,
            bands: self.bands,
            windows: self.windows,
            steps: self.steps,
            strips: Strips {
                lattice: self.lattice(),
                count: divisor(sheet.strips),
                width: sheet.strip_width as u32,
            },
            input,
            boxes: layout.boxes,
            access: sheet.access,
            fold: footprint.packing.fold.unwrap_or(Fold {
                rows: divisor(1),
                lines: 0,
                pitch: divisor(1),
                columns: 0,
            }),
            planes: [down, down * across],
            weights: operands.packed_weights,
            weights_are_settled: operands.weights_are_settled,
            target: footprint.target(operands.output),
            exit: sheet.exit,
            depths: (footprint.packing.slabs / layout.window_slabs) as u32,
            window_slabs: layout.window_slabs as u32,
            window_count: divisor(layout.windows),
            window_points: layout.points as u32,
            window_arrivals: divisor(layout.arrivals),
            tap_step: footprint.lattice_steps()[1] as u32,
            stacked: layout.stacked as u32,
            width: layout.width as u32,
            advance: layout.advance() as u32,
            schedule: Schedule {
                row_tiles: layout.row_tiles(footprint) as u32,
                item_tiles: layout.item_tiles as u32,
                row_parts: divisor(layout.row_parts(footprint)),
                groups: divisor(footprint.problem.filter.groups),
                items: layout.items(footprint) as u32,
            },
            window_ring: ring(layout.window_ring),
            weight_ring: ring(layout.weight_ring),
            cluster: layout.cluster as u32,
        }
    }
}

fn grid(footprint: &Footprint, layout: &Layout) -> Grid {
    let counts = [
        layout.items(footprint),
        layout.row_parts(footprint),
        footprint.gpu.multiprocessors as usize,
    ];
    let [items, parts, seats] = counts.map(|count| count / layout.cluster);
    // Where the parts differ in work, a cluster must not keep meeting the same.
    let rows = footprint.packing.rows(&footprint.packing.bands.list[0]);
    let is_ragged = rows.div_ceil(hopper::BLOCK_ROWS as usize)
        != counts[1] * layout.item_tiles * layout.stacked;
    let rotates = |count: &usize| *count == items || !is_ragged || gcd(*count, parts) == 1;
    let ([a, a_bytes], [b, b_bytes]) = (layout.window_ring, layout.weight_ring);
    let shared = (a * a_bytes + b * b_bytes) as u32
        + hopper::other_bytes((a + b) as u32)
        + Boxes::shared_bytes(layout.boxes.buffers, layout.boxes.bytes);
    let clusters = (1..=items.min(seats)).rev().find(rotates).unwrap_or(1);
    Grid::new(clusters * layout.cluster)
        .cluster(layout.cluster as u32)
        .shared(shared)
        .overlap_previous()
}
