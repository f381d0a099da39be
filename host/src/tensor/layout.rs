//! Where a tensor's elements lie in its storage, and the arithmetic of views.

use std::fmt;
use std::hash::{Hash, Hasher};

use smallvec::SmallVec;
pub(crate) use warpsmith_kernels::index::MAX_RANK;
use warpsmith_kernels::index::merged_axes;

use crate::{Error, Result};

/// The most elements in a tensor. Its empty axes count as 1 here, so no product of some of its
/// sizes overflows, nor does that product's size in bytes.
const MAX_ELEMENTS: usize = isize::MAX as usize / 16;

/// One number for each axis.
pub(crate) type Dims = SmallVec<[usize; MAX_RANK]>;

/// Element `index` is at `offset + Σ index[i] * strides[i]`, counted in elements.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    rank: usize,
    shape: [usize; MAX_RANK],
    strides: [usize; MAX_RANK],
    offset: usize,
}

impl Layout {
    /// Row-major, without gaps.
    #[inline]
    pub fn contiguous(op: &'static str, shape: &[usize]) -> Result<Self> {
        if shape.len() > MAX_RANK {
            return Err(too_large(op, shape));
        }
        let mut layout =
            Self { rank: shape.len(), shape: [1; MAX_RANK], strides: [0; MAX_RANK], offset: 0 };
        let mut stride = 1usize;
        for (axis, &size) in shape.iter().enumerate().rev() {
            (layout.shape[axis], layout.strides[axis]) = (size, stride);
            stride = stride.saturating_mul(size.max(1));
        }
        if stride > MAX_ELEMENTS {
            return Err(too_large(op, shape));
        }
        Ok(layout)
    }

    /// Any layout that stays inside a storage of `capacity` elements.
    pub fn strided(
        op: &'static str,
        shape: &[usize],
        strides: &[usize],
        offset: usize,
        capacity: usize,
    ) -> Result<Self> {
        let mut layout = Self::contiguous(op, shape)?;
        if strides.len() != shape.len() {
            return Err(Error::invalid(
                op,
                format!("shape {shape:?} and strides {strides:?} differ in rank"),
            ));
        }
        if layout.is_empty() {
            return Ok(layout);
        }
        let steps =
            shape.iter().zip(strides).map(|(&size, &stride)| (size - 1).saturating_mul(stride));
        if steps.fold(offset, usize::saturating_add) >= capacity {
            let view = format!("shape {shape:?} with strides {strides:?} at offset {offset}");
            return Err(Error::invalid(
                op,
                format!("{view} reaches outside a storage of {capacity} elements"),
            ));
        }
        // An axis of size 1 may have any stride. Bounding it keeps all later arithmetic in range.
        for (ours, &stride) in layout.strides.iter_mut().zip(strides) {
            *ours = stride.min(capacity);
        }
        Ok(Self { offset, ..layout })
    }

