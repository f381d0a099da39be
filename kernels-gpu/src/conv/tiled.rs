//! The implicit GEMM for every tier, with `mma.sync` or on the FMA units.
//!
//! It can gather its windows straight from the tensor, so a layer with few output channels reads
//! its input once and needs no other pass over it. Blocks are small and several share a
//! multiprocessor, so that one's loads and stores hide behind the others' arithmetic.

use warpsmith_device::{Float, Shared, bf16, f16, grid, kernel, thread, warp};
use warpsmith_tile::{FmaCombs, PaddedTile, RegisterTile, TensorCores};

use super::implicit_gemm::{BandTile, ImplicitGemm};
use super::loader::{WindowLoader, apply_snake};
use super::placement::{BandPlacement, staging_pitch};
use super::slab::{SlabProduct, SplitTf32};
use crate::gemm::epilogue::{Staging, Writers, drain};
use crate::gemm::multistage::{self, Multiplier};

/// Warps in a block. They stack to the tile's rows, and share its columns.
pub const WARPS: u32 = 4;
/// The most blocks that share a multiprocessor.
pub const MAX_BLOCKS: u32 = 4;
/// Stages in shared memory.
pub const STAGES: u32 = 2;
/// The most bytes in a stage.
pub const MAX_STAGE_BYTES: u32 = 27 << 10;

/// Threads in a block.
pub const THREADS: u32 = WARPS * warp::SIZE;

/// Bytes of shared memory that the epilogue needs, for warp tiles of this size.
pub const fn epilogue_bytes(rows: u32, columns: u32) -> u32 {
    PaddedTile::bytes(WARPS * rows, staging_pitch(columns))
}

/// On the tensor cores, with `ROWS` by `COLUMNS` sums to a warp. f32 counts as TF32.
#[kernel(
    threads = THREADS, min_blocks = MAX_BLOCKS, tiers = [Sm80, Sm90a],
    for T in [f32, f16, bf16], for (ROWS, COLUMNS) in [(16, 32), (32, 64)]
)]
pub fn conv_mma<T: Float, const ROWS: usize, const COLUMNS: usize>(p: &ImplicitGemm<T>) {
    run::<T, ROWS, COLUMNS, TensorCores, true, false>(p);
}

/// [`conv_mma`] with Snake on the input that it gathers. Left in the others' loop, even unused, that
/// would slow them by up to a tenth.
#[kernel(
    threads = THREADS, min_blocks = MAX_BLOCKS, tiers = [Sm80, Sm90a],
    for T in [f16, bf16], for (ROWS, COLUMNS) in [(32, 64)]
)]
pub fn conv_mma_snake<T: Float, const ROWS: usize, const COLUMNS: usize>(p: &ImplicitGemm<T>) {
    run::<T, ROWS, COLUMNS, TensorCores, true, true>(p);
}

/// [`conv_mma`] for sm_75, which has no `cp.async` and multiplies only f16.
#[kernel(
    threads = THREADS, min_blocks = MAX_BLOCKS, tiers = [Sm75],
    for T in [f16], for (ROWS, COLUMNS) in [(16, 32), (32, 64)]
)]
pub fn conv_mma_turing<T: Float, const ROWS: usize, const COLUMNS: usize>(p: &ImplicitGemm<T>) {
    run::<T, ROWS, COLUMNS, TensorCores, false, false>(p);
}

/// As [`conv_mma`], with the accuracy of f32.
#[kernel(
    threads = THREADS, min_blocks = if COLUMNS == 64 { 3 } else { 4 }, tiers = [Sm90a],
    for (ROWS, COLUMNS) in [(16, 32), (32, 64)]
)]
pub fn conv_split<const ROWS: usize, const COLUMNS: usize>(p: &ImplicitGemm<f32>) {
    run::<f32, ROWS, COLUMNS, SplitTf32, true, false>(p);
}

