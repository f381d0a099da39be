//! The input as the GEMM sees it: zero-padded, flattened to one axis, and cut into chunks.

use warpsmith_device::math::round_tf32;
use warpsmith_device::{Float, packed};

use super::snake::ChunkSnake;
use super::view::{Images, Point};
use super::{Chunk, Snake, chunk_channels, map_channels};
use crate::gemm::{ALL, Spaced};
use crate::index::Divisor;
use crate::math::leaky_relu;

/// All images with their padding, laid end to end and row after row, so that a tap is the same
/// offset at every point. Neighbouring rows and images share the zeros between them.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Lattice {
    /// Rows of an image.
    pub height: Divisor,
    /// Points of a row.
    pub width: Divisor,
    /// The number of images.
    pub images: u32,
}

/// Where a point of a [`Lattice`] lies.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub image: u32,
    /// Its row and column there.
    pub at: [u32; 2],
    /// False past the last image.
    pub exists: bool,
}

impl Lattice {
    #[inline(always)]
    pub(super) fn locate(&self, point: u32) -> Site {
        let (row, x) = self.width.div_rem(point);
        let (image, y) = self.height.div_rem(row);
        Site { image, at: [y, x], exists: image < self.images }
    }
}

/// Where the points of the lattice lie in the input tensor.
///
/// A strided forward convolution reads several *planes*: lattices that start at different inputs.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Input<T> {
    /// The tensor.
    pub x: Images<T>,
    /// Its height and width.
    pub size: [u32; 2],
    /// The input at an image's first point, which is negative in the padding.
    pub origin: [i32; 2],
    /// Inputs between the points, down and across.
    pub stride: [u32; 2],
    /// Inputs between the planes, down and across.
    pub plane_step: [u32; 2],
    /// Channels of a group.
    pub channels: u32,
    /// The slope of a leaky ReLU on the input.
    pub slope: Option<f32>,
    /// Snake on the input, in place of that.
    pub snake: Snake,
    /// Whether a pass that packs it rounds f32 values to TF32.
    pub tf32: bool,
    /// Whether it is halves in whole slabs, and two points that start at an even input are either
    /// an aligned word of the tensor or both padding.
    pub in_pairs: bool,
}

impl<T: Float> Input<T> {
    /// The row and the column of a site's input, in a plane. They wrap around in the padding before.
    #[inline(always)]
    pub(super) fn position(&self, site: &Site, plane: [u32; 2]) -> [u32; 2] {
        let along = |axis: usize| {
            (site.at[axis] * self.stride[axis] + plane[axis] * self.plane_step[axis])
                .wrapping_add_signed(self.origin[axis])
        };
        [along(0), along(1)]
    }

    /// A site's channels from `chunk` on, and their number. In the padding there are none, and the
    /// run is some other site's, so that it can still be read.
    #[inline(always)]
    pub(super) fn channels(
        &self,
        site: Site,
        group: u32,
        plane: [u32; 2],
        chunk: u32,
    ) -> (Spaced<T>, u32) {
        let (image, [y, x]) = (site.image, self.position(&site, plane));
        let channel = chunk * chunk_channels::<T>();
        let inside = site.exists && y < self.size[0] && x < self.size[1];
        let count = if inside { self.channels.saturating_sub(channel) } else { 0 };
        let [image, y, x] = if inside { [image, y, x] } else { [0; 3] };
        let point = Point {
            image: image.into(),
            channel: group * self.channels + channel,
            y: y.into(),
            x: x.into(),
        };
        (Spaced::new(self.x.at(point), self.x.strides[1]), count)
    }

    /// `N` chunks of the `count` channels of `run`, then zeros.
    #[inline(always)]
    pub(super) fn gather<const N: usize>((mut run, count): (Spaced<T>, u32)) -> [Chunk; N] {
        let whole = count >= N as u32 * chunk_channels::<T>();
        let mut chunks = [[0; 4]; N];
        if whole && run.is_vector() {
            [chunks] = run.load_as(ALL);
        } else if whole {
            chunks = Arriving::new(run, ALL).chunks();
        } else if count > 0 {
            chunks = Arriving::new(run, count).chunks();
        }
        chunks
    }

    /// The Snake of one of a group's chunks.
    #[inline(always)]
    pub(super) fn snake(&self, group: u32, chunk: u32) -> ChunkSnake {
        let channel = chunk * chunk_channels::<T>();
        self.snake
            .of_chunk::<T>(group * self.channels + channel, self.channels.saturating_sub(channel))
    }

    /// Applies the leaky ReLU and the rounding to TF32.
    #[inline(always)]
    pub(super) fn prepare<const N: usize>(&self, chunks: &mut [Chunk; N]) {
        if let Some(slope) = self.slope {
            map::<T, N>(chunks, |value| leaky_relu(value, slope));
        }
        if size_of::<T>() == 4 && self.tf32 {
            map::<T, N>(chunks, round_tf32);
        }
    }
}

/// The channels of `N` chunks on their way into registers, one to each. A chunk of f32 has only four.
#[derive(Clone, Copy)]
pub(super) struct Arriving<T, const N: usize>([[T; 8]; N]);

impl<T: Float, const N: usize> Arriving<T, N> {
    #[inline(always)]
    pub fn new(mut run: Spaced<T>, count: u32) -> Self {
        let (mut values, width) = ([[T::default(); 8]; N], chunk_channels::<T>() as usize);
        for i in 0..N * width {
            [values[i / width][i % width]] = run.load(u32::from((i as u32) < count));
        }
        Self(values)
    }

    /// Waits for the values, and packs them.
    #[inline(always)]
    pub fn chunks(&self) -> [Chunk; N] {
        let mut chunks = [[0; 4]; N];
        for i in 0..N {
            let [a, b, c, d, ..] = self.0[i];
            chunks[i] = if size_of::<T>() == 2 {
                bytemuck::cast(self.0[i])
            } else {
                bytemuck::cast([a, b, c, d])
            };
        }
        chunks
    }
}

/// The slab of the first or the `second` of two neighbouring points, from a word for each channel.
#[inline(always)]
pub(super) fn unzip(words: &[u32; 16], second: bool) -> [Chunk; 2] {
    let mut slab = [0; 8];
    for i in 0..8 {
        slab[i] = packed::zip_halves(words[2 * i], words[2 * i + 1], second);
    }
    bytemuck::cast(slab)
}

#[inline(always)]
fn map<T: Float, const N: usize>(chunks: &mut [Chunk; N], f: impl Fn(f32) -> f32) {
    for chunk in chunks {
        *chunk = map_channels::<T>(*chunk, |_, value| f(value));
    }
}
