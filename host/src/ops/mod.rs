//! The public operations, one file per family: signature, validation and output shape.

pub(crate) mod assemble;
pub(crate) mod conv;
mod elementwise;
pub(crate) mod fused;
pub(crate) mod matmul;
pub(crate) mod normalize;
pub(crate) mod reduce;
pub(crate) mod transpose;
