//! The estimated time of Hopper's kernel, in cycles.
//!
//! The tensor cores, each warpgroup, the loaders and the memory all work at once, so the slowest of them
//! sets the pace. They hinder each other where they are about as slow.

use warpsmith_kernels::conv::Grain;
use warpsmith_kernels::conv::hopper::{Access, BLOCK_ROWS, SLICE_BYTES};

use super::Layout;
use crate::plan::conv::cost::{SNAKE_CYCLES, slowest};
use crate::plan::conv::footprint::Footprint;
use crate::plan::conv::tiling::SLAB_BYTES;
use crate::plan::costs::{Lookup, cost_row};
use crate::plan::units::Units;
use crate::problem::conv::Problem;

cost_row! {
    /// The products.
    struct LoopCosts {
        /// What a launch costs beside its items.
        launch,
        /// One column of one slice, on the tensor cores.
        column,
        /// What they spend on a slice beside its columns.
        slice,
        /// The least time in which a warpgroup starts a slice.
        issue,
        /// What a warpgroup spends on a step beside its slices.
        step,
        /// The same for a tile.
        tile,
        /// The factor on all of those with `Precision::Split`.
        split,
        /// What a launch in clusters adds.
        cluster,
        /// The share of an item's results that the last one cannot hide.
        tail,
    }
}

cost_row! {
    /// The loads of 32 threads, or as many bytes by the engine.
    struct LoadCosts {
        engine,
        /// A box of any size.
        boxes,
        vectors,
        pairs,
        singles,
        folded,
        /// The wait for each window.
        window,
        /// Bytes of weights in a cycle.
        weight_rate,
        /// The factor on a byte of a window that two blocks share, and on one that they do not.
        shared,
        alone,
        /// Bytes of the tensors in a cycle, for each multiprocessor.
        memory_rate,
    }
}

cost_row! {
    /// A warpgroup's piece of 64 columns.
    struct PieceCosts {
        /// On its way to shared memory.
        staging,
        /// From there on, if all its rows exist.
        row_quads,
        channel_quads,
        singles,
        /// As singles, each alone in its sector.
        scattered,
    }
}

#[derive(Debug)]
pub(in crate::plan::conv) struct Model {
    main: LoopCosts,
    load: LoadCosts,
    piece: PieceCosts,
}

impl Model {
    pub fn read(lookup: Lookup<'_>) -> Self {
        Self {
            main: LoopCosts::read("conv_wgmma", lookup),
            load: LoadCosts::read("conv_wgmma_load", lookup),
            piece: PieceCosts::read("conv_wgmma_piece", lookup),
        }
    }

    pub fn cycles(&self, footprint: &Footprint, layout: &Layout) -> f64 {
        let (Footprint { packing, problem, gpu, .. }, main) = (footprint, &self.main);
        let factor = if packing.units == Units::Split { main.split } else { 1.0 };
        let slice = factor * (main.slice + main.column * layout.width as f64);
        // For all the row tiles of some columns.
        let (mut slices, mut warpgroup, mut results) = (0.0, 0.0, 0.0);
        for (band, &steps) in packing.bands.list.iter().zip(&layout.steps) {
            let (rows, taps) = (packing.rows(band), band.lines * (band.taps - 1) + band.full_lines);
            let (tiles, own) = (layout.tiles_of(rows) as f64, (taps * packing.slabs) as f64);
            slices += own * rows.div_ceil(BLOCK_ROWS as usize) as f64;
            warpgroup += tiles
                * (own * slice.max(factor * main.issue) + steps as f64 * main.step + main.tile);
            results += tiles * self.results(footprint, layout, rows);
        }
        let (parts, items) = (layout.row_parts(footprint) as f64, layout.items(footprint) as f64);
        let share = layout.item_tiles as f64 / layout.row_tiles(footprint) as f64;
        let windows = self.windows(footprint, layout);
        let window_bytes =
            (layout.item_windows(footprint) * layout.points * layout.window_slabs * SLAB_BYTES)
                as f64;
        let (sharing, clustering) = if layout.cluster > 1 {
            (self.load.shared, main.cluster)
        } else {
            (self.load.alone, 0.0)
        };
        let item = slowest([
            share * slices * slice * (3 - layout.stacked) as f64,
            share * (warpgroup + results),
            (share * slices * f64::from(SLICE_BYTES) + window_bytes * sharing)
                / self.load.weight_rate,
            windows,
        ]);
        // A folded filter's inputs are the same few, many times over.
        let read = Problem {
            input: if packing.fold.is_some() { [0; 2] } else { problem.input },
            ..*problem
        };
        let bytes = read.elements() * packing.float.size() as f64;
        let multiprocessors = f64::from(gpu.multiprocessors);
        let rounds = (items / multiprocessors).ceil();
        let first_window = windows / layout.item_windows(footprint) as f64;
        let last_results = main.tail * results / parts / layout.item_tiles as f64;
        main.launch
            + clustering
            + first_window
            + last_results
            + slowest([rounds * item, bytes / multiprocessors / self.load.memory_rate])
    }

    /// Loading those of an item.
    fn windows(&self, footprint: &Footprint, layout: &Layout) -> f64 {
        let (load, packing) = (&self.load, &footprint.packing);
        let each = match layout.sheet.access {
            Access::Engine | Access::Packed | Access::Panels => load.engine,
            Access::Boxes => {
                return (layout.item_windows(footprint) * layout.arrivals) as f64 * load.boxes;
            }
            Access::Vectors => load.vectors,
            Access::Pairs => load.pairs,
            Access::Singles => load.singles,
            Access::Folded => load.folded,
        };
        let is_by_engine = layout.sheet.access.is_by_engine();
        let threads = if is_by_engine { layout.points } else { layout.arrivals };
        let values =
            (32 * 64 * layout.points.div_ceil(threads)) as f64 / packing.float.size() as f64;
        let snake =
            if footprint.snakes_input && !is_by_engine { SNAKE_CYCLES * values } else { 0.0 };
        let loads = (layout.windows * threads * packing.slabs / 2) as f64 / 32.0;
        loads * (each + snake) + layout.item_windows(footprint) as f64 * load.window
    }

    /// Writing a warpgroup's, in a band of so many rows.
    fn results(&self, footprint: &Footprint, layout: &Layout, rows: usize) -> f64 {
        let piece = &self.piece;
        let each = match layout.sheet.exit {
            Grain::RowQuads => piece.row_quads,
            Grain::ChannelQuads => piece.channel_quads,
            Grain::Singles if footprint.layouts.channels_last => piece.scattered,
            Grain::Singles => piece.singles,
        };
        let filled = (rows as f64 / f64::from(BLOCK_ROWS)).min(1.0);
        layout.width.div_ceil(64) as f64 * (piece.staging + filled * each)
    }
}
