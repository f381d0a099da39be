//! The estimated time of a tiling, in cycles.
//!
//! A tile is a run of *slices*: one slab of channels at one tap. The busiest multiprocessor takes its
//! tiles in turn, and their waits hide behind each other but for those of the first and the last.

use super::Choice;
use super::bands::Band;
use super::footprint::Footprint;
use super::tiling::{SLAB_BYTES, Steps, Tiling};
use super::variants::VARIANTS;
use super::{hopper, resident, stencil};
use crate::plan::costs::{Lookup, cost_row};

/// Snake on one gathered input, counted and not fitted: two dozen instructions on 128 lanes. The
/// launch that packs is taken to hide them behind its loads.
pub(super) const SNAKE_CYCLES: f64 = 24.0 / 128.0;

cost_row! {
    /// One tile of one kernel.
    struct TileCosts {
        /// The products of one slice.
        slice,
        /// The factor on the time of its loads.
        loads,
        /// One result, stored with its neighbours.
        store,
        /// What a tile costs beside its slices and its stores.
        tile,
        /// What a launch costs beside its tiles.
        launch,
    }
}

cost_row! {
    /// What a block needs its neighbours to hide.
    struct WaitCosts {
        /// The barrier of each step, which nothing hides.
        barrier,
        /// The wait for each step, with the input packed.
        copy,
        /// The same with the input gathered.
        gather,
        /// How much longer a short tile takes alone, as a share of its time.
        short_tile,
        /// That share for a long tile.
        long_tile,
        /// What a long tile adds to that.
        ramp,
    }
}

cost_row! {
    /// Bringing a slab of one row or point to shared memory.
    struct LoadCosts {
        /// Packed, from L2.
        copy,
        gather,
        paired_gather,
    }
}

cost_row! {
    /// One result, where its layout is better or worse than usual.
    struct StoreCosts {
        /// As one of four aligned neighbours.
        quad,
        /// Alone in its sector.
        scattered,
    }
}

cost_row! {
    /// The launch that packs operands. Rates are packed bytes in a cycle, for each multiprocessor.
    struct PackCosts {
        launch,
        input_rate,
        weight_rate,
    }
}

#[derive(Debug)]
pub(crate) struct Model {
    /// For each of [`VARIANTS`].
    tiles: Vec<(TileCosts, WaitCosts)>,
    load: LoadCosts,
    store: StoreCosts,
    pack: PackCosts,
    hopper: hopper::Model,
    resident: resident::Model,
    pub(super) stencil: stencil::Model,
}

impl Model {
    pub(in crate::plan) fn read(lookup: Lookup<'_>) -> Self {
        let tiles = VARIANTS.iter().map(|variant| {
            (TileCosts::read(&variant.name, lookup), WaitCosts::read(&variant.name, lookup))
        });
        Self {
            tiles: tiles.collect(),
            load: LoadCosts::read("conv_load", lookup),
            store: StoreCosts::read("conv_store", lookup),
            pack: PackCosts::read("conv_pack", lookup),
            hopper: hopper::Model::read(lookup),
            resident: resident::Model::read(lookup),
            stencil: stencil::Model::read(lookup),
        }
    }

    pub(super) fn cycles(&self, footprint: &Footprint, choice: &Choice) -> f64 {
        match choice {
            Choice::Tiled(tiling) => self.tiled(footprint, tiling),
            Choice::Hopper(layout) => {
                self.packing(footprint, layout.input_bytes(footprint))
                    + self.hopper.cycles(footprint, layout)
            }
            Choice::Resident(block) => {
                self.packing(footprint, 0) + self.resident.cycles(footprint, block)
            }
        }
    }

