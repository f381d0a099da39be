//! The GEMM of narrow layers over signals of halves, in one step: a block holds all the weights of its
//! rows, and one window of all the channels.
//!
//! Such a layer is short, so what counts is how often it waits and how few instructions it runs. The weights
//! arrive while the previous kernel ends, the window's loads are in flight together, and results go from
//! the sums straight to the tensor.
//!
//! For that, a window's points are sorted into four *combs*, each of every fourth. A warp multiplies a part
//! of each, and a lane then holds eight neighbouring results.

mod params;
mod results;
mod window;

use warpsmith_device::{
    Float, Shared, bf16, cp_async, f16, grid, kernel, opaque, thread, warm_parameters, warp,
};
use warpsmith_tile::{OperandTile, RegisterTile, SharedLayout, SharedTile, slice_depth};

use super::tiled::{MAX_BLOCKS, THREADS};
pub use params::Params;
use params::Part;
use results::Results;
pub use window::BRICKS_IN_FLIGHT;

/// The columns of a warp.
pub const COLUMNS: usize = 64;
/// The combs of a window.
pub const COMBS: usize = 4;

/// A warp's columns in one comb.
const TEETH: usize = COLUMNS / COMBS;

/// With `ROWS` by [`COLUMNS`] sums to a warp. Its blocks are those of the [`tiled`](super::tiled) kernels.
#[kernel(
    threads = THREADS, min_blocks = MAX_BLOCKS, tiers = [Sm80, Sm90a],
    for T in [f16, bf16], for ROWS in [16, 32]
)]
pub fn conv_resident<T: Float, const ROWS: usize>(p: &Params<T>) {
    grid::release_next();
    warm_parameters(p);
    let (tile, warp) = (p.tile(thread::block_idx_x()), warp::uniform_index());
    let stack_shift = p.row_shift - ROWS.ilog2();
    let [top, left] =
        [(warp & ((1 << stack_shift) - 1)) * ROWS as u32, (warp >> stack_shift) * COLUMNS as u32];

    let channels = p.slabs * slice_depth::<T>();
    let weight_layout = SharedLayout::chunked(1 << p.row_shift, p.taps * channels);
    let weights = weight_layout.at(Shared::base());
    let window = SharedLayout::chunked(COMBS as u32 * p.teeth.get(), channels)
        .at(Shared::base().add(weight_layout.bytes()));

    if !p.weights_are_settled {
        grid::wait_for_previous();
    }
    start_weights(p, &tile);
    grid::wait_for_previous();
    window::load(p, &tile, &window);
    let results = Results::<T, ROWS>::new(p, tile.moved([top, left]));
    cp_async::wait::<0>();
    thread::sync_threads();

    let mut sums = [const { RegisterTile::ZERO }; COMBS];
    let inputs = window.rows(left / COMBS as u32, TEETH as u32);
    multiply(p, &mut sums, &weights.rows(top, ROWS as u32), &inputs);
    results.write(RegisterTile::interleaved(&sums));
}

/// Starts to copy a tile's weights to the base of shared memory.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn start_weights<T>(p: &Params<T>, tile: &Part) {
    let (top, chunks, mut index) = (tile.corner[0], 2 * p.slabs * p.taps, thread::thread_idx());
    let block = tile.group * p.group_blocks + p.block_rows.quotient(top);
    let row = (top & (p.block_rows.get() - 1)) + (index & ((1 << p.row_shift) - 1));
    let mut from =
        p.weights.add((block * chunks + (index >> p.row_shift)) * p.block_rows.get() + row);
    while index < chunks << p.row_shift {
        cp_async::copy_vector(Shared::base().add(index), from);
        from = from.add((THREADS >> p.row_shift) * p.block_rows.get());
        index += THREADS;
    }
    cp_async::commit();
}

/// Adds every tap, over two slabs at a time. `inputs` is the warp's part of the first comb.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn multiply<T: Float, const ROWS: usize>(
    p: &Params<T>,
    sums: &mut [RegisterTile<ROWS, TEETH>; COMBS],
    weights: &SharedTile<T>,
    inputs: &SharedTile<T>,
) {
    let depth = slice_depth::<T>();
    let (mut weights, mut inputs) = (weights.columns(0, depth), inputs.columns(0, depth));
    repeat(
        p.slabs / 2,
        #[inline(always)]
        || {
            let mut point = p.lead;
            repeat(
                p.taps,
                #[inline(always)]
                || {
                    for slab in 0..2 {
                        let factor = weights.moved([0, slab * p.taps * depth]);
                        let factor = OperandTile::<T, ROWS, 16>::load(&factor);
                        for comb in 0..COMBS {
                            let points =
                                inputs.moved([p.row_of(point + comb as u32), slab * depth]);
                            sums[comb].add_product(&factor, &points.transposed());
                        }
                    }
                    (weights, point) = (weights.moved([0, depth]), point + p.tap_step);
                },
            );
            (weights, inputs) = (weights.moved([0, p.taps * depth]), inputs.moved([0, 2 * depth]));
        },
    );
}

/// A loop of at least one trip. With a way round it, ptxas would set up the sums twice.
#[inline(always)]
fn repeat(trips: u32, mut body: impl FnMut()) {
    let mut left = trips;
    loop {
        body();
        left = opaque(left - 1);
        if left == 0 {
            break;
        }
    }
}
