//! The implicit GEMM on Hopper: bulk copies of packed operands, and a `wgmma` for each tap.
//!
//! The operands are chunked tiles, which `wgmma` reads from any row on: a tap only moves the window.

use warpsmith_device::{
    Arch, Float, Mbarrier, Shared, bf16, f16, kernel, opaque, rolled, thread, tma, warm_parameters,
    warp, wgmma,
};
use warpsmith_tile::{PaddedTile, Ring, SharedTile, WarpgroupTile};

use super::Chunk;
use super::implicit_gemm::{BandTile, ImplicitGemm};
use super::placement::{BandPlacement, staging_pitch};
use crate::gemm::epilogue::{Staging, Stretches, Writers, drain};
use crate::gemm::hopper::{self, Consumer, Pipeline};

/// Rows of a tile: 64 for each of two warpgroups.
pub const ROWS: u32 = 128;

const STAGES: u32 = 4;
/// Columns that leave the registers together.
const PIECE: usize = 64;
/// The producer's warps that load the window. The last one loads the weights.
const WINDOW_WARPS: u32 = 3;
const CHUNK_BYTES: u32 = size_of::<Chunk>() as u32;

/// Bytes in a stage, for tiles of this width and elements of this size: what the epilogue leaves.
pub const fn stage_bytes(columns: usize, element_bytes: usize) -> u32 {
    let ring = Arch::Sm90a.max_shared_bytes() - scratch_bytes(columns, element_bytes);
    (ring / STAGES - Ring::BARRIER_BYTES) / 1024 * 1024
}

const fn scratch_bytes(columns: usize, element_bytes: usize) -> u32 {
    let piece = PaddedTile::bytes(ROWS, staging_pitch(PIECE as u32));
    let stretches = Stretches::bytes(ROWS, columns as u32);
    if element_bytes == 2 && stretches > piece { stretches } else { piece }
}

/// Tiles of [`ROWS`] by `COLUMNS`. The input is packed, every band has taps, and f32 is TF32.
#[kernel(
    threads = Tiles::<T, COLUMNS>::THREADS, shared = Tiles::<T, COLUMNS>::SHARED_BYTES, tiers = [Sm90a],
    for T in [f32, f16, bf16], for COLUMNS in [64, 128, 192, 256]
)]
pub fn conv_wgmma<T: Float, const COLUMNS: usize>(p: &ImplicitGemm<T>) {
    hopper::run(&Tiles::<T, COLUMNS>(p));
}

struct Tiles<'a, T, const COLUMNS: usize>(&'a ImplicitGemm<T>);

impl<T: Float, const COLUMNS: usize> Pipeline for Tiles<'_, T, COLUMNS> {
    const CONSUMERS: u32 = 2;
    const STAGES: u32 = STAGES;
    const STAGE_BYTES: u32 = stage_bytes(COLUMNS, size_of::<T>());
    const SCRATCH_BYTES: u32 = scratch_bytes(COLUMNS, size_of::<T>());
    const WARPGROUP_LOADS: bool = true;
    const LOAD_ARRIVALS: u32 = WINDOW_WARPS + 1;

    type Work = BandTile;
    type Sums = WarpgroupTile<COLUMNS>;

    #[inline(always)]
    fn work(&self, round: u32) -> Option<BandTile> {
        let index = round * thread::grid_dim_x() + thread::block_idx_x();
        (index < self.0.tiles).then(|| self.0.tile(index))
    }

    #[inline(always)]
    fn steps(&self, tile: &BandTile) -> u32 {
        self.0.band(tile).steps
    }

    #[inline(always)]
    fn load(&self, tile: &BandTile, step: u32, stage: Shared<u8>, full: Mbarrier) {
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
    fn become_consumer(&self, _: Consumer) -> Self::Sums {
        wgmma::grow_registers::<232>();
        warm_parameters(self.0);
        WarpgroupTile::ZERO
    }

    #[inline(always)]
    fn multiply(
        &self,
        sums: &mut Self::Sums,
        consumer: Consumer,
        tile: &BandTile,
        index: u32,
        stage: Shared<u8>,
    ) {
        let (p, band) = (self.0, self.0.band(tile));
        let step = p.step(&band, index);
        let [weights, window] = step.operands::<T>(&band, stage, ROWS);
        step.for_each_slice(
            rolled,
            [
                weights.rows(consumer.group_row(), Consumer::GROUP_ROWS),
                window.rows(0, COLUMNS as u32),
            ],
            p.tap_step,
            // Each tap is a group. ptxas closes one after each product of a loop anyway, and a commit
            // after the loop would add an empty one, for whose sake the main loop waits for all.
            #[inline(always)]
            |weights, inputs, is_first| {
                sums.start_product(weights, &inputs.transposed(), (index > 0) | !is_first);
            },
        );
        if step.taps == 0 {
            sums.start_products::<T, SharedTile<T>, 0>([], true);
        }
    }

    #[inline(always)]
    fn store(&self, sums: &mut Self::Sums, consumer: Consumer, tile: &BandTile) {
        let member = opaque(thread::thread_idx()) - wgmma::THREADS;
        let writers = Writers { member, threads: Self::CONSUMERS * wgmma::THREADS };
        let (placement, top) =
            (BandPlacement::new(self.0, tile, [0, 0]), writers.own_warp() * Consumer::WARP_ROWS);
        let (biases, sums) = (placement.biases(top), sums.settled());
        tma::wait_stores::<0>();
        if let Some(stretches) =
            placement.stretches([ROWS, COLUMNS as u32], consumer.scratch.cast())
        {
            writers.sync();
            placement.interleave(sums, &biases, top, &stretches);
            stretches.send(writers);
        } else {
            sums.map_rows(&biases, |sum, bias| sum + bias);
            let (memory, pitch) = (consumer.scratch, staging_pitch(PIECE as u32));
            drain(sums, &Staging::<16, PIECE> { memory, pitch, writers }, &placement);
        }
        warp::sync();
    }

    #[inline(always)]
    fn finish(&self, _: &mut Self::Sums, _: Consumer) {
        tma::wait_stores::<0>();
    }
}
