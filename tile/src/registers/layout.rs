//! Which lane of a warp holds which value of a tile.
//!
//! In every layout a lane holds the crossings of some rows with some columns, so a layout is a [`Spread`]
//! of each.

use warpsmith_device::{opaque, thread, warp};

/// How the rows or the columns of a tile are dealt out: the lanes take `run` neighbours each, in
/// turn, and then start again.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    /// The bits of a lane's index that make up its turn. Lanes that agree in them hold the same.
    pub(crate) lane_bits: u32,
    pub(crate) run: usize,
}

/// A way to deal out a tile to the 32 lanes.
pub trait RegisterLayout {
    /// Who holds which rows.
    const ROWS: Spread;
    /// Who holds which columns.
    const COLUMNS: Spread;
}

/// The layout of `mma.sync` and `wgmma`. A tile's columns are a multiple of 8, and in a product of 16.
pub enum TensorCores {}

impl RegisterLayout for TensorCores {
    const ROWS: Spread = Spread { lane_bits: 0b11100, run: 1 };
    const COLUMNS: Spread = Spread { lane_bits: 0b00011, run: 2 };
}

/// The rows of [`TensorCores`], and eight neighbouring columns to a lane: 16 bytes of halves.
pub enum Octets {}

impl RegisterLayout for Octets {
    const ROWS: Spread = TensorCores::ROWS;
    const COLUMNS: Spread = Spread { run: 8, ..TensorCores::COLUMNS };
}

/// For the FMA units: a lane has a 4x4 square of every 16 rows by 32 columns.
///
/// Shared memory serves a 16-byte load in half the time if neighbouring lanes ask for the same bytes
/// in pairs, so the lanes go in 2x2 squares too.
pub enum FmaSquares {}

impl RegisterLayout for FmaSquares {
    const ROWS: Spread = Spread { lane_bits: 0b10001, run: 4 };
    const COLUMNS: Spread = Spread { lane_bits: 0b01110, run: 4 };
}

/// As [`FmaSquares`], with single columns that are 8 apart: for a right factor of any alignment.
pub enum FmaCombs {}

impl RegisterLayout for FmaCombs {
    const ROWS: Spread = FmaSquares::ROWS;
    const COLUMNS: Spread = Spread { run: 1, ..FmaSquares::COLUMNS };
}

const LANE_BITS: u32 = warp::SIZE.ilog2();

impl Spread {
    /// How many of `len` a lane holds.
    #[inline(always)]
    pub(crate) const fn held(self, len: usize) -> usize {
        len >> self.lane_bits.count_ones()
    }

    /// The neighbours that move to or from memory together: a run, or 16 bytes of f32 of a longer one.
    #[inline(always)]
    pub(crate) const fn access_len(self) -> usize {
        if self.run < 4 { self.run } else { 4 }
    }

    /// Whether every lane gets whole runs of `len`.
    pub(crate) const fn divides(self, len: usize) -> bool {
        len.is_multiple_of(self.run << self.lane_bits.count_ones())
    }

    /// The first that this lane holds.
    #[inline(always)]
    pub(crate) fn first(self) -> u32 {
        self.first_of(warp::lane())
    }

    /// As [`first`](Self::first), for what runs once a tile: nothing that follows from it waits in a
    /// register through the main loop.
    #[inline(always)]
    pub(crate) fn first_afresh(self) -> u32 {
        self.first_of(opaque(thread::thread_idx()) % warp::SIZE)
    }

    #[inline(always)]
    const fn first_of(self, lane: u32) -> u32 {
        // The turn is a field of the lane's index, and perhaps a higher one.
        let start = self.lane_bits.trailing_zeros();
        let width = (self.lane_bits >> start).trailing_ones();
        let higher = self.lane_bits >> (start + width) << (start + width);
        let gap = (higher | warp::SIZE).trailing_zeros() - width;
        ((lane & (self.lane_bits ^ higher)) >> start | (lane & higher) >> gap) * self.run as u32
    }

    /// How far a lane's `index`th lies past its first. It is a constant, which an address keeps
    /// apart from [`first`](Self::first) so that it can be the instruction's own offset.
    #[inline(always)]
    pub(crate) const fn past_first(self, index: usize) -> u32 {
        let within = index % self.run;
        (((index - within) << self.lane_bits.count_ones()) + within) as u32
    }

    /// Combines the values of the lanes that take different turns, and gives each the result.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn reduce(self, mut value: f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
        for bit in 0..LANE_BITS {
            if self.lane_bits >> bit & 1 == 1 {
                value = combine(value, warp::shuffle_xor(value, 1 << bit));
            }
        }
        value
    }
}
