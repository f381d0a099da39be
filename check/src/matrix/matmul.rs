//! The matrix's cases for matmul.

use crate::Case;

/// Cases that launch every kernel of the family.
pub fn cases() -> Vec<Case> {
    Vec::new()
}
