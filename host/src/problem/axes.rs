//! Views reduced to the few axes that matter to an operation along one of them.

use smallvec::SmallVec;
use warpsmith_kernels::index::merged_axes;

use crate::tensor::{Dims, Layout, MAX_RANK};

/// One axis of a view, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Axis {
    pub len: usize,
    pub stride: usize,
}

pub(crate) type Axes = SmallVec<[Axis; MAX_RANK]>;

impl Axis {
    /// Stands in for an axis that is not there.
    pub const UNIT: Self = Self { len: 1, stride: 1 };

    /// The axes of `layout`, outermost first.
    pub fn all(layout: &Layout) -> impl Iterator<Item = Self> {
        layout.axes().map(|(len, stride)| Self { len, stride })
    }

    /// The single axis that walks as `self` and then `inner` do, if there is one.
    pub fn join(self, inner: Self) -> Option<Self> {
        match merge([self, inner])[..] {
            [] => Some(inner),
            [joined] => Some(joined),
            _ => None,
        }
    }

    /// The stride, with a broadcast axis counted as the farthest apart: stepping along it gives no
    /// run of elements to read together.
    pub fn distance(self) -> usize {
        if self.stride == 0 { usize::MAX } else { self.stride }
    }
}

/// The same walk over as few axes as possible.
pub(crate) fn merge(axes: impl IntoIterator<Item = Axis>) -> Axes {
    let (shape, strides): (Dims, Dims) =
        axes.into_iter().map(|axis| (axis.len, axis.stride)).unzip();
    merge_slices(&shape, &strides)
}

fn merge_slices(shape: &[usize], strides: &[usize]) -> Axes {
    let mut axes = Axes::new();
    merged_axes(shape, [strides]).for_each(|(len, [stride])| axes.push(Axis { len, stride }));
    axes.reverse();
    axes
}

/// The offset of element number `index` of the walk over `axes`.
pub(crate) fn offset(axes: &[Axis], mut index: usize) -> usize {
    let Some((outermost, rest)) = axes.split_first() else { return 0 };
    let mut offset = 0;
    for axis in rest.iter().rev() {
        offset += index % axis.len * axis.stride;
        index /= axis.len;
    }
    offset + index * outermost.stride
}

/// A non-empty view as `[outer.., along, inner]`: one *line* for each outer and inner position.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lines {
    pub outer: Axes,
    pub along: Axis,
    pub inner: Axis,
}

impl Lines {
    /// The lines of a contiguous `[outer, len, inner]`.
    pub fn contiguous(outer: usize, len: usize, inner: usize) -> Self {
        Self {
            outer: merge([Axis { len: outer, stride: len * inner }]),
            along: Axis { len, stride: inner },
            inner: Axis { len: inner, stride: 1 },
        }
    }

    /// The lines along `axis`, if the view has the order of a contiguous tensor from there on and
    /// its last axis has no gaps.
    pub fn in_order(layout: &Layout, axis: usize) -> Option<Self> {
        let along = Axis::all(layout).nth(axis)?;
        let (shape, strides) = (layout.shape(), layout.strides());
        let inner = match merge_slices(&shape[axis + 1..], &strides[axis + 1..])[..] {
            [] => Axis::UNIT,
            [inner] => inner,
            _ => return None,
        };
        let lines = Self { outer: merge_slices(&shape[..axis], &strides[..axis]), along, inner };
        (lines.step() == 1).then_some(lines)
    }

    /// The stride of the innermost axis that has more than one element.
    pub fn step(&self) -> usize {
        let mut axes = self.outer.iter().chain([&self.along, &self.inner]);
        axes.rfind(|axis| axis.len > 1).map_or(1, |axis| axis.stride)
    }

    /// The product of the outer axes.
    pub fn outer_len(&self) -> usize {
        self.outer.iter().map(|axis| axis.len).product()
    }

    /// How many lines there are.
    pub fn count(&self) -> usize {
        self.outer_len() * self.inner.len
    }

    /// The number of elements from the first to the last.
    pub fn span(&self) -> usize {
        let axes = self.outer.iter().chain([&self.along, &self.inner]);
        1 + axes.map(|axis| (axis.len - 1) * axis.stride).sum::<usize>()
    }
}
