//! The implicit GEMM for every tier, with `mma.sync` or on the FMA units.
//!
//! It can gather its windows straight from the tensor, so a layer with few output channels reads
//! its input once and needs no other pass over it. Blocks are small and several share a
//! multiprocessor, so that one's loads and stores hide behind the others' arithmetic.

use warpsmith_device::{Float, Global, Shared, bf16, cp_async, f16, kernel, thread, warp};

use super::Chunk;
use super::drain::Patch;
use super::product::{Band, Product, Step, Tile};
use super::warp_tile::{Fma, Mma, WarpTile};
use crate::gemm::multistage;

/// Warps in a block. They stack to the tile's rows, and share its columns.
pub const WARPS: u32 = 4;
/// Stages in shared memory.
pub const STAGES: u32 = 2;
/// The most bytes in a stage.
pub const MAX_STAGE_BYTES: u32 = 27 << 10;

const THREADS: u32 = WARPS * warp::SIZE;

/// Bytes of shared memory that the epilogue needs, for warp tiles of this size.
pub const fn epilogue_bytes(size: usize) -> u32 {
    WARPS
        * if size == 1 {
            Patch::<16, 32, { warp::SIZE }>::BYTES
        } else {
            Patch::<32, 64, { warp::SIZE }>::BYTES
        }
}

/// On the tensor cores, with `16 * SIZE` rows by `32 * SIZE` columns to a warp. f32 counts as TF32.
#[kernel(threads = THREADS, min_blocks = 4, tiers = [Sm80], for T in [f32, f16, bf16], for SIZE in [1, 2])]
pub fn conv_mma<T: Float, const SIZE: usize>(p: &Product<T>) {
    run::<T, SIZE, Mma<SIZE, SIZE>, true>(p);
}

/// [`conv_mma`] for sm_75, which has no `cp.async` and multiplies only f16.
#[kernel(threads = THREADS, min_blocks = 4, tiers = [Sm75], for T in [f16], for SIZE in [1, 2])]
pub fn conv_mma_turing<T: Float, const SIZE: usize>(p: &Product<T>) {
    run::<T, SIZE, Mma<SIZE, SIZE>, false>(p);
}

/// As [`conv_mma`], on the FMA units.
#[kernel(threads = THREADS, min_blocks = 5 - SIZE as u32, tiers = [Sm80], for T in [f32], for SIZE in [1, 2])]
pub fn conv_fma<T: Float, const SIZE: usize>(p: &Product<T>) {
    run::<T, SIZE, Fma<SIZE, SIZE>, true>(p);
}

/// [`conv_fma`] for sm_75, which multiplies bf16 this way too.
#[kernel(threads = THREADS, min_blocks = 5 - SIZE as u32, tiers = [Sm75], for T in [f32, bf16], for SIZE in [1, 2])]
pub fn conv_fma_turing<T: Float, const SIZE: usize>(p: &Product<T>) {
    run::<T, SIZE, Fma<SIZE, SIZE>, false>(p);
}

#[inline(always)]
fn run<T: Float, const SIZE: usize, W: WarpTile<SIZE, SIZE>, const ASYNCHRONOUS: bool>(
    p: &Product<T>,
) {
    let tile = p.tile(thread::block_idx_x());
    let (warp_rows, warp) = (16 * SIZE as u32, warp::uniform_index());
    let stacked = p.tile_rows / warp_rows;
    let corner =
        [(warp & (stacked - 1)) * warp_rows, (warp >> stacked.trailing_zeros()) * 32 * SIZE as u32];

    let mut sums = Sums::<T, SIZE, W> { p, tile, corner, step: 0, registers: W::ZERO };
    multistage::run(&mut Loader::<T, ASYNCHRONOUS> { p, tile }, &mut sums, p.band(&tile).steps);

    match SIZE {
        1 => sums.store::<16, 32>(warp),
        _ => sums.store::<32, 64>(warp),
    }
}

struct Loader<'a, T, const ASYNCHRONOUS: bool> {
    p: &'a Product<T>,
    tile: Tile,
}

