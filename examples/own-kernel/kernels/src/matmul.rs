//! A matmul on the tensor cores. A block has 64x64 results, and each of its warps 16 rows of them.

use warpsmith_device::{Float, Global, Shared, bf16, cp_async, f16, kernel, thread, warp};
use warpsmith_tile::{GlobalTile, RegisterTile, SharedLayout, VectorCopy};

/// The side of a block's tile, and the depth of one step.
pub const TILE: u32 = 64;

const THREADS: u32 = 4 * warp::SIZE;

/// Contiguous matrices, whose rows start on 16 bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Params<T> {
    pub a: Global<T>,
    pub b: Global<T>,
    pub c: Global<T>,
    /// M, N and K.
    pub sizes: [u32; 3],
}

/// `c = a * b`, with f32 sums.
#[kernel(threads = THREADS, shared = 2 * TILE * TILE * 2, tiers = [Sm80], for T in [f16, bf16])]
pub fn matmul<T: Float>(p: &Params<T>) {
    let [m, n, k] = p.sizes;
    let (row, column) = (TILE * thread::block_idx_x(), TILE * thread::block_idx_y());
    let own_row = 16 * (thread::thread_idx() / warp::SIZE);
    let a = GlobalTile::row_major(p.a, [m, k]).moved([row, 0]);
    let b = GlobalTile::row_major(p.b, [k, n]).moved([0, column]);
    let c = GlobalTile::row_major(p.c, [m, n]).moved([row + own_row, column]);

    let layout = SharedLayout::new(TILE, TILE);
    let (a_stage, b_stage) = (Shared::base(), Shared::base().add(layout.bytes()));
    let mut a_copy = VectorCopy::new(&a, layout, THREADS);
    let mut b_copy = VectorCopy::new(&b, layout, THREADS);

    let mut sums = RegisterTile::<16, 64>::ZERO;
    for _ in 0..k.div_ceil(TILE) {
        a_copy.start(a_stage);
        b_copy.start(b_stage);
        a_copy.advance([0, TILE]);
        b_copy.advance([TILE, 0]);
        cp_async::commit();
        cp_async::wait::<0>();
        thread::sync_threads();

        sums.add_product(&layout.at(a_stage).rows(own_row, 16), &layout.at(b_stage));
        thread::sync_threads();
    }
    sums.store(&c);
}
