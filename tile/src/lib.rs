//! Tiles of matrices, for kernels that read as their algorithm.
//!
//! **Unstable:** unlike the rest of warpsmith, this API may change with any release.
//!
//! | Where | Type | Knows |
//! |---|---|---|
//! | registers | [`RegisterTile`], [`PerRow`], [`PerColumn`] | which lane holds which f32 |
//! | | [`WarpgroupTile`] | the same, while Hopper's tensor cores add to it |
//! | | [`OperandTile`] | the same, for the left factor of a product |
//! | | [`Strip`], [`HalfStrip`], [`StripRow`], [`Dots`] | the same, for factors that skip shared memory |
//! | shared memory | [`SharedTile`], [`SharedLayout`] | the swizzle and the descriptors |
//! | | [`PaddedTile`] | plain rows of f32 |
//! | | [`SharedRows`], [`SharedStrip`] | swizzled rows of bytes |
//! | | [`Ring`] | the barriers and phases of a pipeline's stages |
//! | global memory | [`GlobalTile`] | the strides and the edges |
//! | on the way | [`VectorCopy`], [`ElementCopy`], [`Strips`] | which thread moves which bytes |
//!
//! A step of attention, by one warp:
//!
//! ```no_run
//! # use warpsmith_device::{f16, math::{exp2_approx, max_nan}};
//! # use warpsmith_tile::{RegisterTile, SharedTile};
//! # fn step([q, k, v]: [SharedTile<f16>; 3], out: &mut RegisterTile<16, 64>) {
//! let mut scores = RegisterTile::<16, 32>::ZERO;
//! scores.add_product(&q, &k.transposed());
//! let peaks = scores.reduce_rows(max_nan);
//! scores.map_rows(&peaks, |score, peak| exp2_approx(score - peak));
//! out.add_product(&scores.narrow(), &v);
//! # }
//! ```
//!
//! Everything is inlined, so shapes and layouts that are constants cost nothing at run time. Like
//! the primitives of [`warpsmith_device`], these work only inside a launch, whose caller vouches for
//! the kernel, and the simulator checks every access.
#![no_std]
// Index loops over register arrays unroll cleanly where iterators can spill to local memory.
#![allow(clippy::needless_range_loop)]

mod copy;
mod global;
mod product;
mod registers;
mod ring;
mod shared;
mod turns;

pub use copy::{ElementCopy, Fetched, RowAddresses, RowForm, VectorCopy, from_word};
pub use global::GlobalTile;
pub use product::{
    Dots, Factors, HalfStrip, Lhs, SpreadRow, Strip, StripRow, Strips, WarpgroupTile, split_tf32,
};
pub use registers::{
    FmaCombs, FmaSquares, Octets, OperandTile, PerColumn, PerRow, RegisterLayout, RegisterTile,
    RegisterVector, Spread, TensorCores,
};
pub use ring::{Lease, Ring, RingReader, RingWriter};
pub use shared::{PaddedTile, SharedLayout, SharedRows, SharedStrip, SharedTile};
pub use turns::Turns;

/// The elements of `T` in the widest access, of 16 bytes.
#[inline(always)]
const fn vector_len<T>() -> u32 {
    16 / size_of::<T>() as u32
}

/// The depth of one tensor-core instruction, a *slice*, in elements of `T`: 32 bytes.
#[inline(always)]
pub const fn slice_depth<T>() -> u32 {
    2 * vector_len::<T>()
}
