//! The operations on the CPU, one file per family.

pub(crate) mod attention;
pub(crate) mod conv;
pub(crate) mod elementwise;
pub(crate) mod gather;
mod line;
pub(crate) mod matmul;
pub(crate) mod normalize;
mod product;
pub(crate) mod quantized;
pub(crate) mod random;
pub(crate) mod reduce;
pub(crate) mod remap;
pub(crate) mod resample;
pub(crate) mod rope;
pub(crate) mod scan;
pub(crate) mod sort;
mod thin;
pub(crate) mod transpose;
