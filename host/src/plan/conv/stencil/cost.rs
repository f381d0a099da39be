//! The estimated time of the stencil, in cycles.
//!
//! A block waits for each batch of its loads, and the multiprocessor's other blocks work meanwhile.

use warpsmith_kernels::conv::Grain;
use warpsmith_kernels::conv::stencil::{Form, RESIDENT, RUN, THREADS, bricks_in_flight};

use super::{Stencil, access, counts};
use crate::plan::conv::Request;
use crate::plan::conv::cost::{SNAKE_CYCLES, slowest};
use crate::plan::costs::{Lookup, cost_row};

cost_row! {
    /// What the work of one warp takes of its multiprocessor.
    struct WorkCosts {
        /// A tap on one vector of weights.
        tap,
        /// The same among the four of a dense seat.
        dense_tap,
        /// Starting on a line of taps.
        line,
        /// Staging a brick in quads.
        quads,
        singles,
        /// Staging a vector of weights.
        weights,
        /// Finding its place, and writing its results in quads.
        results,
        /// What writing them one by one adds.
        single_results,
    }
}

cost_row! {
    struct WaitCosts {
        launch,
        /// The wait for a batch of loads.
        batch,
        /// The factor on a block's work, if it runs alone.
        alone,
        /// Bytes of the tensors in a cycle, for each multiprocessor.
        memory_rate,
        /// Bytes that the blocks read and write, likewise.
        cache_rate,
        /// What a run of neighbours costs beside its own bytes.
        run_bytes,
    }
}

#[derive(Debug)]
pub(in crate::plan::conv) struct Model {
    work: WorkCosts,
    wait: WaitCosts,
}

impl Model {
    pub fn read(lookup: Lookup<'_>) -> Self {
        Self {
            work: WorkCosts::read("conv_stencil", lookup),
            wait: WaitCosts::read("conv_stencil_wait", lookup),
        }
    }

    pub fn cycles(&self, request: &Request, tiling: &Stencil) -> f64 {
        let (Request { problem, gpu, layouts, .. }, Self { work, wait }) = (request, self);
        let ([down, across], [.., planes]) =
            (problem.filter.taps, counts(tiling.form, &problem.filter));
        let (stages, is_single) =
            (planes.div_ceil(tiling.depth) as f64, access(request) == Grain::Singles);
        let ([stacks, sharers, height], weights) =
            (tiling.stacks(request), tiling.groups * tiling.seats * tiling.seat_len(request));
        let warps = |threads: usize| threads.div_ceil(32) as f64;

        let tap = if tiling.form == Form::Dense { 4.0 * work.dense_tap } else { work.tap };
        let lines = across.count.div_ceil(RUN).max(across.stride.min(across.count));
        let products =
            (planes * down.count) as f64 * (across.count as f64 * tap + lines as f64 * work.line);
        let snake = if request.snakes_input { 512.0 * SNAKE_CYCLES } else { 0.0 };
        let staging = warps(stacks * sharers)
            * height.div_ceil(sharers) as f64
            * (snake + if is_single { work.singles } else { work.quads })
            + warps(weights) * work.weights;
        let singles =
            if tiling.exit(request) == Grain::Singles { work.single_results } else { 0.0 };
        let last_rows = problem.output[0] as f64 / (tiling.tiles(request)[3] * tiling.rows) as f64;
        let block = warps(tiling.threads()) * last_rows * (products + singles)
            + stages * staging
            + 4.0 * work.results;

        let size = request.float.size();
        let batches = height.div_ceil(sharers * if is_single { 1 } else { bricks_in_flight(size) });
        let laps = |threads: usize| threads.div_ceil(THREADS as usize);
        let waits = stages * (laps(stacks) * batches + laps(weights)) as f64 * wait.batch;
        let alone =
            waits + wait.alone * (products + singles + stages * staging / 4.0 + work.results);
        let multiprocessors = f64::from(gpu.multiprocessors);
        let blocks = (tiling.blocks(request) as f64 / multiprocessors).ceil();
        let resident = RESIDENT.min(gpu.blocks_with_room_for(tiling.shared_bytes(request) as u32));

        // Memory is read and written in runs of neighbours, and the short ones cost the most.
        let touched = |is_last: bool, [rows, columns]: [usize; 2], quads: usize| {
            let (runs, len) =
                if is_last { (rows * columns, 4 * quads) } else { (rows * 4 * quads, columns) };
            runs as f64 * ((len * size) as f64 + wait.run_bytes)
        };
        let bytes = stages
            * touched(
                layouts.input_channel_quads,
                tiling.patch(request),
                tiling.groups * tiling.depth,
            )
            + touched(
                layouts.channels_last,
                [tiling.rows, RUN * tiling.runs],
                tiling.groups * tiling.seats,
            );
        wait.launch
            + slowest([
                blocks * block,
                (blocks / f64::from(resident)).max(1.0) * alone,
                blocks * bytes / wait.cache_rate,
                problem.elements() * size as f64 / multiprocessors / wait.memory_rate,
            ])
    }
}
