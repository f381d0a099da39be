//! The main loops of every matrix product, generic over how operands arrive and results leave.
//!
//! [`hopper`] is the warp-specialised loop for TMA and `wgmma`. [`multistage`] serves the older
//! tiers and the FMA units, with an [`MmaTile`] or an [`FmaTile`] as each warp's sums.

mod fma_tile;
pub mod hopper;
mod mma_tile;
pub mod multistage;

pub use fma_tile::{FmaOperands, FmaTile};
pub use mma_tile::{MmaOperands, MmaTile, Side};
