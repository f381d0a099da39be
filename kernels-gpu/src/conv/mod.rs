//! Convolutions: an implicit GEMM, which is [`tiled`], [`resident`] or [`hopper`]'s, and the [`stencil`] and
//! [`direct`] kernels for layers with few channels.
//!
//! The outputs of a transposed convolution that are a stride apart, a *phase*, meet the same taps.
//! Phases whose taps read the same inputs form a [`Band`], and each band is one dense GEMM: its
//! rows are pairs of an output channel and a phase, its columns are the points of a [`Lattice`],
//! and its depth runs over taps and input channels. A forward convolution has one phase.
//!
//! Both operands lie in [`Chunk`]s of neighbouring input channels, one for each row or column. A tap
//! then only shifts the address of the input, by whole chunks, so one *window* of it in shared
//! memory serves many taps, whatever the alignment of the tensor's rows.

pub mod depthwise;
mod destination;
pub mod direct;
mod fold;
pub mod hopper;
mod implicit_gemm;
mod input;
mod loader;
pub mod pack;
pub mod patches;
mod placement;
mod places;
pub mod resident;
mod slab;
mod snake;
pub mod stencil;
mod target;
pub mod tiled;
mod view;

use warpsmith_device::Float;

use crate::index::Divisor;

pub use destination::Output;
pub use fold::Fold;
pub use implicit_gemm::{Band, ImplicitGemm, MAX_BANDS};
pub use input::{Input, Lattice};
pub use places::Grain;
pub use snake::Snake;
pub use target::{Rows, Target};
pub use view::{Floats, Images, Layer, Weight};

/// Sixteen bytes of neighbouring input channels. Two make a *slab*: the depth of one tensor-core
/// instruction.
pub type Chunk = [u32; 4];

/// The channels in a [`Chunk`] of `T`.
#[inline(always)]
pub const fn chunk_channels<T>() -> u32 {
    (size_of::<Chunk>() / size_of::<T>()) as u32
}

/// The digits of an index in mixed `bases`, the lowest first, and what is left.
#[inline(always)]
fn digits<const N: usize>(bases: &[Divisor; N], mut rest: u32) -> ([u32; N], u32) {
    let mut digits = [0; N];
    for i in 0..N {
        (rest, digits[i]) = bases[i].div_rem(rest);
    }
    (digits, rest)
}

/// Replaces each value of a chunk by a function of its place and itself, and rounds it.
#[inline(always)]
fn map_channels<T: Float>(mut chunk: Chunk, f: impl Fn(usize, f32) -> f32) -> Chunk {
    for i in 0..4 {
        chunk[i] = if size_of::<T>() == 4 {
            f(i, f32::from_bits(chunk[i])).to_bits()
        } else {
            let [low, high] = T::widen::<2>(bytemuck::cast(chunk[i]));
            bytemuck::cast(T::narrow([f(2 * i, low), f(2 * i + 1, high)]))
        };
    }
    chunk
}