impl<T: Float, const ASYNCHRONOUS: bool> multistage::Loader for Loader<'_, T, ASYNCHRONOUS> {
    const STAGES: u32 = STAGES;
    const STAGE_BYTES: u32 = MAX_STAGE_BYTES;
    const ASYNCHRONOUS: bool = ASYNCHRONOUS;

    type Held = ();

    #[inline(always)]
    fn stage_pitch(&self) -> u32 {
        self.p.stage_bytes
    }

    #[inline(always)]
    fn fetch(&mut self, step: u32, stage: Shared<u8>) {
        let (p, band) = (self.p, self.p.band(&self.tile));
        let step = p.step(&band, step);
        if step.taps == 0 {
            return;
        }
        self.copy_weights(&band, &step, stage.cast());
        let window = step.staged_window(stage, p.tile_rows);
        if p.packed_input.is_null() {
            self.gather_window(&band, &step, window);
        } else {
            self.copy_window(&band, &step, window);
        }
    }

    #[inline(always)]
    fn deposit(&self, _: &(), _: Shared<u8>) {}
}

impl<T: Float, const ASYNCHRONOUS: bool> Loader<'_, T, ASYNCHRONOUS> {
    #[inline(always)]
    fn copy(to: Shared<Chunk>, from: Global<Chunk>) {
        if ASYNCHRONOUS {
            cp_async::copy::<_, 16>(to, from, 16);
        } else {
            to.store(from.load_readonly());
        }
    }

    #[inline(always)]
    fn copy_weights(&self, band: &Band, step: &Step, stage: Shared<Chunk>) {
        let (p, mut index) = (self.p, thread::thread_idx());
        let rows = p.tile_rows.trailing_zeros();
        let mut from = p
            .weights(band, &self.tile, step)
            .add((index >> rows) * p.block_rows + (index & (p.tile_rows - 1)));
        while index < step.weight_chunks() * p.tile_rows {
            Self::copy(stage.add(index), from);
            from = from.add((THREADS >> rows) * p.block_rows);
            index += THREADS;
        }
    }

    /// Visits this thread's share of the window: a slab, a point, and the first of their two chunks.
    #[inline(always)]
    fn for_each_slab(
        band: &Band,
        step: &Step,
        window: Shared<Chunk>,
        visit: impl Fn(u32, u32, Shared<Chunk>),
    ) {
        let mut index = thread::thread_idx();
        while index < step.slabs * band.window.get() {
            let (slab, point) = band.window.div_rem(index);
            visit(slab, point, window.add(2 * slab * band.window.get() + point));
            index += THREADS;
        }
    }

    #[inline(always)]
    fn copy_window(&self, band: &Band, step: &Step, window: Shared<Chunk>) {
        let (first, points) = (self.p.packed_window(band, &self.tile, step), self.p.packed_points);
        Self::for_each_slab(
            band,
            step,
            window,
            #[inline(always)]
            |slab, point, to| {
                let from = first.add(u64::from(2 * slab) * u64::from(points)).add(point);
                Self::copy(to, from);
                Self::copy(to.add(band.window.get()), from.add(points));
            },
        );
    }

    #[inline(always)]
    fn gather_window(&self, band: &Band, step: &Step, window: Shared<Chunk>) {
        let (p, (plane, first)) = (self.p, self.p.window(band, &self.tile, step));
        Self::for_each_slab(
            band,
            step,
            window,
            #[inline(always)]
            |slab, point, to| {
                let chunk = 2 * (step.first_slab + slab);
                let [low, high] =
                    p.input.gather(&p.lattice, self.tile.group, plane, first + point, chunk);
                to.store(low);
                to.add(band.window.get()).store(high);
            },
        );
    }
}

/// A warp's part of a tile.
struct Sums<'a, T, const SIZE: usize, W> {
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
impl<T: Float, const SIZE: usize, W: WarpTile<SIZE, SIZE>> multistage::Product
    for Sums<'_, T, SIZE, W>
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

impl<T: Float, const SIZE: usize, W: WarpTile<SIZE, SIZE>> Sums<'_, T, SIZE, W> {
    #[inline(always)]
    fn store<const ROWS: u32, const COLUMNS: u32>(&self, warp: u32) {
        let (p, tile, band) = (self.p, &self.tile, self.p.band(&self.tile));
        let bytes = Patch::<ROWS, COLUMNS, { warp::SIZE }>::BYTES;
        let patch =
            Patch::<ROWS, COLUMNS, { warp::SIZE }>(Shared::<u8>::base().add(warp * bytes).cast());
        self.registers.spill(
            #[inline(always)]
            |row| p.bias(&band, tile, self.corner[0] + row),
            |row, column| patch.at(row, column),
        );
        warp::sync();
        patch.drain(p, &band, tile, self.corner, warp::lane());
    }
}
