//! Windows that pass through registers, to be transposed or activated.
//!
//! A thread's *load* is two slabs of one point, or of a pair. The warps take 32 loads each in turn, from one
//! window on into the next, and wait for a free stage only when theirs are on the way.

use warpsmith_device::math::round_tf32;
use warpsmith_device::{Float, Param, Shared, opaque, packed, rolled, tma, warp};
use warpsmith_tile::{RingWriter, SharedTile, split_tf32};

use super::{Access, Params};
use crate::conv::input::Site;
use crate::conv::view::Point;
use crate::conv::{Chunk, Fold, chunk_channels, map_channels};
use crate::gemm::{ALL, Spaced};

/// The warps that gather.
pub const GATHER_WARPS: u32 = 7;
/// The slabs of a load.
pub const GATHER_SLABS: u32 = 2;

const CHUNKS: usize = 2 * GATHER_SLABS as usize;

/// A chunk of two points, as it arrives: by channel, and then by point.
type Paired = [u32; 8];

/// All that one of the [`GATHER_WARPS`] does.
#[inline(always)]
pub(super) fn load_windows<T: Float, const SPLIT: bool>(
    p: &Params<T>,
    warp: u32,
    mut stages: RingWriter,
) {
    let (points, mut turn) = (1 + u32::from(p.access == Access::Pairs), warp);
    p.for_each_item(
        #[inline(always)]
        |item| {
            p.for_each_depth(
                #[inline(always)]
                |first_slab, slabs| {
                    for index in rolled(0..p.window_count) {
                        let window = Param::of(p, &p.windows).at(index).load();
                        let across = window.points >> (points - 1);
                        let loads = across * slabs.div_ceil(GATHER_SLABS);
                        while turn * warp::SIZE < loads {
                            let own = turn * warp::SIZE + opaque(warp::lane());
                            let part = u32::from(own >= across);
                            let point = (own - part * across) * points;
                            let (mut site, _) =
                                p.strips.locate(item.first_column + window.start + point);
                            site.exists &= own < loads;
                            let load = Load {
                                p,
                                group: item.group,
                                chunk: 2 * first_slab + part * CHUNKS as u32,
                            };
                            let (words, is_inside) = load.start(site, window.plane);
                            let tile = p.window_layout::<SPLIT>().at(stages.peek_empty());
                            if own < loads {
                                let to = tile
                                    .moved([point, part * CHUNKS as u32 * chunk_channels::<T>()]);
                                load.store::<SPLIT>(&words, points, is_inside, &to);
                            }
                            warp::sync();
                            turn += GATHER_WARPS;
                        }
                        turn -= loads.div_ceil(warp::SIZE);
                        let (_, full) = stages.wait_empty();
                        tma::fence_shared();
                        warp::sync();
                        if warp::elect() {
                            full.arrive();
                        }
                        warp::sync();
                    }
                },
            );
        },
    );
}

/// Some channels of a group, from `chunk` on.
struct Load<'a, T> {
    p: &'a Params<T>,
    group: u32,
    chunk: u32,
}

