//! Sums, means, extrema and their positions.

use smallvec::SmallVec;
use warpsmith_device::with_float;

use crate::backend::{cpu, gpu};
use crate::plan::patch::Placement;
use crate::plan::reduce::{Pass, memory_order, plan};
use crate::problem::reduce::{Fold, Goal, Partial};
use crate::problem::scan::Scan;
use crate::tensor::{Dims, Layout, MAX_RANK};
use crate::{Bool, Element, Error, Float, Result, Tensor, f16};

/// Reductions.
///
/// Negative axes count from the end, and an empty list means every axis, as in PyTorch. The
/// `_keepdim` forms leave the reduced axes in the shape, with size 1.
///
/// ```
/// use warpsmith::{Device, Tensor};
///
/// let x = Tensor::from_slice(&Device::best()?, &[1.0f32, 5.0, 3.0, 4.0, 2.0, 6.0], [2, 3])?;
/// assert_eq!(x.sum([0])?.to_vec()?, [5.0, 7.0, 9.0]);
/// assert_eq!(x.mean([])?.item()?, 3.5);
/// assert_eq!(x.max_keepdim([-1])?.shape(), [2, 1]);
/// assert_eq!(x.argmax(1)?.to_vec()?, [1, 2]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
impl<T: Element> Tensor<T> {
    /// The sum over `axes`. Floats are accumulated in f32 and rounded once; other types give i64,
    /// which wraps around. A sum of nothing is 0.
    pub fn sum(&self, axes: impl AsRef<[isize]>) -> Result<Tensor<T::Total>> {
        Reduction::new("sum", self, axes.as_ref(), false)?.sum()
    }

    /// As [`sum`](Self::sum), keeping the axes.
    pub fn sum_keepdim(&self, axes: impl AsRef<[isize]>) -> Result<Tensor<T::Total>> {
        Reduction::new("sum", self, axes.as_ref(), true)?.sum()
    }

    /// The largest value over `axes`, or NaN where there is one. An empty axis is an error.
    pub fn max(&self, axes: impl AsRef<[isize]>) -> Result<Self> {
        Reduction::new("max", self, axes.as_ref(), false)?.extreme(Fold::Max)
    }

    /// As [`max`](Self::max), keeping the axes.
    pub fn max_keepdim(&self, axes: impl AsRef<[isize]>) -> Result<Self> {
        Reduction::new("max", self, axes.as_ref(), true)?.extreme(Fold::Max)
    }

    /// The smallest value over `axes`, or NaN where there is one. An empty axis is an error.
    pub fn min(&self, axes: impl AsRef<[isize]>) -> Result<Self> {
        Reduction::new("min", self, axes.as_ref(), false)?.extreme(Fold::Min)
    }

    /// As [`min`](Self::min), keeping the axes.
    pub fn min_keepdim(&self, axes: impl AsRef<[isize]>) -> Result<Self> {
        Reduction::new("min", self, axes.as_ref(), true)?.extreme(Fold::Min)
    }

    /// The index along `axis` of the first NaN, else of the first largest value. An empty axis is an
    /// error.
    pub fn argmax(&self, axis: isize) -> Result<Tensor<i64>> {
        Reduction::new("argmax", self, &[axis], false)?.position(Fold::Max)
    }

    /// As [`argmax`](Self::argmax), keeping the axis.
    pub fn argmax_keepdim(&self, axis: isize) -> Result<Tensor<i64>> {
        Reduction::new("argmax", self, &[axis], true)?.position(Fold::Max)
    }

    /// The index along `axis` of the first NaN, else of the first smallest value. An empty axis is
    /// an error.
    pub fn argmin(&self, axis: isize) -> Result<Tensor<i64>> {
        Reduction::new("argmin", self, &[axis], false)?.position(Fold::Min)
    }

    /// As [`argmin`](Self::argmin), keeping the axis.
    pub fn argmin_keepdim(&self, axis: isize) -> Result<Tensor<i64>> {
        Reduction::new("argmin", self, &[axis], true)?.position(Fold::Min)
    }
}

impl<T: Float> Tensor<T> {
    /// The mean over `axes`, rounded once, after the division. A mean of nothing is NaN.
    pub fn mean(&self, axes: impl AsRef<[isize]>) -> Result<Self> {
        Reduction::new("mean", self, axes.as_ref(), false)?.mean()
    }

    /// As [`mean`](Self::mean), keeping the axes.
    pub fn mean_keepdim(&self, axes: impl AsRef<[isize]>) -> Result<Self> {
        Reduction::new("mean", self, axes.as_ref(), true)?.mean()
    }
}

