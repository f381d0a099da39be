//! Random tensors, and tokens drawn from logits. A generator's state is two numbers on the device,
//! which these kernels only read.

mod nucleus;
mod philox;
mod sampler;

pub use nucleus::{Logits, Sampling, Strand, Summary, draw};
pub use philox::{Distribution, Stream};
pub use sampler::*;

use warpsmith_device::{Float, Global, bf16, f16, kernel, thread};

/// The threads of a block of [`noise`], each of which writes four elements.
pub const THREADS: u32 = 256;

/// The parameters of [`noise`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct NoiseParams<T> {
    /// The generator.
    pub state: Global<[i64; 2]>,
    /// What to draw.
    pub distribution: Distribution,
    /// The contiguous and aligned output.
    pub y: Global<T>,
    /// Its length.
    pub len: u64,
}

/// Fills a tensor with samples.
#[kernel(threads = THREADS, tiers = [Sm75], for T in [f32, f16, bf16])]
pub fn noise<T: Float>(p: &NoiseParams<T>) {
    let first = 4 * thread::index_1d();
    let samples = Stream(p.state.load()).samples::<T>(p.distribution, thread::index_1d());
    if first + 4 <= p.len {
        return p.y.add(first).store_array(samples);
    }
    for i in 0..3 {
        if first + (i as u64) < p.len {
            p.y.add(first).add(i).store(samples[i]);
        }
    }
}
