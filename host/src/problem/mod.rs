//! Plain descriptions of validated calls: what `ops` makes, and plans and backends read.

pub(crate) mod attention;
pub(crate) mod axes;
pub(crate) mod conv;
pub(crate) mod elementwise;
mod flaw;
pub(crate) mod index;
pub(crate) mod matmul;
pub(crate) mod normalize;
mod precision;
pub(crate) mod quantized;
pub(crate) mod reduce;
pub(crate) mod remap;
pub(crate) mod resample;
pub(crate) mod scan;
pub(crate) mod sort;

pub(crate) use flaw::Flaw;
pub use precision::Precision;