impl Tensor<Bool> {
    /// Whether any element over `axes` is true. Of nothing, none is.
    pub fn any(&self, axes: impl AsRef<[isize]>) -> Result<Self> {
        Reduction::new("any", self, axes.as_ref(), false)?.quantify(Fold::Max)
    }

    /// As [`any`](Self::any), keeping the axes.
    pub fn any_keepdim(&self, axes: impl AsRef<[isize]>) -> Result<Self> {
        Reduction::new("any", self, axes.as_ref(), true)?.quantify(Fold::Max)
    }

    /// Whether all the elements over `axes` are true. Of nothing, all are.
    pub fn all(&self, axes: impl AsRef<[isize]>) -> Result<Self> {
        Reduction::new("all", self, axes.as_ref(), false)?.quantify(Fold::Min)
    }

    /// As [`all`](Self::all), keeping the axes.
    pub fn all_keepdim(&self, axes: impl AsRef<[isize]>) -> Result<Self> {
        Reduction::new("all", self, axes.as_ref(), true)?.quantify(Fold::Min)
    }
}

/// A reduction whose axes have been checked.
pub(super) struct Reduction<'a, T> {
    op: &'static str,
    x: &'a Tensor<T>,
    reduced: SmallVec<[bool; MAX_RANK]>,
    shape: Dims,
}

impl<'a, T: Element> Reduction<'a, T> {
    pub fn new(op: &'static str, x: &'a Tensor<T>, axes: &[isize], keepdim: bool) -> Result<Self> {
        let layout = x.layout().with_an_axis()?;
        let mut reduced = SmallVec::from_elem(axes.is_empty(), layout.rank());
        for &axis in axes {
            if std::mem::replace(&mut reduced[layout.axis(op, axis)?], true) {
                let cause = format!("axes {axes:?} name an axis of shape {:?} twice", x.shape());
                return Err(Error::invalid(op, cause));
            }
        }
        let size = |(&size, &reduced): (&usize, &bool)| {
            if reduced { keepdim.then_some(1) } else { Some(size) }
        };
        let shape = x.shape().iter().zip(&reduced).filter_map(size).collect();
        Ok(Self { op, x, reduced, shape })
    }

    fn sum(&self) -> Result<Tensor<T::Total>> {
        match T::DTYPE.float_type() {
            _ if self.x.is_empty() => Tensor::zeros(self.x.device(), &self.shape),
            Some(float) => {
                with_float!(float, F => self.of(self.x.as_type::<F>()).values(Fold::Sum, None).map(Tensor::into_type))
            }
            None => self.totals(Fold::Sum),
        }
    }

    fn extreme(&self, fold: Fold) -> Result<Tensor<T>> {
        self.ensure_terms()?;
        match T::DTYPE.float_type() {
            _ if self.x.is_empty() => Tensor::zeros(self.x.device(), &self.shape),
            Some(float) => {
                with_float!(float, F => self.of(self.x.as_type::<F>()).values(fold, None).map(Tensor::into_type))
            }
            None => self.totals(fold)?.cast(),
        }
    }

    fn position(&self, fold: Fold) -> Result<Tensor<i64>> {
        self.ensure_terms()?;
        match T::DTYPE.float_type() {
            _ if self.x.is_empty() => Tensor::zeros(self.x.device(), &self.shape),
            Some(float) => with_float!(float, F => self.of(self.x.as_type::<F>()).indices(fold)),
            None => {
                let kept = self
                    .x
                    .shape()
                    .iter()
                    .zip(&self.reduced)
                    .map(|(&size, &reduced)| if reduced { 1 } else { size });
                let extremes = self.extreme(fold)?.reshape(Dims::from_iter(kept))?;
                self.of(&self.x.eq(&extremes)?.cast::<f16>()?).indices(Fold::Max)
            }
        }
    }

