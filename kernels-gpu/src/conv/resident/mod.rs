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
mod product;
mod results;
mod window;

use warpsmith_device::{
    Float, Shared, bf16, cp_async, f16, grid, kernel, thread, warm_parameters, warp,
};
use warpsmith_tile::{RegisterTile, SharedLayout, slice_depth};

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

    if !p.layer_is_settled {
        grid::wait_for_previous();
    }
    let results = Results::<T, ROWS>::new(p, tile.moved([top, left]));
    start_weights(p, &tile);
    grid::wait_for_previous();
    window::load(p, &tile, &window);
    let mut sums = [(); COMBS].map(|()| results.biases());
    cp_async::wait::<0>();
    thread::sync_threads();

    let inputs = window.rows(left / COMBS as u32, TEETH as u32);
    product::add(p, &mut sums, &weights.rows(top, ROWS as u32), &inputs);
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