    /// Any layout from the start of a storage that ends with it.
    #[inline]
    pub fn spanning(op: &'static str, shape: &[usize], strides: &[usize]) -> Result<Self> {
        let mut layout = Self::strided(op, shape, strides, 0, MAX_ELEMENTS)?;
        if let span @ 1.. = layout.span() {
            layout.strides.iter_mut().for_each(|stride| *stride = span.min(*stride));
        }
        Ok(layout)
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.strides[..self.rank]
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The same view of storage that starts at its first element.
    pub fn at_origin(&self) -> Self {
        Self { offset: 0, ..*self }
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    #[inline]
    pub fn has_shape(&self, shape: &[usize]) -> bool {
        self.rank == shape.len()
            && self.shape.iter().zip(shape).all(|(ours, theirs)| ours == theirs)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The (size, stride) of each axis, outermost first.
    #[inline]
    pub fn axes(
        &self,
    ) -> impl DoubleEndedIterator<Item = (usize, usize)> + ExactSizeIterator + Clone {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    /// How many elements of storage lie from the first element to the last, both included.
    #[inline]
    pub fn span(&self) -> usize {
        if self.is_empty() {
            return 0;
        }
        1 + self.axes().map(|(size, stride)| (size - 1) * stride).sum::<usize>()
    }

    /// Whether the elements lie in row-major order without gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        self.is_empty()
            || self.axes().rev().filter(|&(size, _)| size > 1).all(|(size, stride)| {
                let is_next = stride == expected;
                expected *= size;
                is_next
            })
    }

    /// Whether two indices may name one element. False only when each axis steps over all that
    /// the axes of smaller stride reach.
    pub fn may_overlap_itself(&self) -> bool {
        if self.is_contiguous() {
            return false;
        }
        let mut axes: SmallVec<[_; MAX_RANK]> = self.axes().filter(|&(size, _)| size > 1).collect();
        axes.sort_unstable_by_key(|&(_, stride)| stride);
        let mut reach = 0;
        axes.iter().any(|&(size, stride)| {
            let overlaps = stride <= reach;
            reach += (size - 1) * stride;
            overlaps
        })
    }

    /// The position of `axis`, which counts from the end when it is negative.
    pub fn axis(&self, op: &'static str, axis: isize) -> Result<usize> {
        wrap(axis, self.rank).ok_or_else(|| self.no_such_axis(op, axis))
    }

    /// The shape that NumPy's rules broadcast both to.
    pub fn broadcast_shapes(op: &'static str, a: &[usize], b: &[usize]) -> Result<Dims> {
        let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let mut shape = Dims::from_slice(longer);
        for (size, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
            if *size == 1 {
                *size = other;
            } else if other != 1 && other != *size {
                let cause =
                    format!("shapes {a:?} and {b:?} do not broadcast: {size} meets {other}");
                return Err(Error::invalid(op, cause));
            }
        }
        Ok(shape)
    }

    pub fn broadcast_to(&self, op: &'static str, shape: &[usize]) -> Result<Self> {
        if self.has_shape(shape) {
            return Ok(*self);
        }
        let refuse = || {
            Error::invalid(op, format!("shape {:?} does not broadcast to {shape:?}", self.shape()))
        };
        let mut layout =
            Self { strides: [0; MAX_RANK], offset: self.offset, ..Self::contiguous(op, shape)? };
        let added = shape.len().checked_sub(self.rank).ok_or_else(refuse)?;
        for (axis, (size, stride)) in (added..).zip(self.axes()) {
            match size {
                _ if size == shape[axis] => layout.strides[axis] = stride,
                1 => {}
                _ => return Err(refuse()),
            }
        }
        Ok(layout)
    }

    pub fn permute(&self, order: &[isize]) -> Result<Self> {
        let axes =
            order.iter().map(|&axis| self.axis("permute", axis)).collect::<Result<Dims>>()?;
        if axes.len() != self.rank || !(0..self.rank).all(|axis| axes.contains(&axis)) {
            let cause =
                format!("{order:?} does not name each axis of shape {:?} once", self.shape());
            return Err(Error::invalid("permute", cause));
        }
        Ok(self.with_axes(axes.iter().map(|&axis| (self.shape[axis], self.strides[axis]))))
    }

    pub fn transpose(&self, a: isize, b: isize) -> Result<Self> {
        let (a, b) = (self.axis("transpose", a)?, self.axis("transpose", b)?);
        let mut layout = *self;
        layout.shape.swap(a, b);
        layout.strides.swap(a, b);
        Ok(layout)
    }

    /// The same elements, with each broadcast axis cut to one.
    pub(crate) fn distinct(&self) -> Result<Self> {
        let mut repeated =
            (0..).zip(self.axes()).filter(|&(_, (size, stride))| stride == 0 && size > 1);
        repeated.try_fold(*self, |layout, (axis, _)| layout.narrow(axis, 0, 1))
    }

    pub fn narrow(&self, axis: isize, start: usize, len: usize) -> Result<Self> {
        let at = self.axis("narrow", axis)?;
        if start.checked_add(len).is_none_or(|end| end > self.shape[at]) {
            let cause = format!(
                "{len} elements from {start} do not fit axis {axis} of shape {:?}",
                self.shape()
            );
            return Err(Error::invalid("narrow", cause));
        }
        let mut layout = *self;
        layout.shape[at] = len;
        // An empty view has no first element, and must not point past its storage.
        if !layout.is_empty() {
            layout.offset += start * self.strides[at];
        }
        Ok(layout)
    }

    pub fn select(&self, axis: isize, index: isize) -> Result<Self> {
        let Some(start) = wrap(index, self.shape[self.axis("select", axis)?]) else {
            let cause = format!(
                "index {index} is out of range for axis {axis} of shape {:?}",
                self.shape()
            );
            return Err(Error::invalid("select", cause));
        };
        self.narrow(axis, start, 1)?.squeeze(axis)
    }

    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        let at = self.axis("squeeze", axis)?;
        if self.shape[at] != 1 {
            return Ok(*self);
        }
        Ok(self.with_axes(self.axes().take(at).chain(self.axes().skip(at + 1))))
    }

    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        let at = wrap(axis, self.rank + 1).ok_or_else(|| self.no_such_axis("unsqueeze", axis))?;
        if self.rank == MAX_RANK {
            let cause =
                format!("shape {:?} already has the highest rank, {MAX_RANK}", self.shape());
            return Err(Error::invalid("unsqueeze", cause));
        }
        let stride = self.axes().nth(at).map_or(1, |(size, stride)| size * stride);
        Ok(self.with_axes(self.axes().take(at).chain([(1, stride)]).chain(self.axes().skip(at))))
    }

    /// The same, with a scalar taken as one element along axis 0, as PyTorch does.
    pub fn with_an_axis(&self) -> Result<Self> {
        if self.rank == 0 { self.unsqueeze(0) } else { Ok(*self) }
    }

    /// The contiguous layout of as many elements in the shape `sizes`, of which one may be -1.
    pub fn infer_shape(&self, sizes: &[i128]) -> Result<Self> {
        let refuse = |cause: &str| {
            Error::invalid(
                "reshape",
                format!("shape {:?} cannot become {sizes:?}: {cause}", self.shape()),
            )
        };
        let size = |&size: &i128| if size == -1 { Some(1) } else { usize::try_from(size).ok() };
        let mut shape = sizes
            .iter()
            .map(size)
            .collect::<Option<Dims>>()
            .ok_or_else(|| refuse("a size is negative"))?;
        let known = Self::contiguous("reshape", &shape)?.len();
        let mut unknown = (0..sizes.len()).filter(|&axis| sizes[axis] == -1);
        match (unknown.next(), unknown.next()) {
            (Some(_), Some(_)) => return Err(refuse("only one size may be -1")),
            (Some(_), None) if known == 0 => return Err(refuse("-1 beside a 0 could be any size")),
            (Some(axis), None) => shape[axis] = self.len() / known,
            (None, _) => {}
        }
        let layout = Self::contiguous("reshape", &shape)?;
        if layout.len() != self.len() {
            return Err(refuse("the numbers of elements differ"));
        }
        Ok(layout)
    }

    /// The same elements in the shape of `target`, from [`infer_shape`](Self::infer_shape), where
    /// strides can express that.
    pub fn reshape(&self, target: &Self) -> Option<Self> {
        let mut layout = Self { offset: self.offset, ..*target };
        if self.is_contiguous() {
            return Some(layout);
        }
        // Each new axis, from the innermost, is cut from a run of evenly spaced elements.
        let merged = self.merged();
        let mut runs = merged.axes().rev();
        let (mut left, mut stride) = (1, 1);
        for axis in (0..layout.rank).rev() {
            let size = layout.shape[axis];
            if left == 1 && size > 1 {
                (left, stride) = runs.next()?;
            }
            if !left.is_multiple_of(size) {
                return None;
            }
            layout.strides[axis] = stride;
            (left, stride) = (left / size, stride * size);
        }
        Some(layout)
    }

    /// The same elements in the same order, on as few axes as possible.
    pub fn merged(&self) -> Self {
        let axes: SmallVec<[_; MAX_RANK]> = merged_axes(self.shape(), [self.strides()]).collect();
        self.with_axes(axes.into_iter().rev().map(|(size, [stride])| (size, stride)))
    }

    fn with_axes(&self, axes: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut layout = Self { rank: 0, ..*self };
        for (size, stride) in axes {
            (layout.shape[layout.rank], layout.strides[layout.rank]) = (size, stride);
            layout.rank += 1;
        }
        layout
    }

    fn no_such_axis(&self, op: &'static str, axis: isize) -> Error {
        Error::invalid(op, format!("axis {axis} is out of range for shape {:?}", self.shape()))
    }
}

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        (self.shape(), self.strides(), self.offset)
            == (other.shape(), other.strides(), other.offset)
    }
}

impl Eq for Layout {}

impl Hash for Layout {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.axes().for_each(|axis| axis.hash(state));
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shape {:?}, strides {:?}, offset {}", self.shape(), self.strides(), self.offset)
    }
}

#[cold]
fn too_large(op: &'static str, shape: &[usize]) -> Error {
    let cause = match shape.len() {
        rank if rank > MAX_RANK => {
            format!("shape {shape:?} has rank {rank}, and the limit is {MAX_RANK}")
        }
        _ => format!("the size of shape {shape:?} overflows: the limit is {MAX_ELEMENTS} elements"),
    };
    Error::invalid(op, cause)
}

/// A position below `len`, counted from the end when `index` is negative.
fn wrap(index: isize, len: usize) -> Option<usize> {
    let position = if index < 0 { len.checked_add_signed(index)? } else { index as usize };
    (position < len).then_some(position)
}
