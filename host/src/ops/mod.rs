//! The public operations, one file per family: signature, validation and output shape.

mod assemble;
pub(crate) mod attention;
pub(crate) mod conv;
mod dequantize;
pub(crate) mod elementwise;
pub(crate) mod fused;
pub(crate) mod image;
pub(crate) mod index;
pub(crate) mod kv_cache;
pub(crate) mod matmul;
pub(crate) mod normalize;
pub(crate) mod random;
mod reduce;
mod remap;
pub(crate) mod rope;
mod scan;
mod sort;
pub(crate) mod transpose;
mod variance;
