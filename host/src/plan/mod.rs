//! Pure functions from a problem and the limits of a GPU to a kernel, a grid and scratch sizes.

pub(crate) mod conv;
pub(crate) mod elementwise;
pub(crate) mod matmul;
