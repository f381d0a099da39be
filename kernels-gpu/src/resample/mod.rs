//! Pooling and interpolation: each output is made from a window of one plane of the input.
//!
//! Finding a window costs more than using it. So [`pool`] uses one for several planes, [`halve`] takes those
//! of a vector together, and [`nearest`] and [`bilinear`] use a column's for many rows. [`resample`] takes
//! whatever they do not.

mod halve;
mod pool;
mod resize;
mod window;

pub use halve::*;
pub use pool::*;
pub use resize::*;
pub use window::{Axis, Method, Resampling};

use warpsmith_device::{Float, Global, bf16, f16, kernel, thread};

/// The threads of a block.
pub const THREADS: u32 = 256;

/// The parameters of [`resample`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ResampleParams {
    /// What is computed.
    pub how: Resampling,
    /// The input.
    pub x: Global<u8>,
    /// The output, which has no gaps.
    pub y: Global<u8>,
    /// Its length.
    pub len: u64,
}

/// Writes one output in each thread.
#[kernel(threads = THREADS, tiers = [Sm75], for T in [f32, f16, bf16])]
pub fn resample<T: Float>(p: &ResampleParams) {
    let position = thread::index_1d();
    if position < p.len {
        let value = p.how.output(position, |at| p.x.cast::<T>().add(at).load_readonly().to_f32());
        p.y.cast().add(position).store(T::from_f32(value));
    }
}
