//! Writing along an axis at the places that a tensor names.
//!
//! The indices come sorted, stably, so equal ones form a *run*. One thread settles each word for a
//! whole run, which needs no atomics and gives the same bits every time.

use bytemuck::Pod;
use warpsmith_device::{Global, bf16, f16, kernel, thread};

use super::{THREADS, Vector};
use crate::index::{Indices, Strided};
use crate::math::Summand;

/// The parameters of [`place`] and [`accumulate`], in words.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ScatterParams {
    /// The source and the target.
    pub tensors: [Global<u8>; 2],
    /// The stride of the axis in each.
    pub axis_strides: [u64; 2],
    /// The places in the target, ascending and contiguous.
    pub indices: Indices,
    /// How many there are.
    pub count: u64,
    /// The slice of the source that goes with each; null if there is only one.
    pub slices: Global<i64>,
    /// For each position of the source: its offsets in both tensors at index 0, and its index.
    pub offsets: Strided<3>,
    /// The number of positions.
    pub len: u64,
}

/// One word of one entry of the sorted indices.
struct EntryWord<'a, W> {
    p: &'a ScatterParams,
    entry: u64,
    index: i64,
    /// In the first slice.
    source: Global<W>,
    target: Global<W>,
}

impl<'a, W: Pod> EntryWord<'a, W> {
    /// The calling thread's, if it has one whose index is in range.
    #[inline(always)]
    fn mine(p: &'a ScatterParams) -> Option<Self> {
        let position = Some(thread::index_1d()).filter(|&position| position < p.len)?;
        let [source, target, entry] = p.offsets.offsets(position);
        let index = p.indices.get(entry)?;
        let target = p.tensors[1].cast::<W>().add(target + index * p.axis_strides[1]);
        Some(Self {
            p,
            entry,
            index: index as i64,
            source: p.tensors[0].cast().add(source),
            target,
        })
    }

    #[inline(always)]
    fn run_includes(&self, entry: u64) -> bool {
        entry < self.p.count && self.p.indices.unchecked(entry) == self.index
    }

    #[inline(always)]
    fn read(&self, entry: u64) -> W {
        let slice =
            if self.p.slices.is_null() { 0 } else { self.p.slices.add(entry).load() as u64 };
        self.source.add(slice * self.p.axis_strides[0]).load()
    }
}

/// Copies the last slice of each run to the target.
#[kernel(threads = THREADS, tiers = [Sm75], for W in [u8, u16, u32, u64, Vector])]
pub fn place<W: Pod>(p: &ScatterParams) {
    let Some(share) = EntryWord::<W>::mine(p) else { return };
    if !share.run_includes(share.entry + 1) {
        share.target.store(share.read(share.entry));
    }
}

/// Adds the slices of each run to the target, in order, and rounds once.
#[kernel(threads = THREADS, tiers = [Sm75], for T in [f32, f16, bf16, i32, i64, u8])]
pub fn accumulate<T: Summand>(p: &ScatterParams) {
    let Some(share) = EntryWord::<T>::mine(p) else { return };
    if share.run_includes(share.entry.wrapping_sub(1)) {
        return;
    }
    let (mut sum, mut entry) = (share.target.load().to_sum(), share.entry);
    while share.run_includes(entry) {
        sum = T::plus(sum, share.read(entry).to_sum());
        entry += 1;
    }
    share.target.store(T::from_sum(sum));
}
