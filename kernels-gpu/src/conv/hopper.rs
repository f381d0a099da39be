//! The implicit GEMM on Hopper: bulk copies of packed operands, and a `wgmma` for each tap.
//!
//! Eight rows of chunks are a core matrix of `wgmma`'s unswizzled layout, wherever they start.

use warpsmith_device::tma::{self, Swizzle};
use warpsmith_device::wgmma::{self, Accumulator, Descriptor};
use warpsmith_device::{
    Float, Mbarrier, Shared, bf16, f16, kernel, rolled, thread, unhoisted, warp,
};

use super::Chunk;
use super::drain::Patch;
use super::product::{Product, Tile};
use crate::gemm::hopper::{self, Consumer, Pipeline};

/// Rows of a tile: 64 for each of two warpgroups.
pub const ROWS: u32 = 128;
/// Bytes in a stage.
pub const STAGE_BYTES: u32 = 47 << 10;

/// Columns that leave the registers together.
const PIECE: u32 = 64;
const CHUNK_BYTES: u32 = size_of::<Chunk>() as u32;

type WarpgroupPatch = Patch<64, PIECE, { wgmma::THREADS }>;

/// Tiles of [`ROWS`] by `COLUMNS`. The input is packed, every band has taps, and f32 is TF32.
#[kernel(
    threads = Tiles::<T, COLUMNS>::THREADS, shared = Tiles::<T, COLUMNS>::SHARED_BYTES, tiers = [Sm90a],
    for T in [f32, f16, bf16], for COLUMNS in [64, 128, 192, 256]
)]
pub fn conv_wgmma<T: Float, const COLUMNS: usize>(p: &Product<T>) {
    hopper::run(&Tiles::<T, COLUMNS>(p));
}

struct Tiles<'a, T, const COLUMNS: usize>(&'a Product<T>);

impl<T: Float, const COLUMNS: usize> Pipeline for Tiles<'_, T, COLUMNS> {
    const CONSUMERS: u32 = 2;
    const STAGES: u32 = 4;
    const STAGE_BYTES: u32 = STAGE_BYTES;
    const SCRATCH_BYTES: u32 = Self::CONSUMERS * WarpgroupPatch::BYTES;

    type Work = Tile;
    type Sums = Accumulator<COLUMNS>;

    #[inline(always)]
    fn work(&self, round: u32) -> Option<Tile> {
        let index = round * thread::grid_dim_x() + thread::block_idx_x();
        (index < self.0.tiles).then(|| self.0.tile(index))
    }

    #[inline(always)]
    fn steps(&self, tile: &Tile) -> u32 {
        self.0.band(tile).steps
    }

    #[inline(always)]
    fn load(&self, tile: &Tile, step: u32, stage: Shared<u8>, full: Mbarrier) {
        let (p, band) = (self.0, self.0.band(tile));
        let step = p.step(&band, step);
        let weight_bytes = step.weight_chunks() * ROWS * CHUNK_BYTES;
        let window_bytes = band.window.get() * CHUNK_BYTES;
        full.arrive_expecting(weight_bytes + 2 * step.slabs * window_bytes);
        tma::load_bytes(stage, p.weights(&band, tile, &step).cast(), weight_bytes, full);
        let (mut to, mut from) = (stage.add(weight_bytes), p.packed_window(&band, tile, &step));
        for _ in 0..2 * step.slabs {
            tma::load_bytes(to, from.cast(), window_bytes, full);
            (to, from) = (to.add(window_bytes), from.add(p.packed_points));
        }
    }

    #[inline(always)]
    fn become_producer(&self) {
        wgmma::shrink_registers::<56>();
    }

    #[inline(always)]
    fn become_consumer(&self) -> Self::Sums {
        wgmma::grow_registers::<224>();
        Accumulator::ZERO
    }

    #[inline(always)]
    fn multiply(
        &self,
        sums: &mut Self::Sums,
        consumer: Consumer,
        tile: &Tile,
        index: u32,
        stage: Shared<u8>,
    ) {
        let (p, band) = (self.0, self.0.band(tile));
        let (step, pitches) = (p.step(&band, index), [ROWS, band.window.get()]);
        let operand = |first: Shared<Chunk>, pitch: u32| {
            Descriptor::new(first.cast(), pitch * CHUNK_BYTES, 8 * CHUNK_BYTES, Swizzle::None)
        };
        let weights = operand(stage.cast().add(64 * consumer.warpgroup()), pitches[0]);
        let inputs = operand(step.staged_window(stage, ROWS), pitches[1]);
        step.for_each_slice(
            pitches,
            p.tap_step,
            #[inline(always)]
            |to_weights, to_inputs| {
                let (a, b) = (
                    weights.advance(to_weights * CHUNK_BYTES),
                    inputs.advance(to_inputs * CHUNK_BYTES),
                );
                wgmma::fence();
                sums.multiply::<T, false, false>(a, b, index | to_weights != 0);
                // ptxas closes a group after each product of a loop anyway, and a commit after the
                // loop would add an empty one, for whose sake the main loop waits for all the others.
                wgmma::commit();
            },
        );
        if step.taps == 0 {
            wgmma::commit();
        }
    }

    #[inline(always)]
    fn store(&self, sums: &mut Self::Sums, consumer: Consumer, tile: &Tile) {
        let (p, band, warpgroup) = (self.0, self.0.band(tile), consumer.warpgroup());
        let patch: WarpgroupPatch =
            Patch(consumer.scratch.add(warpgroup * WarpgroupPatch::BYTES).cast());
        let member = thread::thread_idx() % wgmma::THREADS;
        let row = member / warp::SIZE * 16 + warp::lane() / 4;
        let bias = [
            p.bias(&band, tile, 64 * warpgroup + row),
            p.bias(&band, tile, 64 * warpgroup + row + 8),
        ];
        let fragments = sums.fragments();
        for piece in rolled(0..COLUMNS as u32 / PIECE) {
            // Registers cannot be indexed, so each piece has its own stores, but all share a drain.
            for candidate in 0..COLUMNS / PIECE as usize {
                if unhoisted(piece.into()) != candidate as u64 {
                    continue;
                }
                let [upper, lower]: [f32; 2] = bytemuck::cast(unhoisted(bytemuck::cast(bias)));
                for i in 0..PIECE / 8 {
                    let [a, b, c, d] = fragments[candidate * PIECE as usize / 8 + i as usize];
                    let column = 8 * i + warp::lane() % 4 * 2;
                    patch.at(row, column).store_array([a + upper, b + upper]);
                    patch.at(row + 8, column).store_array([c + lower, d + lower]);
                }
            }
            thread::barrier_sync(1 + warpgroup, wgmma::THREADS);
            patch.drain(p, &band, tile, [64 * warpgroup, PIECE * piece], member);
            thread::barrier_sync(1 + warpgroup, wgmma::THREADS);
        }
    }
}
