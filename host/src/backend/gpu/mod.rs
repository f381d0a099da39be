//! Turns plans into launches, for a real GPU and the simulator alike; one file per family.

pub(crate) mod conv;
pub(crate) mod elementwise;
pub(crate) mod matmul;
