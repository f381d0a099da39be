//! The generated matrix of `warpsmith check`: small cases that between them launch every kernel.

pub mod conv;
pub mod elementwise;
pub mod matmul;
pub mod reduce;

use crate::Case;

/// The cases of every family.
pub fn cases() -> Vec<Case> {
    [elementwise::cases(), reduce::cases(), matmul::cases(), conv::cases()].concat()
}
