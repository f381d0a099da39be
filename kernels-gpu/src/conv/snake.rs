//! Snake, with parameters for each channel of a convolution's input or output.

use warpsmith_device::{DType, Float, Global, unhoisted};

use super::view::Floats;
use super::{Chunk, chunk_channels, map_channels};
use crate::gemm::Spaced;
use crate::gemm::epilogue::PerChannel;
use crate::math::snake;

/// `alpha` and `inv_beta`, each of f32 or of the kernel's own type.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Snake {
    /// Their values for the first channel.
    pub parameters: [Floats; 2],
    /// Elements between the values of each.
    pub strides: [u64; 2],
}

impl Snake {
    /// Stands for no Snake.
    pub const NONE: Self = Self { parameters: [Floats::NONE; 2], strides: [0; 2] };

    #[inline(always)]
    pub(super) fn is_present(&self) -> bool {
        !self.parameters[0].first.is_null()
    }

    #[inline(always)]
    pub(super) fn per_channel(&self) -> [PerChannel; 2] {
        let parameter = |i: usize| {
            let Floats { first, dtype } = self.parameters[i];
            PerChannel { first, stride: self.strides[i], is_f32: dtype == DType::F32 }
        };
        [parameter(0), parameter(1)]
    }

    /// For a chunk that holds `count` channels from `first` on.
    #[inline(always)]
    pub(super) fn of_chunk<T: Float>(&self, first: u32, count: u32) -> ChunkSnake {
        self.of_channels::<T>(first, count, chunk_channels::<T>())
    }

    /// The same for a smaller run, which has `room` for so many.
    #[inline(always)]
    pub(super) fn of_channels<T: Float>(&self, first: u32, count: u32, room: u32) -> ChunkSnake {
        let load = |i: usize| {
            let (Floats { first: values, dtype }, stride) = (self.parameters[i], self.strides[i]);
            let offset = u64::from(first) * stride;
            if size_of::<T>() == 4 || dtype == DType::F32 {
                load_channels(values.cast::<f32>().add(offset), stride, count, room)
            } else {
                load_channels(values.cast::<T>().add(offset), stride, count, room)
            }
        };
        ChunkSnake { alpha: load(0), inv_beta: load(1) }
    }
}

/// The parameters of a chunk's channels. They are zeros past the last, so the zeros there stay.
pub(super) struct ChunkSnake {
    alpha: [f32; 8],
    inv_beta: [f32; 8],
}

impl ChunkSnake {
    #[inline(always)]
    pub fn apply<T: Float>(&self, chunk: Chunk) -> Chunk {
        map_channels::<T>(chunk, |i, value| self.apply_one(i, value))
    }

    #[inline(always)]
    pub fn apply_one(&self, channel: usize, value: f32) -> f32 {
        snake(value, self.alpha[channel], self.inv_beta[channel])
    }
}

/// The first `count` values of the `room`, then zeros.
#[inline(always)]
fn load_channels<P: Float>(first: Global<P>, stride: u64, count: u32, room: u32) -> [f32; 8] {
    let (mut values, mut run) = ([0.0; 8], Spaced::new(first, unhoisted(stride)));
    for i in 0..room {
        [[values[i as usize]]] = run.load_widened::<P, 1, 1>(u32::from(i < count));
    }
    values
}
