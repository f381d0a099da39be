//! Windows that pass through registers, to be transposed or activated.
//!
//! A thread's *load* is two slabs of one point, or of a pair. The warps take 32 loads each in turn, from one
//! window on into the next, and wait for a free stage only when theirs are on the way. A lone warp takes
//! some 3 cycles for an instruction and 25 for a branch, so both are kept few.

use warpsmith_device::dispatch::FloatType;
use warpsmith_device::math::round_tf32;
use warpsmith_device::{Float, Global, Shared, opaque, packed, rolled, tma, warp};
use warpsmith_tile::{Ring, split_tf32};

use super::params::Item;
use super::{Access, Params, window_layout};
use crate::conv::{Chunk, chunk_channels, map_channels};
use crate::math::leaky_relu;

/// The warps that gather.
pub const GATHER_WARPS: u32 = 7;

/// The chunks of a load.
const CHUNKS: usize = 4;

/// A chunk of two points, as it arrives: by channel, and then by point.
type Paired = [u32; 8];

/// All that one of the [`GATHER_WARPS`] does.
#[inline(always)]
pub(super) fn load_windows<T: Float, const SPLIT: bool>(p: &Params<T>, warp: u32, ring: &Ring) {
    let (windows, has_pairs) = (p.depths * p.window_count.get(), p.access == Access::Pairs);
    let loads = windows * p.window_arrivals.get();
    // The lap and the stage of an item's first window.
    let (mut turn, mut first_lap, mut first_stage) = (warp, 0, 0);
    p.for_each_item(
        #[inline(always)]
        |item| {
            while turn * warp::SIZE < loads {
                let (number, own) = p.window_arrivals.div_rem(turn * warp::SIZE + warp::lane());
                let point = own << u32::from(has_pairs);
                let is_wanted = (number < windows) & (point < p.window_points);
                let load = Load::new(p, &item, number.min(windows - 1), point, is_wanted);
                let words = load.start();
                // The lanes span at most two windows. All wait for both, which keeps the loop uniform.
                let window_of = |lane: u32| {
                    p.window_arrivals.quotient(turn * warp::SIZE + lane).min(windows - 1)
                };
                let wait = |number: u32| {
                    let (laps, stage) = p.window_ring.stages.div_rem(first_stage + number);
                    ring.wait_empty_at(first_lap + laps, stage)
                };
                let (first, last) = (wait(window_of(0)), wait(window_of(warp::SIZE - 1)));
                let (memory, full) = if number == window_of(0) { first } else { last };
                warp::sync();
                if is_wanted {
                    load.store::<SPLIT>(words, memory, point, has_pairs);
                }
                tma::fence_shared();
                if number < windows {
                    full.arrive();
                }
                warp::sync();
                turn += GATHER_WARPS;
            }
            let (laps, stage) = p.window_ring.stages.div_rem(first_stage + windows);
            (turn, first_lap, first_stage) =
                (turn - loads.div_ceil(warp::SIZE), first_lap + laps, stage);
        },
    );
}

/// Some channels of a group, from `chunk` on.
struct Load<'a, T> {
    p: &'a Params<T>,
    group: u32,
    chunk: u32,
    image: u32,
    /// The row and the column of the input, which may be padding.
    at: [u32; 2],
    /// False where it is all zeros, wherever it lies.
    exists: bool,
}

impl<'a, T: Float> Load<'a, T> {
    const WIDTH: usize = chunk_channels::<T>() as usize;
    /// The words of a [`Paired`] that a channel takes.
    const STEP: usize = 8 / Self::WIDTH;

    #[inline(always)]
    fn new(p: &'a Params<T>, item: &Item, number: u32, point: u32, is_wanted: bool) -> Self {
        let (depth, window) = p.window(number);
        let (site, _) = p.strips.locate(item.first_column + window.start + point);
        let at = p.input.position(&site, [window.plane[0].into(), window.plane[1].into()]);
        Load {
            p,
            group: item.group,
            chunk: depth * CHUNKS as u32,
            image: site.image,
            at,
            exists: site.exists & is_wanted,
        }
    }

    #[inline(always)]
    fn is_inside(&self) -> bool {
        self.exists & (self.at[0] < self.p.input.size[0]) & (self.at[1] < self.p.input.size[1])
    }

