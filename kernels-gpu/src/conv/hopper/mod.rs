//! The implicit GEMM on Hopper, which reads its input in place.
//!
//! A block stays for many tiles. Windows of the input and steps of the weights reach it through two rings,
//! and `wgmma` reads a window from any point on, so that one serves many taps. The two warpgroups that
//! multiply stay some steps apart, and each writes its results behind the other's products.

mod engine;
mod gather;
mod params;
mod results;

use warpsmith_device::{
    Float, Shared, bf16, f16, grid, kernel, opaque, rolled, thread, warm_parameters, warp, wgmma,
};
use warpsmith_tile::{
    RegisterTile, Ring, RingReader, SharedLayout, SharedTile, Turns, WarpgroupTile, slice_depth,
};

use crate::gemm::hopper::WARPS_IN_GROUP;
pub use gather::{GATHER_SLABS, GATHER_WARPS};
pub use params::*;
use results::{Results, STAGING_BYTES};

/// The widths that a warpgroup's sums may have. One kernel has them all, and with them one epilogue. ptxas allows
/// no wider product in a block of so many threads.
pub const WIDTHS: [u32; 8] = [32, 48, 64, 96, 112, 128, 160, 192];
/// The only one of [`conv_wgmma_split`], whose registers ptxas cannot share among several.
pub const SPLIT_WIDTH: usize = 128;

/// One warp loads the weights, the others of two warpgroups the windows, and two warpgroups multiply.
const THREADS: u32 = 4 * wgmma::THREADS;

/// The shared memory of a block whose rings have these stages and bytes in each.
pub const fn shared_bytes(windows: [u32; 2], weights: [u32; 2]) -> u32 {
    windows[0] * (windows[1] + Ring::BARRIER_BYTES)
        + weights[0] * (weights[1] + Ring::BARRIER_BYTES)
        + 2 * STAGING_BYTES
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
    let ([window_stages, window_bytes], [weight_stages, weight_bytes]) =
        (p.window_ring, p.weight_ring);
    let weight_memory = Shared::base().add(window_stages * window_bytes);
    let staging = weight_memory.add(weight_stages * weight_bytes);
    let barriers = staging.add(2 * STAGING_BYTES);
    let windows = Ring::new(Shared::base(), window_stages, window_bytes, barriers);
    let barriers = barriers.add(window_stages * Ring::BARRIER_BYTES);
    let weights = Ring::new(weight_memory, weight_stages, weight_bytes, barriers);
    let gathers = SPLIT || p.access != Access::Engine;
    let (warp, writers) = (warp::uniform_index(), if gathers { GATHER_WARPS } else { 1 });
    windows.prepare(warp == 0, opaque(writers), 2 * WARPS_IN_GROUP);
    weights.prepare(warp == 1, 1, 2 * WARPS_IN_GROUP);
    warm_parameters(p);
    thread::sync_threads();

    if warp <= GATHER_WARPS {
        wgmma::shrink_registers::<72>();
        grid::wait_for_previous();
        if warp == GATHER_WARPS {
            engine::load_weights(p, weights.writer());
        } else if gathers {
            gather::load_windows::<T, SPLIT>(p, warp, windows.writer());
        } else if warp == 0 {
            engine::load_windows(p, windows.writer());
        }
    } else {
        wgmma::grow_registers::<184>();
        let (warp, windows, weights) =
            (warp - GATHER_WARPS - 1, windows.reader(), weights.reader());
        let turns = Turns::join(warp / WARPS_IN_GROUP);
        Multiplier { p, warp, windows, weights, turns }.run::<S, SPLIT>(staging);
    }
}

/// A warp that multiplies.
struct Multiplier<'a, T> {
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

