//! Inputs as the reference sees them, and index arithmetic.

use anyhow::{Context, Result, ensure};
use warpsmith::DType;

use crate::array::element_count;
use crate::{Array, Case, FLOATS, INDICES, View};

pub const MAX_RANK: usize = 8;

/// A strided view of a stored input.
#[derive(Clone)]
pub struct Operand {
    stored: Array,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    offset: usize,
}

impl Operand {
    pub fn of(case: &Case, name: &str) -> Result<Self> {
        let stored = case.inputs.get(name).with_context(|| format!("no input `{name}`"))?.clone();
        let view = case.views.get(name).cloned();
        let view = view.unwrap_or_else(|| View::contiguous(stored.shape()));
        ensure!(view.shape.len() == view.strides.len(), "`{name}` needs one stride per axis");
        ensure!(view.shape.len() <= MAX_RANK, "`{name}` has more than {MAX_RANK} axes");
        let len = element_count(&view.shape);
        ensure!(len < usize::MAX, "the size of `{name}` overflows");
        ensure!(len == 0 || view.extent() <= stored.len(), "the view of `{name}` is out of bounds");
        Ok(Self { stored, shape: view.shape, strides: view.strides, offset: view.offset })
    }

    /// An input that must be of a floating-point type.
    pub fn float(case: &Case, name: &str) -> Result<Self> {
        Self::typed(case, name, &FLOATS)
    }

    /// An input that must have one of `types`.
    pub fn typed(case: &Case, name: &str, types: &[DType]) -> Result<Self> {
        let operand = Self::of(case, name)?;
        ensure!(types.contains(&operand.dtype()), "`{name}` may not be {}", operand.dtype());
        Ok(operand)
    }

    /// The inputs `lhs` and `rhs`, which have one of `types`, broadcast together.
    pub fn pair(case: &Case, types: &[DType]) -> Result<[Self; 2]> {
        let lhs = Self::typed(case, "lhs", types)?;
        let rhs = Self::typed(case, "rhs", &[lhs.dtype()])?;
        together([lhs, rhs])
    }

    /// An input of indices, all of which must be below `limit`.
    pub fn indices(case: &Case, name: &str, limit: usize) -> Result<Self> {
        let indices = Self::typed(case, name, &INDICES)?;
        let in_range = |i| (0.0..limit as f64).contains(&indices.at(i));
        ensure!((0..indices.len()).all(in_range), "one of `{name}` is out of range");
        Ok(indices)
    }

    /// An input that may be absent, and must otherwise have one of `types`.
    pub fn optional(case: &Case, name: &str, types: &[DType]) -> Result<Option<Self>> {
        case.inputs.contains_key(name).then(|| Self::typed(case, name, types)).transpose()
    }

    pub fn dtype(&self) -> DType {
        self.stored.dtype()
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn len(&self) -> usize {
        element_count(&self.shape)
    }

    /// The element that lies `distance` stored elements past the first.
    #[inline]
    pub fn load(&self, distance: usize) -> f64 {
        self.stored.get(self.offset + distance)
    }

    /// How far past the first element the one at a row-major position lies.
    #[inline]
    pub fn distance(&self, mut position: usize) -> usize {
        let mut distance = 0;
        for axis in (1..self.rank()).rev() {
            distance += position % self.shape[axis] * self.strides[axis];
            position /= self.shape[axis];
        }
        distance + position * self.strides.first().unwrap_or(&0)
    }

    /// The element at a row-major position.
    pub fn at(&self, position: usize) -> f64 {
        self.load(self.distance(position))
    }

    /// The element at these coordinates.
    pub fn get(&self, coordinates: &[usize]) -> f64 {
        self.load(coordinates.iter().zip(&self.strides).map(|(at, stride)| at * stride).sum())
    }

    /// The view with only these axes, the others held at 0.
    pub fn axes(&self, axes: impl Iterator<Item = usize>) -> Self {
        let (shape, strides) = axes.map(|axis| (self.shape[axis], self.strides[axis])).unzip();
        Self { shape, strides, ..self.clone() }
    }

    /// The view with a new axis of size 1 at `axis`.
    pub fn unsqueeze(mut self, axis: usize) -> Self {
        self.shape.insert(axis, 1);
        self.strides.insert(axis, 0);
        self
    }

    /// The same, with a scalar taken as one element along axis 0.
    pub fn with_an_axis(self) -> Self {
        if self.rank() == 0 { self.unsqueeze(0) } else { self }
    }

    /// The view of a vector that lies along an axis with `inner` axes after it.
    pub fn along(self, inner: usize) -> Self {
        (0..inner).fold(self, |vector, _| vector.unsqueeze(1))
    }

    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        let fits = broadcast(&[&self.shape, shape])? == shape;
        ensure!(fits, "{:?} does not broadcast to {shape:?}", self.shape);
        let mut strides = vec![0; shape.len() - self.rank()];
        strides.extend(
            self.shape.iter().zip(&self.strides).map(|(&n, &s)| if n == 1 { 0 } else { s }),
        );
        Ok(Self { shape: shape.to_vec(), strides, ..self.clone() })
    }
}

/// The shape that NumPy's rules give.
pub fn broadcast(shapes: &[&[usize]]) -> Result<Vec<usize>> {
    let mut result = vec![1; shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
    for shape in shapes {
        for (common, &size) in result.iter_mut().rev().zip(shape.iter().rev()) {
            ensure!(*common == size || *common == 1 || size == 1, "{shapes:?} do not broadcast");
            if size != 1 {
                *common = size;
            }
        }
    }
    Ok(result)
}

/// The coordinates of a row-major position.
pub fn coordinates(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut coordinates = vec![0; shape.len()];
    for (coordinate, size) in coordinates.iter_mut().zip(shape).rev() {
        (position, *coordinate) = (position / size, position % size);
    }
    coordinates
}

/// An axis that may count from the end.
pub fn resolve_axis(axis: isize, rank: usize) -> Result<usize> {
    let resolved = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) };
    resolved.filter(|&axis| axis < rank).with_context(|| format!("no axis {axis} at rank {rank}"))
}

/// `operands`, broadcast to one shape.
pub fn together<const N: usize>(operands: [Operand; N]) -> Result<[Operand; N]> {
    let shape = broadcast(&operands.each_ref().map(|operand| &operand.shape[..]))?;
    Ok(operands.map(|operand| operand.broadcast_to(&shape).expect("it is their common shape")))
}
