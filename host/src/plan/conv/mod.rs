//! Chooses the kernels of a convolution.

mod direct;

pub(crate) use direct::{Blocking, Direct};

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
