//! The implicit GEMM for every tier, with `mma.sync` or on the FMA units.
//!
//! It can gather its windows straight from the tensor, so a layer with few output channels reads
//! its input once and needs no other pass over it. Blocks are small and several share a
//! multiprocessor, so that one's loads and stores hide behind the others' arithmetic.

use warpsmith_device::{Float, Shared, bf16, f16, grid, kernel, opaque, thread, warp};

use super::Chunk;
use super::drain::{Patch, patch_bytes};
use super::loader::Loader;
use super::product::{Product, Tile};
use super::warp_tile::{Fma, Mma, WarpTile};
use crate::gemm::multistage;

/// Warps in a block. They stack to the tile's rows, and share its columns.
pub const WARPS: u32 = 4;
/// The most blocks that share a multiprocessor.
pub const MAX_BLOCKS: u32 = 4;
/// Stages in shared memory.
pub const STAGES: u32 = 2;
/// The most bytes in a stage.
pub const MAX_STAGE_BYTES: u32 = 27 << 10;

pub(super) const THREADS: u32 = WARPS * warp::SIZE;

/// Bytes of shared memory that the epilogue needs, for warp tiles of this size.
pub const fn epilogue_bytes(rows: u32, columns: u32) -> u32 {
    WARPS * patch_bytes(rows, columns)
}

/// On the tensor cores, with `ROWS` by `COLUMNS` sums to a warp. f32 counts as TF32.
#[kernel(
    threads = THREADS, min_blocks = MAX_BLOCKS, tiers = [Sm80, Sm90a],
    for T in [f32, f16, bf16], for (ROWS, COLUMNS) in [(16, 32), (32, 64)]
)]
pub fn conv_mma<T: Float, const ROWS: u32, const COLUMNS: u32>(p: &Product<T>) {
    run::<T, ROWS, COLUMNS, Mma, true>(p);
}

/// [`conv_mma`] for sm_75, which has no `cp.async` and multiplies only f16.
#[kernel(
    threads = THREADS, min_blocks = MAX_BLOCKS, tiers = [Sm75],
    for T in [f16], for (ROWS, COLUMNS) in [(16, 32), (32, 64)]
)]
pub fn conv_mma_turing<T: Float, const ROWS: u32, const COLUMNS: u32>(p: &Product<T>) {
    run::<T, ROWS, COLUMNS, Mma, false>(p);
}

/// As [`conv_mma`], on the FMA units. A second width evens out the last wave of tiles.
#[kernel(
    threads = THREADS, min_blocks = if COLUMNS == 64 { 3 } else { 4 }, tiers = [Sm80],
    for T in [f32], for (ROWS, COLUMNS) in [(16, 32), (32, 56), (32, 64)]
)]
pub fn conv_fma<T: Float, const ROWS: u32, const COLUMNS: u32>(p: &Product<T>) {
    run::<T, ROWS, COLUMNS, Fma, true>(p);
}

/// [`conv_fma`] for sm_75, which multiplies bf16 this way too.
#[kernel(
    threads = THREADS, min_blocks = 3, tiers = [Sm75],
    for T in [f32, bf16], for (ROWS, COLUMNS) in [(16, 32), (32, 64)]
)]
pub fn conv_fma_turing<T: Float, const ROWS: u32, const COLUMNS: u32>(p: &Product<T>) {
    run::<T, ROWS, COLUMNS, Fma, false>(p);
}

#[inline(always)]
fn run<
    T: Float,
    const ROWS: u32,
    const COLUMNS: u32,
    W: WarpTile<ROWS, COLUMNS>,
    const ASYNCHRONOUS: bool,
>(
    p: &Product<T>,
) {
    grid::release_next();
    let tile = p.tile(thread::block_idx_x());
    let (warp, stacked) = (warp::uniform_index(), p.tile_rows / ROWS);
    let corner = [(warp & (stacked - 1)) * ROWS, (warp >> stacked.trailing_zeros()) * COLUMNS];

    let mut sums = Sums::<T, ROWS, COLUMNS, W> { p, tile, corner, step: 0, registers: W::ZERO };
    grid::wait_for_previous();
    let mut loader = Loader::<T, ASYNCHRONOUS> { p, tile };
    multistage::run(&mut loader, &mut sums, p.band(&tile).steps);

    let (band, memory) =
        (p.band(&tile), Shared::<u8>::base().add(warp * patch_bytes(ROWS, COLUMNS)));
    let patch = Patch::<ROWS, COLUMNS, { warp::SIZE }>(memory.cast());
    // ptxas would give a plain zero its register before the main loop, which has none to spare.
    let (has_bias, zero) = (!p.output.bias.is_null(), f32::from_bits(opaque(0)));
    sums.registers.spill(
        #[inline(always)]
        |row| if has_bias { p.bias(&band, &tile, corner[0] + row) } else { zero },
        |row, column| patch.at(row, column),
    );
    patch.drain(p, &band, &tile, corner, warp::lane(), || warp::sync());
}

/// A warp's part of a tile.
struct Sums<'a, T, const ROWS: u32, const COLUMNS: u32, W> {
    p: &'a Product<T>,
    tile: Tile,
    /// Its first row and column in the tile.
    corner: [u32; 2],
    /// The step that comes next.
    step: u32,
    registers: W,
}

/// The number of taps is only known at run time, so a whole step is one slice that reads the stage
/// as it goes. The slice after the barrier is empty.
impl<T: Float, const ROWS: u32, const COLUMNS: u32, W: WarpTile<ROWS, COLUMNS>> multistage::Product
    for Sums<'_, T, ROWS, COLUMNS, W>
{
    const SLICES: u32 = 2;

    type Operands = Option<Shared<u8>>;

    #[inline(always)]
    fn read(&self, stage: Shared<u8>, slice: u32) -> Option<Shared<u8>> {
        (slice == 0).then_some(stage)
    }

    #[inline(always)]
    fn multiply(&mut self, stage: &Option<Shared<u8>>) {
        let &Some(stage) = stage else { return };
        let (p, band) = (self.p, self.p.band(&self.tile));
        let step = p.step(&band, self.step);
        self.step += 1;
        let pitches = [p.tile_rows, band.window.get()];
        let lane = W::lane_offsets::<T>(pitches);
        let weights = stage.add(lane[0]).cast::<Chunk>().add(self.corner[0]);
        let inputs = step.staged_window(stage.add(lane[1]), p.tile_rows).add(self.corner[1]);
        step.for_each_slice(
            |taps| taps,
            pitches,
            p.tap_step,
            #[inline(always)]
            |to_weights, to_inputs| {
                self.registers.multiply::<T>(
                    weights.add(to_weights),
                    inputs.add(to_inputs),
                    pitches,
                );
            },
        );
    }
}