/// As [`conv_mma`], on the FMA units. A second width evens out the last wave of tiles.
#[kernel(
    threads = THREADS, min_blocks = if COLUMNS == 64 { 3 } else { 4 }, tiers = [Sm80, Sm90a],
    for T in [f32], for (ROWS, COLUMNS) in [(16, 32), (32, 56), (32, 64)]
)]
pub fn conv_fma<T: Float, const ROWS: usize, const COLUMNS: usize>(p: &ImplicitGemm<T>) {
    run::<T, ROWS, COLUMNS, FmaCombs, true, false>(p);
}

/// [`conv_fma`] for sm_75, which multiplies bf16 this way too.
#[kernel(
    threads = THREADS, min_blocks = 3, tiers = [Sm75],
    for T in [f32, bf16], for (ROWS, COLUMNS) in [(16, 32), (32, 64)]
)]
pub fn conv_fma_turing<T: Float, const ROWS: usize, const COLUMNS: usize>(p: &ImplicitGemm<T>) {
    run::<T, ROWS, COLUMNS, FmaCombs, false, false>(p);
}

#[inline(always)]
fn run<
    T: Float,
    const ROWS: usize,
    const COLUMNS: usize,
    U: SlabProduct<T>,
    const ASYNCHRONOUS: bool,
    const SNAKE: bool,
>(
    p: &ImplicitGemm<T>,
) {
    grid::release_next();
    let tile = p.tile(thread::block_idx_x());
    let (rows, columns) = (ROWS as u32, COLUMNS as u32);
    let (warp, stacked) = (warp::uniform_index(), p.tile_rows / rows);
    let corner = [(warp & (stacked - 1)) * rows, (warp >> stacked.trailing_zeros()) * columns];

    let mut own = TiledWarp::<T, ROWS, COLUMNS, U, SNAKE> {
        p,
        tile,
        corner,
        step: 0,
        sums: RegisterTile::ZERO,
    };
    grid::wait_for_previous();
    multistage::run(
        &mut WindowLoader::<T, ASYNCHRONOUS> { p, tile },
        &mut own,
        p.band(&tile).steps,
    );

    let placement = BandPlacement::new(p, &tile, corner);
    if !p.target.output.bias.is_null() {
        own.sums.map_rows(&placement.biases(0), |sum, bias| sum + bias);
    }
    let pitch = staging_pitch(columns);
    let (memory, writers) =
        (Shared::base().add(warp * PaddedTile::bytes(rows, pitch)), Writers::warp());
    drain(&own.sums, &Staging::<ROWS, COLUMNS> { memory, pitch, writers }, &placement);
}

/// A warp's part of a tile.
struct TiledWarp<
    'a,
    T,
    const ROWS: usize,
    const COLUMNS: usize,
    U: SlabProduct<T>,
    const SNAKE: bool,
> {
    p: &'a ImplicitGemm<T>,
    tile: BandTile,
    /// Its first row and column in the tile.
    corner: [u32; 2],
    /// The step that comes next.
    step: u32,
    sums: RegisterTile<ROWS, COLUMNS, U::Layout>,
}

/// The number of taps is only known at run time, so a whole step is one slice that reads the stage
/// as it goes. The slice after the barrier is empty.
impl<T: Float, const ROWS: usize, const COLUMNS: usize, U: SlabProduct<T>, const SNAKE: bool>
    Multiplier for TiledWarp<'_, T, ROWS, COLUMNS, U, SNAKE>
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
        if SNAKE {
            apply_snake(p, &self.tile, &band, &step, stage);
            thread::sync_threads();
        }
        let ([weights, window], [row, column]) =
            (step.operands::<T>(&band, stage, p.tile_rows), self.corner);
        step.for_each_slice(
            [weights.rows(row, ROWS as u32), window.rows(column, COLUMNS as u32)],
            p.tap_step,
            #[inline(always)]
            |weights, inputs| U::add(&mut self.sums, weights, inputs),
        );
    }
}
