//! Elementwise operations, casts, copies, Snake and fused expressions.
//!
//! Every kernel here loads a [`ThreadTile`] of each input, computes in f32, and stores a tile. The tile
//! hides all that concerns strides, alignment and edges. The operation is a parameter and not a
//! generic argument: one branch per tile costs nothing, and the addressing code exists once per type.

mod kernels;
mod operand;
mod operations;
mod program;
mod tile;

pub use kernels::*;
pub use operand::{Locator, Operand};
pub use operations::{Binary, Unary, convert};
pub use program::{Action, Combine, Machine, Program, Source, Step};
pub use tile::{ThreadTile, Walk};
