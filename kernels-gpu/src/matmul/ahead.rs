//! Keeps memory busy between the products of a decoding step.

use warpsmith_device::{Global, opaque, thread};

/// Two runs of bytes that a later kernel reads.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ahead {
    addresses: [u64; 2],
    /// In each.
    sectors: u32,
}

impl Ahead {
    /// Nothing is known.
    pub const NONE: Self = Ahead { addresses: [0; 2], sectors: 0 };
    /// What a prefetch brings.
    const SECTOR: u32 = 32;

    /// So many `bytes` from each address on.
    pub fn new(addresses: [u64; 2], bytes: u32) -> Self {
        Ahead { addresses, sectors: bytes / Self::SECTOR }
    }

    /// Starts them on their way to L2. The last blocks, of so many `threads`, take the most.
    #[inline(always)]
    pub(super) fn prefetch(&self, threads: u32) {
        let (blocks, runs) = (thread::grid_dim_x(), self.sectors / threads);
        let mut run = blocks - 1 - thread::block_idx_x();
        while run < runs {
            let offset = (run * threads + thread::thread_idx()) * Self::SECTOR;
            for i in 0..2 {
                Global::<u8>::from_address(self.addresses[i]).add(offset).prefetch();
            }
            run = opaque(run + blocks);
        }
    }
}
