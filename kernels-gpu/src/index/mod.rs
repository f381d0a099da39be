//! Index arithmetic without a divide instruction: the host prepares, the kernel multiplies.

mod divisor;
mod strided;

pub use divisor::{Divisor, WideDivisor};
pub use strided::{MAX_RANK, Strided, merged_axes};
