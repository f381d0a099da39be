//! What a plan may assume of a GPU.

use warpsmith_device::Arch;

/// The shared memory that the driver keeps for itself in each block, from Ampere on.
const RESERVED_BYTES: u32 = 1 << 10;

/// An H100 has about this much L2 cache for each multiprocessor.
const L2_BYTES_PER_MULTIPROCESSOR: usize = 384 << 10;

/// The tier and the sizes of a real or simulated GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GpuLimits {
    /// The tier that it runs.
    pub arch: Arch,
    /// Its compute capability, as (major, minor).
    pub capability: (u32, u32),
    /// How many multiprocessors it has.
    pub multiprocessors: u32,
    /// The most shared memory that one block can have.
    pub shared_bytes: u32,
    /// The shared memory of a multiprocessor, for all its blocks.
    pub multiprocessor_shared_bytes: u32,
    /// The size of its L2 cache.
    pub l2_bytes: usize,
}

impl GpuLimits {
    /// The card of a tier that has the least shared memory: a T4, an RTX 30 or an H100.
    pub fn smallest(arch: Arch, multiprocessors: u32) -> Self {
        let (capability, reserved) = match arch {
            Arch::Sm75 => ((7, 5), 0),
            Arch::Sm90a => ((9, 0), RESERVED_BYTES),
            _ => ((8, 6), RESERVED_BYTES),
        };
        Self {
            arch,
            capability,
            multiprocessors,
            shared_bytes: arch.max_shared_bytes(),
            multiprocessor_shared_bytes: arch.max_shared_bytes() + reserved,
            l2_bytes: multiprocessors as usize * L2_BYTES_PER_MULTIPROCESSOR,
        }
    }

    /// This GPU at a tier that it can run. Below its own it stands in for that tier's smallest card,
    /// so that what passes on it fits them all.
    pub fn at_tier(self, arch: Arch) -> Self {
        if arch == self.arch {
            return self;
        }
        Self { l2_bytes: self.l2_bytes, ..Self::smallest(arch, self.multiprocessors) }
    }

    /// The shared memory of each of `blocks` blocks that a multiprocessor holds at once, in whole
    /// kilobytes.
    pub(crate) fn block_share(&self, blocks: u32) -> u32 {
        let share = self.multiprocessor_shared_bytes / blocks / 1024 * 1024;
        (share - RESERVED_BYTES).min(self.shared_bytes)
    }

    /// The blocks of so much shared memory that a multiprocessor holds at once.
    pub(crate) fn blocks_with_room_for(&self, bytes: u32) -> u32 {
        (self.multiprocessor_shared_bytes / (bytes + RESERVED_BYTES)).max(1)
    }
}

#[cfg(test)]
impl GpuLimits {
    pub(crate) fn a100() -> Self {
        Self {
            capability: (8, 0),
            shared_bytes: 163 << 10,
            multiprocessor_shared_bytes: 164 << 10,
            ..Self::smallest(Arch::Sm80, 108)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_keeps_its_own_memory_and_a_forced_tier_has_the_least() {
        let (a100, h100) = (GpuLimits::a100(), GpuLimits::smallest(Arch::Sm90a, 132));
        let kilobytes = |gpu: GpuLimits| [1, 2, 6].map(|blocks| gpu.block_share(blocks) >> 10);
        assert_eq!(kilobytes(h100.at_tier(Arch::Sm90a)), [227, 113, 37]);
        assert_eq!(kilobytes(a100.at_tier(Arch::Sm80)), [163, 81, 26]);
        assert_eq!(kilobytes(h100.at_tier(Arch::Sm80)), [99, 49, 15]);
        assert_eq!(kilobytes(a100.at_tier(Arch::Sm75)), [63, 31, 9]);
        assert_eq!(h100.at_tier(Arch::Sm80).capability, (8, 6));
    }
}
