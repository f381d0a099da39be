//! Plain descriptions of validated calls: what `ops` makes, and plans and backends read.

pub(crate) mod axes;
pub(crate) mod conv;
pub(crate) mod elementwise;
pub(crate) mod matmul;
pub(crate) mod normalize;
mod precision;
pub(crate) mod reduce;

pub use precision::Precision;
