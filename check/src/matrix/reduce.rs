//! The matrix's cases for reductions, norms and rearrangements.

use crate::Case;

/// Cases that launch every kernel of the family.
pub fn cases() -> Vec<Case> {
    Vec::new()
}
