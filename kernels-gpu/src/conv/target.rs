//! Which output each sum of an implicit GEMM is.

use super::Output;
use super::input::Site;
use crate::index::Divisor;

/// The rows of a band. Row `r` is output channel `r / phases` at phase `r % phases`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rows {
    /// Those of a group.
    pub count: u32,
    /// The number of phases.
    pub phases: Divisor,
    /// The number of phases along a row of the output.
    pub phases_across: Divisor,
    /// The first phase's output at an image's first point, which may be cropped away.
    pub first_output: [i32; 2],
}

/// The output, as a GEMM sees it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Target<T> {
    /// The tensor, and what is fused.
    pub output: Output<T>,
    /// Its height and width.
    pub size: [u32; 2],
    /// Outputs between the points of the lattice, down and across.
    pub steps: [u32; 2],
    /// Output channels of a group.
    pub channels: u32,
}

impl<T> Target<T> {
    /// The row and the column of a phase's output at a site, and whether it is not cropped away.
    #[inline(always)]
    pub(super) fn position(&self, rows: &Rows, site: &Site, phase: u32) -> ([u32; 2], bool) {
        let (down, across) = rows.phases_across.div_rem(phase);
        let y = (site.at[0] * self.steps[0] + down).wrapping_add_signed(rows.first_output[0]);
        let x = (site.at[1] * self.steps[1] + across).wrapping_add_signed(rows.first_output[1]);
        ([y, x], site.exists & (y < self.size[0]) & (x < self.size[1]))
    }

    /// The output channel of a row.
    #[inline(always)]
    pub(super) fn channel(&self, rows: &Rows, group: u32, row: u32) -> u32 {
        group * self.channels + rows.phases.quotient(row)
    }
}
