//! Elementwise operations, casts, copies, Snake and fused expressions.
//!
//! Every kernel here loads a [`ThreadTile`] of each input, computes in f32 or i64, and stores a tile. The tile
//! hides all that concerns strides, alignment and edges. The operation is a parameter and not a
//! generic argument: one branch per tile costs nothing, and the addressing code exists once per type.

mod comparison;
mod fused;
mod integral;
mod kernels;
mod operand;
mod operations;
mod program;
mod tile;

pub use comparison::Comparison;
pub use fused::*;
pub use integral::{Integral, IntegralPair, Sides, convert_integers, widen_bytes};
pub use kernels::*;
pub use operand::{Locator, Operand};
pub use operations::{Binary, Unary, convert};
pub use program::{Action, Combine, Machine, Pair, Program, Source, Step};
pub use tile::{ThreadTile, Walk};
