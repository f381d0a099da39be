//! Running sums, and the totals of integers.

use super::reduce::Fold;

/// A walk along the middle axis of a contiguous `[outer, len, inner]` that is not empty.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scan {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
    pub fold: Fold,
    /// Whether every running result is wanted, and not only the last.
    pub running: bool,
}

impl Scan {
    /// Along `axes`, which are neighbours in `shape`.
    pub fn new(shape: &[usize], axes: std::ops::Range<usize>, fold: Fold, running: bool) -> Self {
        let [outer, len, inner] = [0..axes.start, axes.clone(), axes.end..shape.len()]
            .map(|axes| shape[axes].iter().product());
        Self { outer, len, inner, fold, running }
    }
}