impl<T: Float> Multiplier<'_, T> {
    #[inline(always)]
    fn run<S: Sums<T>, const SPLIT: bool>(mut self, staging: Shared<u8>) {
        let (p, group, mut sums) = (self.p, self.warp / WARPS_IN_GROUP, S::ZERO);
        let corner = if p.stacked == 2 { [group, 0] } else { [0, group * p.advance] };
        grid::wait_for_previous();
        p.for_each_item(
            #[inline(always)]
            |item| {
                for row_tile in rolled(item.row_tiles.clone()) {
                    let index = p.band_of(row_tile);
                    let band = p.band(index);
                    let first_row =
                        ((row_tile - band.first_tile) * p.stacked + corner[0]) * BLOCK_ROWS;
                    let (has_rows, is_last) =
                        (first_row < band.rows.count, row_tile + 1 == item.row_tiles.end);
                    let share = Share { band, corner, is_last };
                    let results = Results::new(p, &item, index, [first_row, corner[1]], self.warp);
                    match p.width {
                        _ if !has_rows => self.multiply::<Idle, 16, SPLIT>(&mut Idle, &share),
                        32 if !SPLIT => self.multiply::<S, 32, SPLIT>(&mut sums, &share),
                        48 if !SPLIT => self.multiply::<S, 48, SPLIT>(&mut sums, &share),
                        64 if !SPLIT => self.multiply::<S, 64, SPLIT>(&mut sums, &share),
                        96 if !SPLIT => self.multiply::<S, 96, SPLIT>(&mut sums, &share),
                        112 if !SPLIT => self.multiply::<S, 112, SPLIT>(&mut sums, &share),
                        160 if !SPLIT => self.multiply::<S, 160, SPLIT>(&mut sums, &share),
                        192 if !SPLIT => self.multiply::<S, 192, SPLIT>(&mut sums, &share),
                        _ => self.multiply::<S, 128, SPLIT>(&mut sums, &share),
                    }
                    if has_rows {
                        sums.write(&results, staging.add(group * STAGING_BYTES));
                    }
                }
            },
        );
        self.turns.leave();
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn multiply<S: Sums<T>, const WIDTH: usize, const SPLIT: bool>(
        &mut self,
        sums: &mut S,
        share: &Share,
    ) {
        let (p, depth) = (self.p, slice_depth::<T>());
        let (mut window, mut steps) = (Shared::base(), 0);
        self.turns.wait();
        p.for_each_step(
            &share.band,
            #[inline(always)]
            |step| {
                if step.opens_window {
                    window = self.windows.wait_full();
                }
                let own = self.weights.wait_full().add(share.corner[0] * p.weight_ring[1] / 2);
                let mut weights = SharedLayout::chunked(BLOCK_ROWS, depth).at(own);
                let inputs = p.window_layout::<SPLIT>().at(window);
                let inputs = inputs.rows(share.corner[1] + step.run.point, WIDTH as u32);
                let mut inputs = inputs.columns(step.first_slabs[1] * depth, depth);
                sums.start::<WIDTH>(&weights, &inputs, [steps > 0, false]);
                // Waiting here leaves the rest of a step queued while the next is looked up.
                if steps > 0 {
                    wgmma::wait::<1>();
                    self.release(step.opens_window && share.is_last);
                }
                let (taps, mut tap) = (step.run.taps, 0);
                let next_slab = [1u32.wrapping_sub(taps).wrapping_mul(p.tap_step), depth];
                for _ in rolled(1..step.slabs * taps) {
                    tap = if tap + 1 == taps { 0 } else { tap + 1 };
                    inputs = if tap == 0 {
                        inputs.moved(next_slab)
                    } else {
                        inputs.moved([p.tap_step, 0])
                    };
                    weights = weights.moved([0, depth]);
                    sums.start::<WIDTH>(&weights, &inputs, [true, true]);
                }
                if steps == p.lead {
                    self.turns.pass();
                }
                sums.end_step::<WIDTH>();
                steps += 1;
            },
        );
        wgmma::wait::<0>();
        self.release(share.is_last);
        if !share.is_last {
            self.windows.rewind();
        }
    }

    /// Hands back the oldest weights, and perhaps the oldest window.
    #[inline(always)]
    fn release(&mut self, window: bool) {
        self.weights.release();
        if window {
            self.windows.release();
        }
    }
}

/// A warpgroup's sums, of which a tile uses the first `WIDTH` columns.
trait Sums<T: Float> {
    const ZERO: Self;

    /// Starts adding a slice. `follows` says whether another step of the tile came before, and another
    /// slice of the step.
    fn start<const WIDTH: usize>(
        &mut self,
        weights: &SharedTile<T>,
        inputs: &SharedTile<T>,
        follows: [bool; 2],
    );

    #[inline(always)]
    fn end_step<const WIDTH: usize>(&mut self) {}

    fn write(&mut self, results: &Results<T>, staging: Shared<u8>);
}

/// Those of a warpgroup below a band's last block, which only keeps step.
struct Idle;

impl<T: Float> Sums<T> for Idle {
    const ZERO: Self = Idle;

    #[inline(always)]
    fn start<const WIDTH: usize>(&mut self, _: &SharedTile<T>, _: &SharedTile<T>, _: [bool; 2]) {}

    #[inline(always)]
    fn write(&mut self, _: &Results<T>, _: Shared<u8>) {}
}

type Plain = WarpgroupTile<192>;

impl<T: Float> Sums<T> for Plain {
    const ZERO: Self = Self::ZERO;

    #[inline(always)]
    fn start<const WIDTH: usize>(
        &mut self,
        weights: &SharedTile<T>,
        inputs: &SharedTile<T>,
        follows: [bool; 2],
    ) {
        self.columns::<WIDTH>(0).start_product(
            weights,
            &inputs.transposed(),
            follows[0] | follows[1],
        );
    }

    #[inline(always)]
    fn write(&mut self, results: &Results<T>, staging: Shared<u8>) {
        results.write(self.settled(), staging);
    }
}

/// Tensor cores truncate as they add, so each step starts from zero and joins the total by an ordinary addition.
struct Split {
    step: WarpgroupTile<SPLIT_WIDTH>,
    total: RegisterTile<16, SPLIT_WIDTH>,
}

impl Sums<f32> for Split {
    const ZERO: Self = Split { step: WarpgroupTile::ZERO, total: RegisterTile::ZERO };

    #[inline(always)]
    fn start<const WIDTH: usize>(
        &mut self,
        weights: &SharedTile<f32>,
        inputs: &SharedTile<f32>,
        follows: [bool; 2],
    ) {
        let own = weights.rows(thread::thread_idx() % wgmma::THREADS / warp::SIZE * 16, 16);
        let parts = [
            inputs.transposed(),
            inputs.moved([0, GATHER_SLABS * slice_depth::<f32>()]).transposed(),
        ];
        self.step.columns::<WIDTH>(0).start_split_product(&own, &parts, follows[1]);
    }

    #[inline(always)]
    fn end_step<const WIDTH: usize>(&mut self) {
        self.total.map_with(self.step.wait(), |total, step| total + step);
    }

    #[inline(always)]
    fn write(&mut self, results: &Results<f32>, staging: Shared<u8>) {
        results.write(&self.total, staging);
        self.total = RegisterTile::ZERO;
    }
}
