//! The implicit GEMM on Hopper: bulk copies of packed operands, and a `wgmma` for each tap.
//!
//! Eight rows of chunks are a core matrix of `wgmma`'s unswizzled layout, wherever they start.

use warpsmith_device::tma::{self, Swizzle};
use warpsmith_device::wgmma::{self, Accumulator, Descriptor};
use warpsmith_device::{
    Arch, Float, Mbarrier, Shared, bf16, f16, kernel, opaque, rolled, thread, unhoisted, warp,
};

use super::Chunk;
use super::drain::{Patch, patch_bytes};
use super::product::{Product, Tile};
use super::stretch::{self, Stretch};
use crate::gemm::hopper::{self, Consumer, Pipeline};

/// Rows of a tile: 64 for each of two warpgroups.
pub const ROWS: u32 = 128;

const STAGES: u32 = 4;
/// Columns that leave the registers together.
const PIECE: u32 = 64;
pub(super) const CONSUMER_THREADS: u32 = 2 * wgmma::THREADS;
/// The producer's warps that load the window. The last one loads the weights.
const WINDOW_WARPS: u32 = 3;
const CHUNK_BYTES: u32 = size_of::<Chunk>() as u32;

/// Bytes in a stage, for tiles of this width and elements of this size: what the epilogue leaves.
pub const fn stage_bytes(columns: usize, element_bytes: usize) -> u32 {
    let ring = Arch::Sm90a.max_shared_bytes() - scratch_bytes(columns, element_bytes);
    (ring / STAGES - 16) / 1024 * 1024
}

const fn scratch_bytes(columns: usize, element_bytes: usize) -> u32 {
    let (patch, stretch) = (patch_bytes(ROWS, PIECE), stretch::bytes(columns));
    if element_bytes == 2 && stretch > patch { stretch } else { patch }
}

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
    const STAGES: u32 = STAGES;
    const STAGE_BYTES: u32 = stage_bytes(COLUMNS, size_of::<T>());
    const SCRATCH_BYTES: u32 = scratch_bytes(COLUMNS, size_of::<T>());
    const WARPGROUP_LOADS: bool = true;
    const LOAD_ARRIVALS: u32 = WINDOW_WARPS + 1;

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
        // A thread takes about 70 clocks to start a copy, so the producer's warps share them.
        let warp = warp::uniform_index();
        if !warp::elect() {
            return;
        }
        let (p, band) = (self.0, self.0.band(tile));
        let step = p.step(&band, step);
        let weight_bytes = step.weight_chunks() * ROWS * CHUNK_BYTES;
        let window_bytes = band.window.get() * CHUNK_BYTES;
        if warp == WINDOW_WARPS {
            full.arrive_expecting(weight_bytes + 2 * step.slabs * window_bytes);
            return tma::load_bytes(
                stage,
                p.weights(&band, tile, &step).cast(),
                weight_bytes,
                full,
            );
        }
        let (window, mut chunk) = (p.packed_window(&band, tile, &step), warp);
        while chunk < 2 * step.slabs {
            let from = window.add(u64::from(chunk) * u64::from(p.packed_points));
            tma::load_bytes(
                stage.add(weight_bytes + chunk * window_bytes),
                from.cast(),
                window_bytes,
                full,
            );
            chunk += WINDOW_WARPS;
        }
        // Every warp arrives, so that none can fall a whole lap behind the ring.
        full.arrive();
    }

    #[inline(always)]
    fn become_producer(&self) {
        wgmma::shrink_registers::<40>();
    }

    #[inline(always)]
    fn become_consumer(&self) -> Self::Sums {
        wgmma::grow_registers::<232>();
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
            rolled,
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
            wgmma::fence();
            wgmma::commit();
        }
    }

    #[inline(always)]
    fn store(&self, sums: &mut Self::Sums, consumer: Consumer, tile: &Tile) {
        let (p, band) = (self.0, self.0.band(tile));
        let member = opaque(thread::thread_idx()) - wgmma::THREADS;
        let (row, column) = (member / warp::SIZE * 16 + member % warp::SIZE / 4, member % 4 * 2);
        let bias = [p.bias(&band, tile, row), p.bias(&band, tile, row + 8)];
        let sync = || thread::barrier_sync(1, CONSUMER_THREADS);
        let fragments = sums.fragments();
        tma::wait_stores::<0>();
        if let Some(stretch) = Stretch::<T, COLUMNS>::of(p, &band, tile, consumer.scratch.cast()) {
            sync();
            stretch.stage(p, &band, [row, column], bias, fragments);
            sync();
            stretch.send(p, &band, tile, member);
            return warp::sync();
        }

        let patch = Patch::<ROWS, PIECE, CONSUMER_THREADS>(consumer.scratch.cast());
        for piece in rolled(0..COLUMNS as u32 / PIECE) {
            sync();
            // Registers cannot be indexed, so each piece has its own stores, but all share a drain.
            for candidate in 0..COLUMNS / PIECE as usize {
                if opaque(piece) != candidate as u32 {
                    continue;
                }
                let [upper, lower]: [f32; 2] = bytemuck::cast(unhoisted(bytemuck::cast(bias)));
                for i in 0..PIECE / 8 {
                    let [a, b, c, d] = fragments[candidate * PIECE as usize / 8 + i as usize];
                    let column = 8 * i + column;
                    patch.at(row, column).store_array([a + upper, b + upper]);
                    patch.at(row + 8, column).store_array([c + lower, d + lower]);
                }
            }
            // Beside the widest tile, no registers are left to carry the drain's indices along.
            let member = if COLUMNS == 256 { opaque(member) } else { member };
            patch.drain(p, &band, tile, [0, PIECE * piece], member, sync);
        }
        warp::sync();
    }

    #[inline(always)]
    fn finish(&self, _: &mut Self::Sums, _: Consumer) {
        tma::wait_stores::<0>();
    }
}
