//! The input as the GEMM sees it: zero-padded, flattened to one axis, and cut into chunks.

use warpsmith_device::math::round_tf32;
use warpsmith_device::{Float, Global, unhoisted};

use super::view::{Images, Point, is_vector, load_run};
use super::{Chunk, chunk_channels};
use crate::index::Divisor;
use crate::math::{each, leaky_relu};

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

impl Lattice {
    /// The image, the row and the column of a point.
    #[inline(always)]
    pub(super) fn locate(&self, point: u32) -> (u32, [u32; 2]) {
        let (row, x) = self.width.div_rem(point);
        let (image, y) = self.height.div_rem(row);
        (image, [y, x])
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
    /// Inputs between the points of a row.
    pub stride: u32,
    /// Inputs between the planes.
    pub plane_step: u32,
    /// Channels of a group.
    pub channels: u32,
    /// The slope of a leaky ReLU on the input.
    pub slope: Option<f32>,
    /// Whether f32 values are rounded to TF32.
    pub tf32: bool,
}

impl<T: Float> Input<T> {
    /// `N` chunks of a point, from `first_chunk` on; zeros in the padding and past the channels.
    #[inline(always)]
    pub(super) fn gather<const N: usize>(
        &self,
        lattice: &Lattice,
        group: u32,
        plane: u32,
        point: u32,
        first_chunk: u32,
    ) -> [Chunk; N] {
        let (image, [y, x]) = lattice.locate(point);
        let y = y.wrapping_add_signed(self.origin[0]);
        let x = (x * self.stride + plane * self.plane_step).wrapping_add_signed(self.origin[1]);
        let channel = first_chunk * chunk_channels::<T>();
        let inside = image < lattice.images && y < self.size[0] && x < self.size[1];
        let count = if inside { self.channels.saturating_sub(channel) } else { 0 };
        let channel = group * self.channels + channel;
        let first = self.x.at(Point { image: image.into(), channel, y: y.into(), x: x.into() });
        match size_of::<T>() {
            2 => self.load::<8, N>(first, count),
            _ => self.load::<4, N>(first, count),
        }
    }

    /// Reads `count` channels, `WIDTH` to a chunk.
    #[inline(always)]
    fn load<const WIDTH: usize, const N: usize>(&self, first: Global<T>, count: u32) -> [Chunk; N] {
        let step = unhoisted(self.x.strides[1]);
        let whole = count >= (N * WIDTH) as u32;
        let mut chunks = [[0; 4]; N];
        if whole && is_vector::<T, WIDTH>(first, step, count) {
            chunks = first.cast().load_readonly();
        } else if whole {
            chunks = load_chunks::<T, WIDTH, N>(first, step, u32::MAX);
        } else if count > 0 {
            chunks = load_chunks::<T, WIDTH, N>(first, step, count);
        }
        if let Some(slope) = self.slope {
            map::<T, WIDTH, N>(&mut chunks, |value| leaky_relu(value, slope));
        }
        if size_of::<T>() == 4 && self.tf32 {
            map::<T, WIDTH, N>(&mut chunks, round_tf32);
        }
        chunks
    }
}

#[inline(always)]
fn load_chunks<T: Float, const WIDTH: usize, const N: usize>(
    first: Global<T>,
    step: u64,
    count: u32,
) -> [Chunk; N] {
    let mut values = [[T::default(); WIDTH]; N];
    for i in 0..N {
        let skipped = (i * WIDTH) as u32;
        values[i] = load_run(
            first.add(step.wrapping_mul(skipped.into())),
            step,
            count.saturating_sub(skipped),
        );
    }
    bytemuck::cast(values)
}

#[inline(always)]
fn map<T: Float, const WIDTH: usize, const N: usize>(
    chunks: &mut [Chunk; N],
    f: impl Fn(f32) -> f32,
) {
    for chunk in chunks {
        let mut values = T::widen::<WIDTH>(bytemuck::cast(*chunk));
        each(&mut values, &f);
        *chunk = bytemuck::cast(T::narrow(values));
    }
}
