//! Reading and writing along an axis, at places that a tensor names.

use super::Flaw;
use super::axes::Axis;
use crate::tensor::{Dims, Reading};

/// `y[position] = x[offset + indices[entry] * along.stride]`. Nothing is empty.
pub(crate) struct Selection<'a> {
    pub x: Reading<'a>,
    /// The axis of `x` that the indices choose along.
    pub along: Axis,
    pub indices: Reading<'a>,
    /// For each axis of `y`, the strides of `offset` and of `entry`.
    pub strides: [Dims; 2],
    pub flaw: Flaw,
}

/// Slices of `source` that replace those of a target, or are added to them. Nothing is empty.
pub(crate) struct Scatter<'a> {
    pub source: Reading<'a>,
    pub axis: usize,
    /// Sorted stably, and contiguous.
    pub indices: Reading<'a>,
    /// The slice that goes with each index, unless there is only one.
    pub slices: Option<Reading<'a>>,
    pub adds: bool,
}

impl Scatter<'_> {
    pub fn flaw(&self) -> Flaw {
        if self.adds { Flaw::AddIndex } else { Flaw::CopyIndex }
    }
}
