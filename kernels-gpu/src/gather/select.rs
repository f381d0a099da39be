//! Reading along an axis at the places that a tensor names.

use bytemuck::Pod;
use warpsmith_device::{Global, grid, kernel, thread};

use super::{THREADS, Vector};
use crate::index::{Indices, Strided};

/// The words that a thread copies, with all their loads in flight at once.
pub const WORDS_PER_THREAD: u32 = 4;

/// The parameters of [`select`], in words.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct SelectParams {
    /// The input.
    pub x: Global<u8>,
    /// The stride of the axis that is selected from.
    pub axis_stride: u64,
    /// The places along it.
    pub indices: Indices,
    /// For each output position, its offset in `x` at index 0, and its offset in `indices`.
    pub offsets: Strided<2>,
    /// The contiguous output.
    pub y: Global<u8>,
    /// Its length.
    pub len: u64,
}

/// Copies the selected words. An index out of range gives zeros.
#[kernel(threads = THREADS, tiers = [Sm75, Sm90a], for W in [u8, u16, u32, u64, Vector])]
pub fn select<W: Pod>(p: &SelectParams) {
    const WORDS: usize = WORDS_PER_THREAD as usize;
    let block = u64::from(thread::block_idx_x()) * u64::from(THREADS * WORDS_PER_THREAD);
    let position = |k: usize| block + u64::from(k as u32 * THREADS + thread::thread_idx());

    grid::wait_for_previous();
    // After an embedding comes a product, which can load its weights meanwhile.
    grid::release_next();
    let mut places = [(0, 0); WORDS];
    for k in 0..WORDS {
        let [offset, entry] = p.offsets.offsets(position(k).min(p.len - 1));
        places[k] = (offset, p.indices.unchecked(entry));
    }

    let mut words = [W::zeroed(); WORDS];
    for k in 0..WORDS {
        let (offset, index) = places[k];
        if let Some(index) = p.indices.check(index) {
            words[k] = p.x.cast::<W>().add(offset + index * p.axis_stride).load_readonly();
        }
    }

    for k in 0..WORDS {
        if position(k) < p.len {
            p.y.cast::<W>().add(position(k)).store(words[k]);
        }
    }
}
