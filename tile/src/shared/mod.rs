//! Tiles in shared memory.

mod layout;
mod padded;
mod rows;
mod tile;

pub use layout::SharedLayout;
pub use padded::PaddedTile;
pub use rows::{SharedRows, SharedStrip};
pub use tile::SharedTile;
pub(crate) use tile::Spot;
