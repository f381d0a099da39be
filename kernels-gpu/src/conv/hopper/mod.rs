//! The implicit GEMM on Hopper, which reads its input in place.
//!
//! A block stays for many tiles. Windows of the input and steps of the weights reach it through two rings,
//! and `wgmma` reads a window from any point on, so that one serves many taps. The two warpgroups that
//! multiply stay at least a step apart, and each writes its results behind the other's products.

mod boxes;
mod engine;
mod gather;
mod params;
mod quads;
mod results;
mod singles;
mod sums;
mod writer;

use warpsmith_device::{
    Float, Shared, bf16, cluster, f16, grid, kernel, opaque, rolled, thread, warm_parameters_among,
    warp, wgmma,
};
use warpsmith_tile::{Lease, Ring, RingReader, SharedLayout, Turns, slice_depth};

use crate::gemm::hopper::WARPS_IN_GROUP;
pub use boxes::{BOX_POINTS, Boxes};
pub use gather::GATHER_WARPS;
pub use params::*;
use results::Results;
pub use sums::SPLIT_WIDTH;
use sums::{Idle, Plain, Slices, Split, Sums};
use writer::STAGING_BYTES;

/// The widths that a warpgroup's sums may have. One kernel has them all, and with them one epilogue. ptxas
/// allows no wider product in a block of so many threads.
pub const WIDTHS: [u32; 8] = [32, 48, 64, 96, 112, 128, 160, 192];

/// Those that [`Access::Panels`] may have.
pub const PANEL_WIDTHS: [u32; 2] = [128, 192];

/// One warp loads the weights, the others of two warpgroups the windows, and two warpgroups multiply.
const THREADS: u32 = 4 * wgmma::THREADS;

/// The shared memory of a block beside its boxes and the stages of its rings, which number so many together.
pub const fn other_bytes(stages: u32) -> u32 {
    2 * STAGING_BYTES + stages * Ring::BARRIER_BYTES
}

/// f32 counts as TF32.
#[kernel(threads = THREADS, tiers = [Sm90a], for T in [f32, f16, bf16])]
pub fn conv_wgmma<T: Float>(p: &Params<T>) {
    run::<T, Plain, false>(p);
}

/// With the accuracy of f32, as three products of TF32.
#[kernel(threads = THREADS, tiers = [Sm90a])]
pub fn conv_wgmma_split(p: &Params<f32>) {
    run::<f32, Split, true>(p);
}

#[inline(always)]
fn run<T: Float, S: Sums<T>, const SPLIT: bool>(p: &Params<T>) {
    grid::release_next();
    let warp = warp::uniform_index();
    warm_parameters_among(p, warp, THREADS / warp::SIZE);
    let [window_stages, weight_stages] = [p.window_ring.stages.get(), p.weight_ring.stages.get()];
    let weight_memory = Shared::base().add(window_stages * p.window_ring.bytes);
    let boxes = weight_memory.add(weight_stages * p.weight_ring.bytes);
    let staging = boxes.add(Boxes::shared_bytes(p.boxes.buffers, p.boxes.bytes));
    let barriers = staging.add(2 * STAGING_BYTES);
    let windows = Ring::new(Shared::base(), window_stages, p.window_ring.bytes, barriers)
        .across_cluster(p.cluster);
    let barriers = barriers.add(window_stages * Ring::BARRIER_BYTES);
    let weights = Ring::new(weight_memory, weight_stages, p.weight_ring.bytes, barriers);
    windows.prepare(warp == 0, p.window_arrivals.get(), 2 * WARPS_IN_GROUP);
    weights.prepare(warp == 1, 1, 2 * WARPS_IN_GROUP);
    thread::sync_threads();
    if p.cluster > 1 {
        cluster::arrive_relaxed();
        cluster::wait();
    }

    if warp <= GATHER_WARPS {
        wgmma::shrink_registers::<72>();
        if !(warp == GATHER_WARPS && p.weights_are_settled) {
            grid::wait_for_previous();
        }
        if warp == GATHER_WARPS {
            engine::load_weights(p, weights.writer());
        } else if p.access == Access::Boxes {
            boxes::load_windows::<T, SPLIT>(p, warp, boxes, &windows);
        } else if SPLIT || !p.access.is_by_engine() {
            gather::load_windows::<T, SPLIT>(p, warp, &windows);
        } else if warp == 0 && size_of::<T>() == 2 && p.access == Access::Panels {
            engine::load_panels(p, windows.writer());
        } else if warp == 0 {
            engine::load_windows(p, windows.writer());
        }
    } else {
        wgmma::grow_registers::<184>();
        let (warp, windows, weights) =
            (warp - GATHER_WARPS - 1, windows.reader(), weights.reader());
        let turns = Turns::join(warp / WARPS_IN_GROUP);
        Multiplier::<T, SPLIT> { p, warp, windows, weights, turns }.run::<S>(staging);
    }
}

/// A warp that multiplies.
struct Multiplier<'a, T, const SPLIT: bool> {
    p: &'a Params<T>,
    /// Counted from the first of them.
    warp: u32,
    windows: RingReader,
    weights: RingReader,
    turns: Turns,
}

