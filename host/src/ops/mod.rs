//! The public operations, one file per family: signature, validation and output shape.

pub(crate) mod conv;
pub(crate) mod precision;
