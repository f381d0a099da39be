//! Work on a tile that is staged in shared memory: the frame of reductions, norms and transposes.
//!
//! A block copies its tile in aligned 16-byte vectors, whatever the alignment of the rows, and with
//! all of them in flight at once. The memory system thus sees the same traffic for every shape, and
//! only the much faster shared memory sees the shape itself.
//!
//! - [`Tiling`] cuts a tensor into tiles of *lines*, the elements that one result depends on.
//! - [`Patch`] moves a tile between global and shared memory.
//! - A [`Team`] of threads shares one [`Line`].

mod line;
pub mod moments;
mod patch;
pub mod range;
mod team;
mod tiling;

pub use line::Line;
pub use patch::{Claim, Patch, Runs, Span, Strands, VECTOR_BYTES};
pub use team::{Team, Teams, added_in_warp};
pub use tiling::{Cut, Extent, LineSource, Run, Tile, Tiling};

/// The threads of a block: few, so that each has enough elements to be worth its index arithmetic.
pub const THREADS: u32 = 128;

/// The blocks that share a multiprocessor, so that some always have loads in flight.
pub const BLOCKS: u32 = 6;

/// The shared memory in front of the tile, through which the warps of a team exchange values.
pub const EXCHANGE_BYTES: u32 = THREADS * 12;
