//! Selection along an axis by a table of indices.

use bytemuck::Pod;
use warpsmith_device::{Global, atomic, kernel, thread};

use crate::index::Strided;

/// The threads of a block.
pub const THREADS: u32 = 256;

/// The words that a thread copies, with all their loads in flight at once.
pub const WORDS_PER_THREAD: u32 = 4;

/// The widest word.
pub type Vector = [u32; 4];

/// The parameters of [`select`], in words.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Params<W> {
    /// The input.
    pub x: Global<W>,
    /// The length of the axis that is selected from.
    pub axis_len: u64,
    /// Its stride.
    pub axis_stride: u64,
    /// The indices: i64 if `wide_indices`, else i32.
    pub indices: Global<u8>,
    /// Whether the indices are i64.
    pub wide_indices: bool,
    /// For each output position, its offset in `x` at index 0, and its offset in `indices`.
    pub offsets: Strided<2>,
    /// The contiguous output.
    pub y: Global<W>,
    /// Its length.
    pub len: u64,
    /// Starts at 0, and is raised if an index is out of range.
    pub rejected: Global<u32>,
}

/// Copies the selected words. An index out of range reads index 0.
#[kernel(threads = THREADS, tiers = [Sm75], for W in [u16, u32, u64, Vector])]
pub fn select<W: Pod>(p: &Params<W>) {
    const WORDS: usize = WORDS_PER_THREAD as usize;
    let block = u64::from(thread::block_idx_x()) * u64::from(THREADS * WORDS_PER_THREAD);
    let position = |k: usize| block + u64::from(k as u32 * THREADS + thread::thread_idx());

    let mut places = [(0, 0); WORDS];
    for k in 0..WORDS {
        let [offset, entry] = p.offsets.offsets(position(k).min(p.len - 1));
        let index = match p.wide_indices {
            true => p.indices.cast::<i64>().add(entry).load_readonly(),
            false => p.indices.cast::<i32>().add(entry).load_readonly().into(),
        };
        places[k] = (offset, index as u64);
    }

    let mut words = [W::zeroed(); WORDS];
    let mut all_valid = true;
    for k in 0..WORDS {
        let (offset, index) = places[k];
        let valid = index < p.axis_len;
        words[k] = p.x.add(offset + if valid { index * p.axis_stride } else { 0 }).load_readonly();
        all_valid &= valid;
    }

    for k in 0..WORDS {
        if position(k) < p.len {
            p.y.add(position(k)).store(words[k]);
        }
    }
    // Testing first keeps the count far from wrapping around to 0.
    if !all_valid && atomic::fetch_add(p.rejected, 0) == 0 {
        atomic::fetch_add(p.rejected, 1);
    }
}
