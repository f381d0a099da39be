//! Plain rows of f32 in shared memory.

use warpsmith_device::Shared;

/// Rows of f32 in shared memory, a pitch apart: operands of the FMA units, and sums that change
/// hands. A pitch of 4 or 8 more than a multiple of 32 spreads a column over the banks.
#[derive(Clone, Copy)]
pub struct PaddedTile {
    first: Shared<f32>,
    pitch: u32,
}

impl PaddedTile {
    /// The tile at `memory` whose rows are `pitch` values apart. Both are aligned to 16 bytes.
    #[inline(always)]
    pub const fn new(memory: Shared<u8>, pitch: u32) -> Self {
        PaddedTile { first: memory.cast(), pitch }
    }

    /// The shared memory that so many rows take.
    #[inline(always)]
    pub const fn bytes(rows: u32, pitch: u32) -> u32 {
        rows * pitch * size_of::<f32>() as u32
    }

    /// The values that a move of so many rows and columns passes.
    #[inline(always)]
    pub const fn distance(&self, [rows, columns]: [u32; 2]) -> u32 {
        rows * self.pitch + columns
    }

    /// The value at a row and a column.
    #[inline(always)]
    pub const fn at(&self, place: [u32; 2]) -> Shared<f32> {
        self.first.add(self.distance(place))
    }

    /// The tile that starts so many rows and columns further on.
    #[inline(always)]
    pub const fn moved(&self, by: [u32; 2]) -> Self {
        PaddedTile { first: self.at(by), pitch: self.pitch }
    }
}
