//! The first elements of each line of a stable sort.

use warpsmith_kernels::index::Strided;
use warpsmith_kernels::sort::Order;

use crate::tensor::{Dims, Layout};

/// The longest line: positions are 32-bit, and reach past the end.
pub(crate) const MAX_LEN: usize = 1 << 30;

/// A sort whose result is not empty.
pub(crate) struct Sorting {
    pub order: Order,
    pub lines: usize,
    /// The length of a line, in the input and in the results.
    pub lens: [usize; 2],
    /// Where each line starts, in both.
    pub starts: Strided<2>,
    /// The step along a line, in both.
    pub strides: [usize; 2],
}

impl Sorting {
    /// `layouts` are those of the input and the results.
    pub fn new(order: Order, layouts: [&Layout; 2], axis: usize) -> Self {
        let mut outer = Dims::from_slice(layouts[0].shape());
        outer[axis] = 1;
        Self {
            order,
            lines: outer.iter().product(),
            lens: layouts.map(|layout| layout.shape()[axis]),
            starts: Strided::new(&outer, layouts.map(Layout::strides)),
            strides: layouts.map(|layout| layout.strides()[axis]),
        }
    }
}
