//! The launch of Hopper's kernel for one problem.

mod cost;
mod layout;
mod sheet;
mod taps;

use std::array::from_fn;

use warpsmith_device::instance::Instance;
use warpsmith_device::tma::{Swizzle, TensorMap, TensorMapSpec, TmaElement};
use warpsmith_kernels::conv::hopper::{
    self, Access, Band, MAX_RUNS, MAX_WINDOWS, Params, Run, Schedule, Strips, Window,
};
use warpsmith_kernels::conv::{Images, Lattice, MAX_BANDS};

use super::footprint::Footprint;
use super::{Operands, Packing, divisor, gcd};
use crate::Grid;
use crate::plan::units::Units;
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
    runs: [Run; MAX_RUNS],
    lead: u32,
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
        let mut taps =
            Taps::new(&footprint, &layout.sheet, layout.limits).expect("the layout came from them");
        if layout.sheet.access == Access::Engine {
            // A tensor map has one size of tile.
            let points = taps.points() as u32;
            taps.windows.iter_mut().for_each(|window| window.points = points);
        }
        let (packing, runs) = (&footprint.packing, taps.runs.concat());
        let (mut bands, mut first_run, mut first_tile) = (Vec::new(), 0, 0);
        for (index, (band, own)) in packing.bands.list.iter().zip(&taps.runs).enumerate() {
            bands.push(Band {
                rows: footprint.rows(band),
                weights: packing.first_chunk(index) as u32,
                block_chunks: packing.block_chunks(band) as u32,
                taps: band.taps as u32,
                step_slabs: layout::step_shape(own, layout.limits, layout.window_slabs).1 as u32,
                runs: [first_run, first_run + own.len() as u32],
                first_tile,
            });
            first_run += own.len() as u32;
            first_tile += layout.tiles_of(packing.rows(band)) as u32;
        }
        Self {
            instance: instance(packing),
            grid: grid(&footprint, &layout),
            bands: from_fn(|index| {
                bands.get(index).copied().unwrap_or(Band { first_tile: u32::MAX, ..bands[0] })
            }),
            windows: from_fn(|index| taps.windows.get(index).copied().unwrap_or_default()),
            runs: from_fn(|index| runs.get(index).copied().unwrap_or_default()),
            lead: lead(&layout, &taps) as u32,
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

    /// The input's tensor map, if the copy engine reads it.
    pub fn input_map<T>(&self, x: &Images<T>) -> Option<TensorMapSpec> {
        let (Footprint { problem, .. }, layout) = (&self.footprint, &self.layout);
        let walk =
            layout.sheet.walk(&self.footprint).filter(|_| layout.sheet.access == Access::Engine)?;
        let channels = problem.filter.groups * problem.filter.inputs;
        let shape =
            [channels, problem.input[1], problem.input[0], problem.images].map(|size| size as u64);
        // The driver wants a real stride even on an axis of size 1.
        let strides = [1, 3, 2, 0].map(|axis| (x.strides[axis] * size_of::<T>() as u64).max(16));
        let element = if size_of::<T>() == 4 { TmaElement::Tf32 } else { TmaElement::Bits16 };
        let swizzle = if layout.window_slabs == 4 { Swizzle::Bytes128 } else { Swizzle::Bytes64 };
        let tile = [swizzle.row_bytes() / size_of::<T>() as u32, self.windows[0].points, 1, 1];
        let mut spec =
            TensorMapSpec::new(x.first.address(), element, shape, strides, tile, swizzle);
        spec.walk = Some(walk);
        Some(spec)
    }

    pub fn params<T: Copy>(&self, operands: &Operands<T>, map: TensorMap) -> Params<T> {
        let (footprint, layout, sheet) = (&self.footprint, &self.layout, &self.layout.sheet);
        let mut input = footprint.input(operands);
        input.origin[1] -= sheet.shift as i32;
        let (height, images) =
            (divisor(footprint.extents[0].pitch), footprint.problem.images as u32);
        let lattice = Lattice { height, width: divisor(sheet.pitch), images };
        Params {
            map,
            bands: self.bands,
            windows: self.windows,
            runs: self.runs,
            strips: Strips {
                lattice,
                count: divisor(sheet.strips),
                width: sheet.strip_width as u32,
            },
            input,
            access: sheet.access,
            fold: footprint.packing.fold,
            weights: operands.packed_weights,
            target: footprint.target(operands.output),
            exit: sheet.exit,
            slabs: footprint.packing.slabs as u32,
            window_slabs: layout.window_slabs as u32,
            window_count: layout.windows as u32,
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
            window_ring: layout.window_ring.map(|size| size as u32),
            weight_ring: layout.weight_ring.map(|size| size as u32),
            lead: self.lead,
        }
    }
}

fn grid(footprint: &Footprint, layout: &Layout) -> Grid {
    let (items, parts) = (layout.items(footprint), layout.row_parts(footprint));
    let most = items.min(footprint.gpu.multiprocessors as usize);
    // Where the parts differ in work, a block must not keep meeting the same.
    let rows = footprint.packing.rows(&footprint.packing.bands.list[0]);
    let is_ragged =
        rows.div_ceil(hopper::BLOCK_ROWS as usize) != parts * layout.item_tiles * layout.stacked;
    let rotates = |blocks: &usize| *blocks == items || !is_ragged || gcd(*blocks, parts) == 1;
    let [windows, weights] =
        [layout.window_ring, layout.weight_ring].map(|ring| ring.map(|size| size as u32));
    Grid::new((1..=most).rev().find(rotates).unwrap_or(1))
        .shared(hopper::shared_bytes(windows, weights))
        .overlap_previous()
}

/// Half of what the rings allow, so that the other half still hides the wait for memory. A tile has more steps.
fn lead(layout: &Layout, taps: &Taps) -> usize {
    let windows = taps.runs.iter().flat_map(|runs| runs.chunk_by(|_, next| next.opens_window == 0));
    let window_steps = windows.map(<[Run]>::len).min().unwrap_or(1);
    let steps = layout.steps[..taps.runs.len()].iter().min().unwrap_or(&1);
    ((layout.weight_ring[0] - 1) / 2).min(layout.window_ring[0] / 2 * window_steps).min(steps - 1)
}
