//! Forward layers whose groups would leave a GEMM's tiles mostly empty: depthwise ones, and those with few
//! channels or few outputs.
//!
//! A block stages a patch of its input in shared memory, as vectors of four channels whatever the tensor's
//! layout. A thread then slides along a row of it, with the sums of four channels at eight columns.

mod params;
mod patch;
mod results;
mod sums;

use warpsmith_device::{Float, bf16, f16, kernel, opaque, thread};

use super::digits;
pub use params::*;
use results::Results;
use sums::Sums;

/// The blocks that a multiprocessor has registers for.
pub const RESIDENT: u32 = 5;

/// Where a block's tile starts.
struct Corner {
    image: u32,
    group: u32,
    seat: u32,
    /// Its first output's row and column.
    at: [u32; 2],
}

/// A thread's place in the tile.
#[derive(Clone, Copy)]
struct Place {
    /// Counted through the tile's groups.
    seat: u32,
    row: u32,
    run: u32,
}

impl Place {
    /// `None` for a thread below the tile or the image. It is worked out afresh, and holds no register meanwhile.
    #[inline(always)]
    fn own(shape: &Shape, corner: &Corner) -> Option<Self> {
        let thread = opaque(thread::thread_idx());
        let ([seat_if_last, run, row], seat_if_first) = digits(&shape.tile.digits, thread);
        let exists = (thread < shape.tile.threads) & (corner.at[0] + row < shape.output[0]);
        exists.then_some(Place { seat: seat_if_last + seat_if_first, row, run })
    }
}

/// Computes this block's tile.
#[kernel(threads = THREADS, min_blocks = RESIDENT, tiers = [Sm75], for T in [f32, f16, bf16])]
pub fn conv_stencil<T: Float>(p: &Params<T>) {
    let (shape, tile) = (&p.shape, &p.shape.tile);
    let ([seats, groups, columns, rows], image) = digits(&shape.tiles, thread::block_idx_x());
    let corner = Corner {
        image,
        group: groups * tile.groups,
        seat: seats * tile.seats.get(),
        at: [rows * tile.digits[2].get(), columns * tile.digits[1].get() * RUN as u32],
    };

    let (mut sums, mut plane) = (Sums::ZERO, 0);
    loop {
        patch::stage(p, &corner, plane);
        thread::sync_threads();
        if let Some(place) = Place::own(shape, &corner) {
            sums.add(shape, place, shape.patch.depth.min(shape.planes - plane));
        }
        plane += shape.patch.depth;
        if plane >= shape.planes {
            break;
        }
        thread::sync_threads();
    }
    let (mut results, mut values) = (Results::NONE, [[0.0; 4]; RUN]);
    if let Some(place) = Place::own(shape, &corner) {
        results = Results::new(p, &corner, place);
        values = results.activated(p, sums.finished(shape, place, results.at));
    }
    results.write(p, corner.image, values);
}
