//! Tiles in shared memory.

mod layout;
mod padded;
mod tile;

pub use layout::SharedLayout;
pub use padded::PaddedTile;
pub use tile::SharedTile;
pub(crate) use tile::Spot;
