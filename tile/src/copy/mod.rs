//! Copies between global memory, shared memory and registers.

mod elements;
mod engine;
mod octets;
mod results;
mod rows;
mod vectors;

pub use elements::{ElementCopy, Fetched, from_word};
pub use rows::{RowAddresses, RowForm};
pub use vectors::VectorCopy;
