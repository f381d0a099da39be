//! Elements that move to other places: by a tensor of indices, or by a rule.
//!
//! The kernels copy *words*, the widest that the layouts allow, and so need not know the type.

mod remap;
mod rules;
mod scatter;
mod select;

pub use remap::*;
pub use rules::*;
pub use scatter::*;
pub use select::*;

/// The threads of a block.
pub const THREADS: u32 = 256;

/// The widest word.
pub type Vector = [u32; 4];
