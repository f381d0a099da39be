//! What every matrix product shares: the main loops, and the way from sums to results.
//!
//! [`hopper`] is the warp-specialised loop for TMA and `wgmma`. [`multistage`] serves the older
//! tiers and the FMA units. Both leave their sums in register tiles, for the [`epilogue`].

pub mod epilogue;
pub mod hopper;
pub mod multistage;
mod spaced;

pub use spaced::{ALL, Spaced};