    fn tiled(&self, footprint: &Footprint, tiling: &Tiling) -> f64 {
        let (mut tiles, mut total, mut longest, mut exposed) = (0.0, 0.0, 0.0f64, 0.0f64);
        for band in footprint.with_taps() {
            let steps = tiling.steps(&footprint.packing, band, &footprint.gpu);
            let (count, each) =
                (footprint.tiles(tiling, band), self.tile(footprint, tiling, band, &steps));
            tiles += count;
            total += count * each;
            longest = longest.max(each);
            exposed = exposed.max(self.exposed(tiling, each, &steps));
        }
        let rounds = (tiles / f64::from(footprint.gpu.multiprocessors)).ceil();
        let busiest = (rounds * total / tiles).max(longest);
        let (costs, _) = &self.tiles[tiling.variant.index];
        self.snaking(footprint, tiling)
            + self.packing(footprint, footprint.input_bytes(tiling))
            + costs.launch
            + busiest
            + exposed
    }

    /// How long one tile occupies its multiprocessor.
    fn tile(&self, footprint: &Footprint, tiling: &Tiling, band: &Band, steps: &Steps) -> f64 {
        let ((costs, waits), slabs) = (&self.tiles[tiling.variant.index], footprint.packing.slabs);
        let slices = (slabs * band.lines * band.taps) as f64;
        let points = (slabs * band.lines * steps.tap_groups * steps.window) as f64;
        let products = slices * costs.slice;
        let loads = costs.loads
            * (slices * tiling.rows as f64 * self.load.copy
                + points * self.point(footprint, tiling));
        let main_loop = products + loads + waits.barrier * steps.count as f64;
        let results = (tiling.rows * tiling.columns) as f64;
        costs.tile + main_loop + results * self.result(footprint, tiling, band)
    }

    /// Loading one slab of one point of the input.
    fn point(&self, footprint: &Footprint, tiling: &Tiling) -> f64 {
        let channels = SLAB_BYTES / footprint.packing.float.size();
        let snake = if tiling.variant.snakes() { SNAKE_CYCLES * channels as f64 } else { 0.0 };
        match tiling.packs_input {
            true => self.load.copy,
            false if footprint.reads_pairs() => self.load.paired_gather + snake,
            false => self.load.gather + snake,
        }
    }

    /// Storing one result.
    fn result(&self, footprint: &Footprint, tiling: &Tiling, band: &Band) -> f64 {
        let variant = tiling.variant;
        // A thread writes channels in vectors only if it finds 16 of them among the rows that it drains.
        if footprint.layouts.channels_last && variant.tile[0] < 16 * band.phases() {
            self.store.scattered
        } else if footprint.writes_quads() {
            self.store.quad
        } else {
            self.tiles[variant.index].0.store
        }
    }

    /// The waits of a tile that has no neighbour to hide them, if it is otherwise this `busy`.
    fn exposed(&self, tiling: &Tiling, busy: f64, steps: &Steps) -> f64 {
        let (_, waits) = &self.tiles[tiling.variant.index];
        let step = if tiling.packs_input { waits.copy } else { waits.gather };
        let alone = (waits.short_tile * busy).min(waits.ramp + waits.long_tile * busy);
        alone + step * steps.count as f64
    }

    /// Snake as a pass of its own takes about as long as packing the input would.
    fn snaking(&self, footprint: &Footprint, tiling: &Tiling) -> f64 {
        if !footprint.snakes_apart(tiling) {
            return 0.0;
        }
        let input = footprint.input_bytes(&Tiling { packs_input: true, ..*tiling }) as f64;
        self.pack.launch + input / (self.pack.input_rate * f64::from(footprint.gpu.multiprocessors))
    }

    /// One launch packs the weights, unless that was done ahead of time, and the input.
    fn packing(&self, footprint: &Footprint, input_bytes: usize) -> f64 {
        let (weights, input) = (footprint.weight_bytes as f64, input_bytes as f64);
        if weights + input == 0.0 {
            return 0.0;
        }
        let moving = weights / self.pack.weight_rate + input / self.pack.input_rate;
        self.pack.launch + moving / f64::from(footprint.gpu.multiprocessors)
    }
}

/// A maximum that is a fifth higher where two are equal.
pub(super) fn slowest<const N: usize>(times: [f64; N]) -> f64 {
    times.iter().map(|time| time.powi(4)).sum::<f64>().sqrt().sqrt()
}
