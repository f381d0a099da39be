//! Fills a stage of the [`tiled`](super::tiled) kernels: packed weights, and a window of the input.

use warpsmith_device::{Float, Global, Shared, cp_async, opaque, rolled, thread};

use super::implicit_gemm::{Band, BandStep, BandTile, ImplicitGemm};
use super::input::{Arriving, unzip};
use super::tiled::{MAX_STAGE_BYTES, STAGES, THREADS};
use super::{Chunk, Input, chunk_channels};
use crate::gemm::ALL;
use crate::gemm::multistage::Loader;

/// With `ASYNCHRONOUS`, it copies through `cp.async`.
pub(super) struct WindowLoader<'a, T, const ASYNCHRONOUS: bool> {
    pub p: &'a ImplicitGemm<T>,
    pub tile: BandTile,
}

impl<T: Float, const ASYNCHRONOUS: bool> Loader for WindowLoader<'_, T, ASYNCHRONOUS> {
    const STAGES: u32 = STAGES;
    const STAGE_BYTES: u32 = MAX_STAGE_BYTES;
    const ASYNCHRONOUS: bool = ASYNCHRONOUS;

    type Held = ();

    #[inline(always)]
    fn stage_pitch(&self) -> u32 {
        self.p.stage_bytes
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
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

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn deposit(&self, _: &(), _: Shared<u8>) {}
}

impl<T: Float, const ASYNCHRONOUS: bool> WindowLoader<'_, T, ASYNCHRONOUS> {
    #[inline(always)]
    fn copy(to: Shared<Chunk>, from: Global<Chunk>) {
        if ASYNCHRONOUS {
            cp_async::copy::<_, 16>(to, from, 16);
        } else {
            to.store(from.load_readonly());
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn copy_weights(&self, band: &Band, step: &BandStep, stage: Shared<Chunk>) {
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
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn for_each_slab(
        band: &Band,
        step: &BandStep,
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

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn copy_window(&self, band: &Band, step: &BandStep, window: Shared<Chunk>) {
        let (first, points) = (self.p.packed_window(band, &self.tile, step), self.p.packed_points);
        Self::for_each_slab(
            band,
            step,
            window,
            #[cfg_attr(target_arch = "nvptx64", inline(always))]
            |slab, point, to| {
                let from = first.add(u64::from(2 * slab) * u64::from(points)).add(point);
                Self::copy(to, from);
                Self::copy(to.add(band.window.get()), from.add(points));
            },
        );
    }

    /// Fills the window from the tensor, two points at a time, with `PAIRS` of them in flight.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn gather_pairs<const PAIRS: usize>(
        &self,
        band: &Band,
        step: &BandStep,
        window: Shared<Chunk>,
    ) {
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
                        input.channels(p.lattice.locate(point), self.tile.group, [0, 0], chunk);
                    if count > 0 {
                        words[pair] = run.load_as(ALL);
                    }
                }
            }
            for pair in 0..PAIRS {
                if index_of(pair) < end {
                    let (slab, point) = band.window.div_rem(opaque(index_of(pair)));
                    for turn in rolled(0..2) {
                        // Neighbouring fours of threads start with different points, so in other banks.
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
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn gather_window<const SLABS: usize>(
        &self,
        band: &Band,
        step: &BandStep,
        window: Shared<Chunk>,
    ) {
        let (p, (plane, first)) = (self.p, self.p.window(band, &self.tile, step));
        let (input, pitch) = (&p.input, band.window.get());
        let channels = |slab: u32, point: u32| {
            let site = p.lattice.locate(first + point);
            input.channels(site, self.tile.group, plane, 2 * (step.first_slab + slab))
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
                    (Arriving::<T, 2>::new(run, ALL), count, window.add(2 * slab * pitch + point))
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
                |slab, point, to| {
                    let mut chunks = Input::gather(channels(slab, point));
                    input.prepare(&mut chunks);
                    put(to, chunks);
                },
            );
        }
    }
}

/// Applies Snake to a gathered window that has landed. Half the block takes each chunk of a slab.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) fn apply_snake<T: Float>(
    p: &ImplicitGemm<T>,
    tile: &BandTile,
    band: &Band,
    step: &BandStep,
    stage: Shared<u8>,
) {
    let (window, pitch) = (step.staged_window(stage, p.tile_rows), band.window.get());
    let (plane, first) = p.window(band, tile, step);
    let thread = opaque(thread::thread_idx());
    let slabs = if step.taps == 0 { 0 } else { step.slabs };
    for slab in rolled(0..slabs) {
        let (own, mut point) = (2 * slab + thread / (THREADS / 2), thread % (THREADS / 2));
        let (chunk, row) = (2 * step.first_slab + own, window.add(own * pitch));
        let snake = p.input.snake(tile.group, chunk);
        while point < pitch {
            let (_, channels) =
                p.input.channels(p.lattice.locate(first + point), tile.group, plane, chunk);
            if channels > 0 {
                row.add(point).store(snake.apply::<T>(row.add(point).load()));
            }
            point += THREADS / 2;
        }
    }
}
