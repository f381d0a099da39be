//! Index arithmetic without a divide instruction: the host prepares, the kernel multiplies.

mod divisor;
mod indices;
mod strided;

pub use divisor::{Divisor, WideDivisor};
pub use indices::Indices;
pub use strided::{MAX_RANK, Strided, merged_axes};
