//! The implicit GEMM for every tier, with `mma.sync` or on the FMA units.
//!
//! It can gather its windows straight from the tensor, so a layer with few output channels reads
//! its input once and needs no other pass over it. Blocks are small and several share a
//! multiprocessor, so that one's loads and stores hide behind the others' arithmetic.

use warpsmith_device::{
    Float, Global, Shared, bf16, cp_async, f16, grid, kernel, opaque, rolled, thread, warp,
};

use super::drain::{Patch, patch_bytes};
use super::input::{Loaded, unzip};
use super::product::{Band, Product, Step, Tile};
use super::view::ALL;
use super::warp_tile::{Fma, Mma, WarpTile};
use super::{Chunk, chunk_channels};
use crate::gemm::multistage;

/// Warps in a block. They stack to the tile's rows, and share its columns.
pub const WARPS: u32 = 4;
/// The most blocks that share a multiprocessor.
pub const MAX_BLOCKS: u32 = 4;
/// Stages in shared memory.
pub const STAGES: u32 = 2;
/// The most bytes in a stage.
pub const MAX_STAGE_BYTES: u32 = 27 << 10;

const THREADS: u32 = WARPS * warp::SIZE;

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
    fn fetch(&mut self, index: u32, stage: Shared<u8>) {
        let (p, band) = (self.p, self.p.band(&self.tile));
        let step = p.step(&band, index);
        if step.taps == 0 {
            return;
        }
        self.copy_weights(&band, &step, stage.cast());
        let window = step.staged_window(stage, p.tile_rows);
        if !p.packed_input.is_null() {
            self.copy_window(&band, &step, window);
        } else if size_of::<T>() == 2 && p.input.in_pairs {
            match index {
                0 => self.gather_pairs::<3>(&band, &step, window),
                _ => self.gather_pairs::<2>(&band, &step, window),
            }
        } else if index == 0 {
            // The sums take no registers yet.
            self.gather_window::<3>(&band, &step, window);
        } else {
            self.gather_window::<2>(&band, &step, window);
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
        let (p, mut index) = (self.p, opaque(thread::thread_idx()));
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

    /// Fills the window from the tensor, two points at a time, with `PAIRS` of them in flight.
    #[inline(always)]
    fn gather_pairs<const PAIRS: usize>(&self, band: &Band, step: &Step, window: Shared<Chunk>) {
        let (p, (_, first)) = (self.p, self.p.window(band, &self.tile, step));
        let (input, pitch) = (&p.input, band.window.get());
        // A window that starts at an odd input is read from the one before. Its last point is spare.
        let early = first.wrapping_add_signed(input.origin[1]) % 2;
        let thread = opaque(thread::thread_idx());
        let (mut index, end) = (2 * thread, step.slabs * pitch);
        while index < end {
            let index_of = |pair: usize| index + 2 * THREADS * pair as u32;
            let mut words = [[0; 16]; PAIRS];
            for pair in 0..PAIRS {
                if index_of(pair) < end {
                    let (slab, point) = band.window.div_rem(index_of(pair));
                    let (point, chunk) =
                        ((first + point).saturating_sub(early), 2 * (step.first_slab + slab));
                    let (mut run, count) =
                        input.channels(&p.lattice, self.tile.group, 0, point, chunk);
                    if count > 0 {
                        words[pair] = run.load_as(ALL);
                    }
                }
            }
            for pair in 0..PAIRS {
                if index_of(pair) < end {
                    let (slab, point) = band.window.div_rem(opaque(index_of(pair)));
                    for turn in rolled(0..2) {
                        // Neighbouring fours of lanes start with different points, so in other banks.
                        let second = (turn ^ thread >> 2) % 2;
                        let mut chunks = unzip(&words[pair], second == 1);
                        input.prepare(&mut chunks);
                        if let Some(point) = (point + second).checked_sub(early) {
                            let to = window.add(2 * slab * pitch + point);
                            to.store(chunks[0]);
                            to.add(pitch).store(chunks[1]);
                        }
                    }
                }
            }
            index = index_of(PAIRS);
        }
    }

    /// Fills the window from the tensor. A thread waits for memory once in `SLABS` slabs of halves.
    #[inline(always)]
    fn gather_window<const SLABS: usize>(&self, band: &Band, step: &Step, window: Shared<Chunk>) {
        let (p, (plane, first)) = (self.p, self.p.window(band, &self.tile, step));
        let (input, pitch) = (&p.input, band.window.get());
        let channels = |slab: u32, point: u32| {
            input.channels(
                &p.lattice,
                self.tile.group,
                plane,
                first + point,
                2 * (step.first_slab + slab),
            )
        };
        let put = |to: Shared<Chunk>, [low, high]: [Chunk; 2]| {
            to.store(low);
            to.add(pitch).store(high);
        };
        let whole_slabs =
            2 * (step.first_slab + step.slabs) * chunk_channels::<T>() <= input.channels;
        let scattered = input.x.strides[1] != 1 && whole_slabs;

        if scattered && size_of::<T>() == 2 {
            let (mut index, last) = (thread::thread_idx(), step.slabs * pitch - 1);
            while index <= last {
                let start = |index: u32| {
                    let (slab, point) = band.window.div_rem(index.min(last));
                    let (run, count) = channels(slab, point);
                    (Loaded::<T, 2>::new(run, ALL), count, window.add(2 * slab * pitch + point))
                };
                let mut pending = [start(index); SLABS];
                for i in 1..SLABS {
                    pending[i] = start(index + i as u32 * THREADS);
                }
                for (i, (loaded, count, to)) in pending.iter().enumerate() {
                    let mut chunks = if *count == 0 { [[0; 4]; 2] } else { loaded.chunks() };
                    input.prepare(&mut chunks);
                    if index + i as u32 * THREADS <= last {
                        put(*to, chunks);
                    }
                }
                index += SLABS as u32 * THREADS;
            }
        } else if scattered && size_of::<T>() == 4 && ASYNCHRONOUS && input.slope.is_none() {
            Self::for_each_slab(
                band,
                step,
                window,
                #[inline(always)]
                |slab, point, to| {
                    let (mut run, count) = channels(slab, point);
                    for i in 0..8 {
                        let to = to.add(i / 4 * pitch).cast::<T>().add(i % 4);
                        cp_async::copy::<T, 4>(to, run.advance(), count.min(1) * 4);
                    }
                },
            );
        } else {
            Self::for_each_slab(
                band,
                step,
                window,
                #[inline(always)]
                |slab, point, to| put(to, input.gather(channels(slab, point))),
            );
        }
    }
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