/// A warpgroup's share of a tile.
struct Share {
    band: Band,
    /// Its block among those of the stage, and its first column among those of the tile.
    corner: [u32; 2],
    /// Whether no later tile reads the same windows.
    is_last: bool,
}

impl<T: Float, const SPLIT: bool> Multiplier<'_, T, SPLIT> {
    #[inline(always)]
    fn run<S: Sums<T>>(mut self, staging: Shared<u8>) {
        let (p, group, mut sums) = (self.p, self.warp / WARPS_IN_GROUP, S::ZERO);
        grid::wait_for_previous();
        p.for_each_item(
            #[inline(always)]
            |item| {
                let windows = self.windows;
                for row_tile in rolled(item.row_tiles.clone()) {
                    // From a shuffle, what follows from it cannot be worked out early and held in registers.
                    let (index, group) = (p.band_of(row_tile), warp::shuffle(group, 0));
                    let corner = if p.stacked == 2 { [group, 0] } else { [0, group * p.advance] };
                    let share = Share {
                        band: p.band(index),
                        corner,
                        is_last: row_tile + 1 == item.row_tiles.end,
                    };
                    let first_row =
                        ((row_tile - share.band.first_tile) * p.stacked + corner[0]) * BLOCK_ROWS;
                    self.windows = windows;
                    if first_row >= share.band.rows.count {
                        self.multiply::<Idle, 16, false>(&mut Idle, &share);
                        continue;
                    }
                    let results = Results::new(p, &item, index, [first_row, corner[1]], self.warp);
                    let has_panels = size_of::<T>() == 2 && p.access == Access::Panels;
                    match p.width {
                        128 if has_panels => self.multiply::<S, 128, true>(&mut sums, &share),
                        _ if has_panels => self.multiply::<S, 192, true>(&mut sums, &share),
                        32 if !SPLIT => self.multiply::<S, 32, false>(&mut sums, &share),
                        48 if !SPLIT => self.multiply::<S, 48, false>(&mut sums, &share),
                        64 if !SPLIT => self.multiply::<S, 64, false>(&mut sums, &share),
                        96 if !SPLIT => self.multiply::<S, 96, false>(&mut sums, &share),
                        112 if !SPLIT => self.multiply::<S, 112, false>(&mut sums, &share),
                        160 if !SPLIT => self.multiply::<S, 160, false>(&mut sums, &share),
                        192 if !SPLIT => self.multiply::<S, 192, false>(&mut sums, &share),
                        _ => self.multiply::<S, 128, false>(&mut sums, &share),
                    }
                    sums.write(&results, staging.add(group * STAGING_BYTES));
                }
            },
        );
        self.turns.leave();
    }

    /// A step goes by *pairs* of slabs: one for each of its taps, or two for its only one.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn multiply<S: Sums<T>, const WIDTH: usize, const PANELS: bool>(
        &mut self,
        sums: &mut S,
        share: &Share,
    ) {
        let (p, depth) = (self.p, slice_depth::<T>());
        let is_deep = PANELS || share.band.step_slabs == 4;
        let layout = match PANELS {
            true => panel_layout::<T>().transposed(),
            false => window_layout::<T>(SPLIT || p.window_slabs == 4),
        };
        let (mut window, mut stage, mut steps) = (Lease::NONE, Lease::NONE, 0);
        self.turns.wait();
        p.for_each_step(
            &share.band,
            #[inline(always)]
            |step, _| {
                let (last_window, last_stage) = (window, stage);
                if step.opens_window == 1 {
                    window = self.windows.lease();
                }
                stage = self.weights.lease();
                let own = stage.memory.add(share.corner[0] * p.weight_ring.bytes / 2);
                let inputs =
                    layout.at(window.memory.add(step.inputs)).rows(share.corner[1], WIDTH as u32);
                let mut pair = Slices {
                    weights: SharedLayout::chunked(BLOCK_ROWS, depth).at(own),
                    inputs: inputs.columns(0, depth),
                    taps: step.taps,
                };
                sums.start::<WIDTH>(&pair, [steps > 0, false]);
                // Waiting here leaves the rest of a step queued while the next is looked up.
                wgmma::wait::<1>();
                last_stage.release_if(steps > 0);
                last_window.release_across_if(
                    p.cluster,
                    (steps > 0) & (step.opens_window == 1) & share.is_last,
                );
                let mut left = if is_deep { 1 } else { step.taps - 1 };
                while left > 0 {
                    pair.weights = pair.weights.moved([0, if is_deep { 2 * depth } else { depth }]);
                    pair.inputs =
                        pair.inputs.moved(if is_deep { [0, 2 * depth] } else { [p.tap_step, 0] });
                    sums.start::<WIDTH>(&pair, [true, true]);
                    left = opaque(left - 1);
                }
                if steps == 0 {
                    self.turns.pass();
                }
                sums.end_step();
                steps += 1;
            },
        );
        wgmma::wait::<0>();
        stage.release_if(true);
        window.release_across_if(p.cluster, share.is_last);
    }
}