    /// Its chunks, which are zeros where there is no input.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn start(&self) -> [Paired; CHUNKS] {
        let (input, channel) = (&self.p.input, self.chunk * Self::WIDTH as u32);
        let offset = input.x.offset([
            self.image,
            self.group * input.channels + channel,
            self.at[0],
            self.at[1],
        ]);
        let at = |channel: usize| self.element(offset, channel, input.x.strides[1] as u32);
        let count = if self.is_inside() { input.channels - channel } else { 0 };
        let (mut words, has) = ([[0; 8]; CHUNKS], |channel: usize| (channel as u32) < count);
        if self.p.access == Access::Pairs {
            for i in 0..CHUNKS * Self::WIDTH {
                let (from, chunk, word) = (at(i), i / Self::WIDTH, i % Self::WIDTH * Self::STEP);
                match T::FLOAT_TYPE {
                    FloatType::F16 | FloatType::BF16 => {
                        words[chunk][word] = from.cast().load_if(has(chunk * Self::WIDTH))
                    }
                    FloatType::F32 => {
                        [words[chunk][word], words[chunk][word + 1]] =
                            from.cast().load_if(has(chunk * Self::WIDTH))
                    }
                }
            }
        } else if self.p.access == Access::Singles {
            for i in 0..CHUNKS * Self::WIDTH {
                words[i / Self::WIDTH][i % Self::WIDTH * Self::STEP] = at(i).load_word_if(has(i));
            }
        } else if self.p.access == Access::Vectors {
            for chunk in 0..CHUNKS {
                let vector: Chunk = at(0).cast().add(chunk).load_if(has(chunk * Self::WIDTH));
                for i in 0..4 {
                    (words[chunk][2 * i], words[chunk][2 * i + 1]) = (vector[i], vector[i] >> 16);
                }
            }
        } else {
            words = self.start_folded();
        }
        words
    }

    /// The input `count` steps past an offset. With 32 bits, that is two instructions.
    #[inline(always)]
    fn element(&self, offset: u32, count: usize, step: u32) -> Global<T> {
        self.p.input.x.first.add(step.wrapping_mul(count as u32).wrapping_add(offset))
    }

    /// The same taps of four lines.
    #[inline(always)]
    fn start_folded(&self) -> [Paired; CHUNKS] {
        let (Params { input, fold, .. }, mut words) = (self.p, [[0; 8]; CHUNKS]);
        let ((first_line, tap), [down, across]) = (fold.chunk::<T>(self.chunk), input.plane_step);
        let (x, mut columns) = (self.at[1].wrapping_add(tap * across), 0);
        for i in 0..Self::WIDTH as u32 {
            columns |=
                u32::from((x.wrapping_add(i * across) < input.size[1]) & (tap + i < fold.columns))
                    << i;
        }
        let step = across.wrapping_mul(input.x.strides[3] as u32);
        for chunk in 0..CHUNKS {
            let line = first_line + chunk as u32;
            let (channel, row) = fold.rows.div_rem(line);
            let y = self.at[0].wrapping_add(row * down);
            let wanted = opaque(if self.exists & (line < fold.lines) & (y < input.size[0]) {
                columns
            } else {
                0
            });
            let first = input.x.offset([self.image, channel, y, x]);
            for i in 0..Self::WIDTH {
                words[chunk][i * Self::STEP] =
                    self.element(first, i, step).load_word_if(wanted & 1 << i);
            }
        }
        words
    }

    /// Activates what has arrived, and writes it to a point of a window, and with pairs to the next.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn store<const SPLIT: bool>(
        &self,
        mut words: [Paired; CHUNKS],
        window: Shared<u8>,
        point: u32,
        has_pairs: bool,
    ) {
        let (input, window) = (&self.p.input, window_layout::<T>(SPLIT).at(window));
        if let Some(slope) = input.slope {
            for four in words.as_flattened_mut().as_chunks_mut().0 {
                *four = map_channels::<T>(*four, |_, value| leaky_relu(value, slope));
            }
        }
        let snakes = input.snake.is_present() & self.is_inside();
        let write = |second: bool| {
            let to = window.vectors::<{ 2 * CHUNKS }>(point + u32::from(second));
            for chunk in 0..CHUNKS {
                put::<T, SPLIT>(
                    [to[chunk], to[CHUNKS + chunk]],
                    Self::unzip(&words[chunk], second),
                    !snakes,
                );
            }
        };
        // Neighbouring fours of threads start with different points, so in other banks.
        let is_swapped = has_pairs & (warp::lane() & 4 != 0);
        write(is_swapped);
        if has_pairs {
            write(!is_swapped);
        }
        // Snake's parameters need the registers, so it reads the chunks back.
        for chunk in rolled(0..if snakes { CHUNKS as u32 } else { 0 }) {
            let snake = input.snake(self.group, self.chunk + chunk);
            for turn in rolled(0..1 + u32::from(has_pairs)) {
                let at = |chunk: u32| {
                    window
                        .at([point + (turn ^ u32::from(is_swapped)), chunk * Self::WIDTH as u32])
                        .cast()
                };
                put::<T, SPLIT>(
                    [at(chunk), at(CHUNKS as u32 + chunk)],
                    snake.apply::<T>(at(chunk).load()),
                    true,
                );
            }
        }
    }

    /// The chunk of the first point, or of the `second`.
    #[inline(always)]
    fn unzip(words: &Paired, second: bool) -> Chunk {
        let mut chunk = [0; 4];
        for i in 0..4 {
            let (a, b) = (words[2 * i], words[2 * i + 1]);
            chunk[i] = match (size_of::<T>(), second) {
                (2, _) => packed::zip_halves(a, b, second),
                (_, false) => a,
                (_, true) => b,
            };
        }
        chunk
    }
}

/// Writes a chunk, and with `SPLIT` its trailing parts. If it `is_final`, f32 is rounded, which `wgmma`
/// would truncate.
#[inline(always)]
pub(super) fn put<T: Float, const SPLIT: bool>(
    [to, trailing]: [Shared<Chunk>; 2],
    chunk: Chunk,
    is_final: bool,
) {
    let leading = |value| if SPLIT { split_tf32(value).0 } else { round_tf32(value) };
    to.store(match T::FLOAT_TYPE {
        FloatType::F16 | FloatType::BF16 => chunk,
        FloatType::F32 => {
            map_channels::<T>(chunk, |_, value| if is_final { leading(value) } else { value })
        }
    });
    if SPLIT {
        trailing.store(map_channels::<T>(chunk, |_, value| split_tf32(value).1));
    }
}
