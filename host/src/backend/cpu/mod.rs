//! The operations on the CPU, one file per family.

pub(crate) mod conv;
pub(crate) mod elementwise;
pub(crate) mod matmul;
