//! How the threads of a group norm share its elements.

use warpsmith_kernels::index::Divisor;
use warpsmith_kernels::normalize::{GROUP_BATCH, WHOLE_THREADS};
use warpsmith_kernels::staged::Teams;

use crate::limits::GpuLimits;
use crate::problem::normalize::Groups;

/// The teams that each take a whole group, in aligned vectors of so many elements. `None` if they cannot, or
/// if the groups of a multiprocessor's two blocks would not stay in its cache.
pub(crate) fn whole_teams(groups: &Groups, vector: usize, gpu: &GpuLimits) -> Option<Teams> {
    let &Groups { images, channels, positions, size, .. } = groups;
    let len = size * positions / vector;
    let is_plain = !groups.channels_last && vector > 1 && positions.is_multiple_of(vector);
    let fits = 16 * len <= gpu.shared_bytes as usize / 2
        && images * channels < Divisor::LIMIT as usize / 2;
    let team = || len.div_ceil(GROUP_BATCH).next_power_of_two().min(WHOLE_THREADS as usize) as u32;
    (is_plain && fits).then(|| Teams::new(team(), 1))
}

/// For the last of three launches, the tensor as slabs: planes, or with the channels last images.
pub(crate) struct Slabs {
    /// The elements of an access.
    pub vector: usize,
    pub interleaved: usize,
    /// The vectors of a slab.
    pub len: usize,
    /// Its threads.
    pub width: usize,
    pub threads: usize,
}

impl Slabs {
    /// `widest` elements make the widest aligned access. `None` if the kernel cannot count so far.
    pub fn new(groups: &Groups, widest: usize, gpu: &GpuLimits) -> Option<Self> {
        /// Over so many vectors, finding the channels hardly counts.
        const MOST_ROUNDS: usize = 4 * GROUP_BATCH;
        /// Enough for a multiprocessor to have several waves.
        const THREADS_EACH: usize = 2048;
        let &Groups { images, channels, positions, .. } = groups;
        let (count, interleaved) =
            if groups.channels_last { (images, channels) } else { (images * channels, 1) };
        let vector = if (interleaved * positions).is_multiple_of(widest) { widest } else { 1 };
        let len = interleaved * positions / vector;
        let rounds = count * len / (gpu.multiprocessors as usize * THREADS_EACH);
        let rounds = rounds.next_multiple_of(GROUP_BATCH).clamp(GROUP_BATCH, MOST_ROUNDS);
        // The fewest vectors that are whole turns of the channels.
        let period = interleaved >> interleaved.trailing_zeros().min(vector.ilog2());
        let width = len.div_ceil(rounds).next_multiple_of(period);
        let largest =
            (count * width).max(len * vector + GROUP_BATCH * width).max(images * channels);
        (largest < Divisor::LIMIT as usize).then_some(Self {
            vector,
            interleaved,
            len,
            width,
            threads: count * width,
        })
    }

    /// The channels that an access may hold.
    pub fn vector_channels(&self) -> usize {
        if self.interleaved == 1 { 1 } else { self.vector }
    }
}