impl<T: Float> Load<'_, T> {
    const WIDTH: usize = chunk_channels::<T>() as usize;
    /// The words of a [`Paired`] that a channel takes.
    const STEP: usize = 8 / Self::WIDTH;

    /// Its chunks at a site, which are zeros where there is no input; and whether there is any.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn start(&self, site: Site, plane: [u32; 2]) -> ([Paired; CHUNKS], bool) {
        let (mut run, count) = self.p.input.channels(site, self.group, plane, self.chunk);
        let (mut words, has) =
            ([[0; 8]; CHUNKS], |chunk: usize| ((chunk * Self::WIDTH) as u32) < count);
        match self.p.access {
            Access::Pairs => {
                for chunk in 0..CHUNKS {
                    if has(chunk) {
                        words[chunk] = match size_of::<T>() {
                            2 => run.load_as(ALL),
                            _ => bytemuck::cast(run.load_as::<[u32; 2], 4>(ALL)),
                        };
                    }
                }
            }
            Access::Singles => {
                for chunk in 0..CHUNKS {
                    if has(chunk) {
                        words[chunk] = Self::singles(&mut run, u32::MAX);
                    }
                }
            }
            Access::Vectors => {
                let vectors: [Chunk; CHUNKS] =
                    run.by(Self::WIDTH as u64).load_as(count / Self::WIDTH as u32);
                for chunk in 0..CHUNKS {
                    for i in 0..4 {
                        (words[chunk][2 * i], words[chunk][2 * i + 1]) =
                            (vectors[chunk][i], vectors[chunk][i] >> 16);
                    }
                }
            }
            Access::Ragged | Access::Engine => {
                for chunk in 0..CHUNKS {
                    let mut wanted = low_bits(count.saturating_sub((chunk * Self::WIDTH) as u32));
                    if let Some(fold) = &self.p.fold {
                        (run, wanted) = self.taps(fold, &site, self.chunk + chunk as u32);
                    }
                    words[chunk] = Self::singles(&mut run, wanted);
                }
            }
        }
        (words, count > 0)
    }

    /// Those of a run's next chunk whose bits are `wanted`.
    #[inline(always)]
    fn singles(run: &mut Spaced<T>, wanted: u32) -> Paired {
        let mut words = [0; 8];
        for i in 0..Self::WIDTH {
            words[i * Self::STEP] = run.advance().load_word_if(wanted >> i & 1 == 1);
        }
        words
    }

    /// The inputs of a folded chunk, and a bit for each that is not padding.
    #[inline(always)]
    fn taps(&self, fold: &Fold, site: &Site, chunk: u32) -> (Spaced<T>, u32) {
        let (input, (channel, tap, taps)) = (&self.p.input, fold.chunk::<T>(chunk));
        let ([y, x], step) = (input.position(site, tap), input.plane_step[1]);
        let mut wanted = 0;
        for i in 0..Self::WIDTH as u32 {
            wanted |= u32::from(x.wrapping_add(i * step) < input.size[1]) << i;
        }
        let first = Point { image: site.image.into(), channel, y: y.into(), x: x as i32 as u64 };
        let run = Spaced::new(input.x.at(first), input.x.strides[3].wrapping_mul(step.into()));
        (run, if site.exists & (y < input.size[0]) { wanted & low_bits(taps) } else { 0 })
    }

    /// Activates what has arrived, and writes it to the first `points` rows of `to`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn store<const SPLIT: bool>(
        &self,
        words: &[Paired; CHUNKS],
        points: u32,
        is_inside: bool,
        to: &SharedTile<T>,
    ) {
        let (input, snakes) = (&self.p.input, is_inside & self.p.input.snake.is_present());
        // Neighbouring fours of threads start with different points, so in other banks.
        let point = |turn: u32| (turn ^ warp::lane() >> 2) & (points - 1);
        let at =
            |point: u32, chunk: u32| to.at([point, chunk * chunk_channels::<T>()]).cast::<Chunk>();
        for turn in rolled(0..points) {
            let mut chunks = [[0; 4]; CHUNKS];
            for chunk in 0..CHUNKS {
                chunks[chunk] = Self::unzip(&words[chunk], point(turn) == 1);
            }
            input.rectify(&mut chunks);
            for chunk in 0..CHUNKS {
                match size_of::<T>() == 4 && snakes {
                    true => at(point(turn), chunk as u32).store(chunks[chunk]),
                    false => Self::put::<SPLIT>(at(point(turn), chunk as u32), chunks[chunk]),
                }
            }
        }
        // Snake's parameters need the registers, so it reads the chunks back.
        for chunk in rolled(0..if snakes { CHUNKS as u32 } else { 0 }) {
            let snake = input.snake(self.group, self.chunk + chunk);
            for turn in rolled(0..points) {
                let at = at(point(turn), chunk);
                Self::put::<SPLIT>(at, snake.apply::<T>(at.load()));
            }
        }
    }

    /// The chunk of the first point, or of the `second`.
    #[inline(always)]
    fn unzip(words: &Paired, second: bool) -> Chunk {
        let mut chunk = [0; 4];
        for i in 0..4 {
            let (a, b) = (words[2 * i], words[2 * i + 1]);
            chunk[i] = match size_of::<T>() {
                2 => packed::zip_halves(a, b, second),
                _ => {
                    if second {
                        b
                    } else {
                        a
                    }
                }
            };
        }
        chunk
    }

    /// Writes a chunk as `wgmma` wants it, which would truncate f32.
    #[inline(always)]
    fn put<const SPLIT: bool>(to: Shared<Chunk>, chunk: Chunk) {
        if SPLIT {
            to.store(map_channels::<T>(chunk, |_, value| split_tf32(value).0));
            let trailing =
                Shared::from_address(to.address() ^ (CHUNKS * size_of::<Chunk>()) as u32);
            trailing.store(map_channels::<T>(chunk, |_, value| split_tf32(value).1));
        } else if size_of::<T>() == 4 {
            to.store(map_channels::<T>(chunk, |_, value| round_tf32(value)));
        } else {
            to.store(chunk);
        }
    }
}

/// The lowest `count` bits of a byte.
#[inline(always)]
fn low_bits(count: u32) -> u32 {
    (1 << count.min(8)) - 1
}
