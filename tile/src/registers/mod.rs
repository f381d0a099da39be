//! Tiles and vectors that the lanes of a warp hold between them.

mod layout;
mod operand;
mod tile;
mod vector;

pub use layout::{FmaCombs, FmaSquares, Octets, RegisterLayout, Spread, TensorCores};
pub use operand::OperandTile;
pub use tile::RegisterTile;
pub use vector::{PerColumn, PerRow, RegisterVector};