    /// The same reduction of another tensor of the same shape.
    fn of<'b, U>(&self, x: &'b Tensor<U>) -> Reduction<'b, U> {
        Reduction { op: self.op, x, reduced: self.reduced.clone(), shape: self.shape.clone() }
    }

    /// For integers and masks: the last results of a scan, once the reduced axes are neighbours.
    fn totals(&self, fold: Fold) -> Result<Tensor<T::Total>> {
        let first = self.reduced.iter().position(|&reduced| reduced).unwrap_or(0);
        let mut order: SmallVec<[isize; MAX_RANK]> = (0..self.reduced.len() as isize).collect();
        order[first..].sort_by_key(|&axis| !self.reduced[axis as usize]);
        let x = self.x.with_layout(self.x.layout().with_an_axis()?.permute(&order)?);
        let count = self.reduced.iter().filter(|&&reduced| reduced).count();
        x.scan(Scan::new(x.shape(), first..first + count, fold, false), &self.shape)
    }

    /// The elements behind each result.
    pub fn terms(&self) -> usize {
        self.x
            .shape()
            .iter()
            .zip(&self.reduced)
            .filter(|(_, reduced)| **reduced)
            .map(|(size, _)| size)
            .product()
    }

    fn ensure_terms(&self) -> Result<()> {
        if self.terms() == 0 {
            let cause = format!(
                "a reduced axis of shape {:?} is empty, so there is no value",
                self.x.shape()
            );
            return Err(Error::invalid(self.op, cause));
        }
        Ok(())
    }

    /// Puts the results, which come in the input's memory order, in row-major order.
    fn arrange<U: Element>(&self, results: Tensor<U>) -> Result<Tensor<U>> {
        if self.x.is_contiguous() {
            return Ok(results.with_layout(Layout::contiguous(self.op, &self.shape)?));
        }
        let mut shape = Dims::from_slice(self.x.shape());
        let mut strides = Dims::from_elem(0, shape.len());
        let mut stride = 1;
        for &axis in memory_order(self.x.layout()).iter().rev() {
            if self.reduced[axis] {
                shape[axis] = 1;
            }
            strides[axis] = stride;
            stride *= shape[axis];
        }
        results.as_strided(shape, strides, 0)?.contiguous()?.reshape(&self.shape)
    }
}

impl Reduction<'_, Bool> {
    fn quantify(&self, fold: Fold) -> Result<Tensor<Bool>> {
        match self.x.is_empty() {
            true => Tensor::full(self.x.device(), &self.shape, Bool::from(fold == Fold::Min)),
            false => self.extreme(fold),
        }
    }
}

impl<T: Float> Reduction<'_, T> {
    fn mean(&self) -> Result<Tensor<T>> {
        if self.x.is_empty() {
            return Tensor::full(self.x.device(), &self.shape, T::from_f32(f32::NAN));
        }
        self.values(Fold::Sum, Some(self.terms() as f32))
    }

    fn values(&self, fold: Fold, divisor: Option<f32>) -> Result<Tensor<T>> {
        self.arrange(self.run(Goal { fold, divisor, indexed: false })?.values)
    }

    fn indices(&self, fold: Fold) -> Result<Tensor<i64>> {
        let indices = self.run(Goal { fold, divisor: None, indexed: true })?.indices;
        self.arrange(indices.expect("the goal asked for indices"))
    }

    fn run(&self, goal: Goal) -> Result<Partial<T>> {
        let input = Partial { values: self.x.clone(), indices: None };
        let (placement, gpu) = (Placement::at::<T>(self.x.address()), self.x.device().gpu());
        finish(&input, &plan(self.x.layout(), &self.reduced, placement, gpu), goal)
    }
}

/// Runs the `passes` that are left, of which there is at least one.
fn finish<T: Float, U: Float>(
    input: &Partial<T>,
    passes: &[Pass],
    goal: Goal,
) -> Result<Partial<U>> {
    match passes {
        [last] => run_pass(input, last, goal),
        _ => {
            let share = goal.divisor.map(|_| passes[0].mean_divisor);
            let rest = goal.divisor.map(|divisor| divisor / passes[0].mean_divisor);
            let partial = run_pass(input, &passes[0], Goal { divisor: share, ..goal })?;
            finish::<f32, U>(&partial, &passes[1..], Goal { divisor: rest, ..goal })
        }
    }
}

fn run_pass<T: Float, U: Float>(input: &Partial<T>, pass: &Pass, goal: Goal) -> Result<Partial<U>> {
    let (device, len) = (input.values.device(), [pass.lines.count() * pass.pieces]);
    // SAFETY: the pass writes every value, and every index if there are any.
    let mut output = unsafe {
        let indices = if goal.indexed { Some(Tensor::uninit(device, len)?) } else { None };
        Partial { values: Tensor::uninit(device, len)?, indices }
    };
    match &pass.tiles {
        Some(tiles) => gpu::reduce::pass(input, tiles, goal, &mut output)?,
        None => cpu::reduce::pass(input, &pass.lines, goal, &mut output)?,
    }
    Ok(output)
}
