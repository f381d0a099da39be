//! Swizzled rows of bytes in shared memory.

use warpsmith_device::{Shared, mma, opaque, warp};

use crate::HalfStrip;

const VECTOR: u32 = 16;
const HALF_PANEL: u32 = SharedRows::PANEL / 2;

/// Any number of rows, each of whole *panels* in which its vectors of 16 bytes are swizzled. `cp.async` fills a panel
/// from a cache line in one cycle; a row with padding would take several.
#[derive(Clone, Copy)]
pub struct SharedRows {
    first: Shared<u8>,
    pitch: u32,
}

impl SharedRows {
    /// The bytes of a panel.
    pub const PANEL: u32 = 128;

    /// The rows from `first` on, `pitch` bytes apart. Both are multiples of a panel.
    #[inline(always)]
    pub const fn new(first: Shared<u8>, pitch: u32) -> Self {
        SharedRows { first, pitch }
    }

    /// The vector that starts so many `bytes` into a row. Moves from it by 8 rows, or by panels, cost nothing.
    #[inline(always)]
    pub fn vector(&self, row: u32, bytes: u32) -> Shared<u8> {
        Shared::from_address(opaque(
            self.first.add(row * self.pitch + (bytes ^ (row % 8 * VECTOR))).address(),
        ))
    }

    /// The eight rows that `row` names, for a warp to read.
    #[inline(always)]
    pub fn strip(&self, row: impl FnOnce(u32) -> u32) -> SharedStrip {
        let own = self.vector(row(warp::lane() % 8), warp::lane() / 8 * VECTOR);
        SharedStrip([own, Shared::from_address(own.address() ^ HALF_PANEL)])
    }
}

/// Eight of the [`SharedRows`].
#[derive(Clone, Copy)]
pub struct SharedStrip([Shared<u8>; 2]);

impl SharedStrip {
    /// Reads 2 or 4 vectors of each row, from `past` bytes on: a multiple of four vectors, which may include a move by 8 rows.
    /// Of each, a lane gets the word at its [place](crate::Strip::own_place).
    #[inline(always)]
    #[track_caller]
    pub fn load<const VECTORS: usize>(&self, past: u32) -> [u32; VECTORS] {
        let own = self.0[(past / HALF_PANEL % 2) as usize];
        mma::load_matrices::<VECTORS, false>(own.add(past - past % SharedRows::PANEL))
    }

    /// Reads four as the factors of two products.
    #[inline(always)]
    #[track_caller]
    pub fn load_pair<T>(&self, past: u32) -> [HalfStrip<T>; 2] {
        let [a, b, c, d] = self.load(past);
        [[a, b], [c, d]].map(HalfStrip::from_words)
    }
}
