//! Gathers a window, in *bricks*: a chunk of channels at four neighbouring points, one for each comb.

use warpsmith_device::{Float, packed, thread};
use warpsmith_tile::SharedTile;

use super::{COMBS, Params, Part, THREADS};
use crate::conv::{Chunk, chunk_channels};
use crate::gemm::Spaced;
use crate::math::leaky_relu;

/// The bricks that a thread waits for at once.
pub const BRICKS_IN_FLIGHT: usize = 3;

/// As it arrives: by channel, and then by pair of points.
type Brick = [[u32; 2]; 8];

/// Neighbouring threads take neighbouring bricks, which are neighbours in each comb too.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) fn load<T: Float>(p: &Params<T>, tile: &Part, window: &SharedTile<T>) {
    let (channels, mut first) = (window.shape()[1], thread::thread_idx());
    while first < 2 * p.slabs * p.teeth.get() {
        let places: [_; BRICKS_IN_FLIGHT] = core::array::from_fn(|i| {
            let (chunk, tooth) = p.teeth.div_rem(first + i as u32 * THREADS);
            [tooth, chunk * chunk_channels::<T>()]
        });
        let mut bricks = [Brick::default(); BRICKS_IN_FLIGHT];
        for i in 0..BRICKS_IN_FLIGHT {
            bricks[i] = fetch(p, tile, places[i]);
        }
        for i in 0..BRICKS_IN_FLIGHT {
            if places[i][1] < channels {
                let (chunks, to) = (turned::<T>(&bricks[i], p.slope), window.moved(places[i]));
                for comb in 0..COMBS {
                    to.at([p.row_of(comb as u32), 0]).cast().store(chunks[comb]);
                }
            }
        }
        first += BRICKS_IN_FLIGHT as u32 * THREADS;
    }
}

/// Zeros where there is no input.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn fetch<T: Float>(p: &Params<T>, tile: &Part, [tooth, channel]: [u32; 2]) -> Brick {
    let [channels, length] = p.input_size;
    let x = (tile.corner[1] + COMBS as u32 * tooth).wrapping_add_signed(p.origin);
    let row = p.x.offset([tile.image, tile.group * channels + channel, 0, 0]);
    let mut rows = Spaced::new(p.x.first.add(row.wrapping_add(x)), p.x.strides[1]);
    let (mut brick, exists) = (Brick::default(), (channel < channels) & (x < length));
    (0..8).for_each(|i| brick[i] = rows.advance().cast().load_if(exists));
    brick
}

/// The chunk of each point, after the leaky ReLU.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn turned<T: Float>(brick: &Brick, slope: Option<f32>) -> [Chunk; COMBS] {
    let Some(slope) = slope else { return zipped(brick, packed::zip_halves) };
    zipped(
        brick,
        #[inline(always)]
        |a, b, high| {
            let value = |word: u32| T::widen::<2>(bytemuck::cast(word))[usize::from(high)];
            bytemuck::cast(T::narrow([leaky_relu(value(a), slope), leaky_relu(value(b), slope)]))
        },
    )
}

/// `zip` makes one word of the low or the high halves of two.
#[inline(always)]
fn zipped(brick: &Brick, zip: impl Fn(u32, u32, bool) -> u32) -> [Chunk; COMBS] {
    let mut chunks = [[0; 4]; COMBS];
    for point in 0..COMBS {
        for i in 0..4 {
            chunks[point][i] =
                zip(brick[2 * i][point / 2], brick[2 * i + 1][point / 2], point % 2 == 1);
        }
    }
    chunks
}
