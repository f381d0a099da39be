//! Attention, and the rotation of its queries and keys.
//!
//! The queries of all the heads that share a key head are the *rows* of one problem, in the order of
//! their positions. A block takes a tile of rows, and walks back through the keys that they see,
//! keeping a running softmax. So scores stay in registers, and nothing past the live length is read.

mod decode;
mod hopper;
mod merge;
mod params;
mod plain;
mod results;
mod rope;
mod schedule;
mod scoring;
mod softmax;
mod stream;
mod supply;
mod warps;
mod work;

pub use decode::*;
pub use hopper::*;
pub use merge::*;
pub use params::{Heads, Paging, Params, Sight};
pub use plain::*;
pub use rope::*;
pub use schedule::Schedule;
pub use scoring::{Mask, Scoring};
pub use stream::{CHUNK_BYTES, STEP_KEYS, stream_bytes};
pub use supply::{GROUP_ROWS, run_keys, step_layout};
pub use warps::*;
pub use warpsmith_tile::{RowForm, SharedLayout};
