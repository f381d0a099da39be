//! Pure functions from a problem and the limits of a GPU to a kernel, a grid and scratch sizes.

pub(crate) mod attention;
pub(crate) mod conv;
pub(crate) mod costs;
pub(crate) mod cpu_pieces;
pub(crate) mod elementwise;
pub(crate) mod gather;
pub(crate) mod group_norm;
pub(crate) mod held;
pub(crate) mod matmul;
mod memo;
pub(crate) mod normalize;
pub(crate) mod patch;
pub(crate) mod quantized;
pub(crate) mod reduce;
pub(crate) mod resample;
pub(crate) mod scan;
pub(crate) mod sort;
pub(crate) mod tiles;
pub(crate) mod transpose;
mod units;
