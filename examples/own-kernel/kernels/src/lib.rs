//! A moving average. Each block reads its stretch of the signal once, into shared memory.
#![no_std]

pub mod matmul;

use warpsmith_device::{Float, Global, Shared, bf16, f16, kernel, thread};

/// Outputs of one block, one for each thread.
pub const THREADS: u32 = 256;

/// The widest window: a thread loads at most two samples.
pub const MAX_WINDOW: u32 = THREADS + 1;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Params<T> {
    pub signal: Global<T>,
    pub means: Global<T>,
    /// The samples in `signal`; `means` has `window - 1` fewer.
    pub len: u64,
    pub window: u32,
}

/// `means[i]` is the mean of `signal[i..i + window]`.
#[kernel(threads = THREADS, shared = 2 * THREADS * 4, for T in [f32, f16, bf16])]
pub fn moving_average<T: Float>(p: &Params<T>) {
    let index = thread::index_1d();
    let mine = Shared::<f32>::base().add(thread::thread_idx());

    // The block's last windows reach into the next block's stretch.
    for offset in [0, THREADS] {
        let sample = index + u64::from(offset);
        if sample < p.len && thread::thread_idx() + offset < THREADS + p.window - 1 {
            mine.add(offset).store(p.signal.add(sample).load().to_f32());
        }
    }
    thread::sync_threads();

    if index + u64::from(p.window) <= p.len {
        let sum: f32 = (0..p.window).map(|offset| mine.add(offset).load()).sum();
        p.means.add(index).store(T::from_f32(sum / p.window as f32));
    }
}
