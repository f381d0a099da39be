//! Hopper's way out for a tile that is a few contiguous stretches of the output, at any alignment.
//!
//! The rounded results are laid out in shared memory as they will be in the tensor, down to their
//! alignment. The copy engine then writes them while the next tile is multiplied.

use warpsmith_device::{Float, Global, Shared, tma, warp};

use super::Writers;

/// Results in the 16 bytes that a bulk copy is aligned to. Only halves fit in shared memory.
const VECTOR: u32 = 8;

/// Evenly spaced stretches of halves, of one length, and their copies in shared memory.
pub struct Stretches<T> {
    /// The first result of the first one.
    pub first: Global<T>,
    /// Elements from each to the next.
    pub stride: u64,
    /// Their number, at most that of the writers.
    pub count: u32,
    /// The rows of the tile that make up each.
    pub rows: u32,
    /// The columns of the tile, a multiple of 8.
    pub columns: u32,
    /// [`bytes`](Self::bytes) of shared memory, which no earlier copy still reads.
    pub memory: Shared<T>,
}

impl Stretches<()> {
    /// The shared memory for a tile, with room to shift each stretch that also spreads the banks.
    pub const fn bytes(rows: u32, columns: u32) -> u32 {
        rows * (columns + VECTOR) * 2
    }
}

impl<T: Float> Stretches<T> {
    /// Where a stretch starts in the tensor and in shared memory.
    #[inline(always)]
    pub fn start(&self, index: u32) -> (Global<T>, Shared<T>) {
        let to = self.first.add(u64::from(index).wrapping_mul(self.stride));
        let misalignment = to.address() as u32 / 2 % VECTOR;
        (to, self.memory.add(index * self.rows * (self.columns + VECTOR) + misalignment))
    }

    /// Starts writing them, once all the writers have put their results in shared memory.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn send(&self, writers: Writers) {
        tma::fence_shared();
        writers.sync();
        let (Writers { member, threads }, len) = (writers, self.rows * self.columns);
        // A stretch that starts between two vectors has one vector's worth of results at its ends.
        let head = |to: Global<T>| (to.address() as u32 / 2).wrapping_neg() % VECTOR;

        // Copies start one after another within a warp, so the warps take turns.
        let index = member % warp::SIZE * (threads / warp::SIZE) + writers.own_warp();
        if index < self.count {
            let (to, from) = self.start(index);
            let body = len - if head(to) == 0 { 0 } else { VECTOR };
            tma::store_bytes(to.add(head(to)).cast(), from.add(head(to)).cast(), body * 2);
            tma::commit_stores();
        }
        let (mut index, end) = (member / VECTOR, member % VECTOR);
        while index < self.count {
            let (to, from) = self.start(index);
            if head(to) != 0 {
                let result = if end < head(to) { end } else { len - VECTOR + end };
                to.add(result).store(from.add(result).load());
            }
            index += threads / VECTOR;
        }
    }
}
