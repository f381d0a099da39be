//! Reductions, and the operations that normalise each row by one.

use std::sync::OnceLock;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use warpsmith::DType;

use super::Reference;
use super::operand::{Operand, resolve_axis};
use super::scalar::{Estimate, TINY, pow2};
use crate::array::element_count;
use crate::{Array, Case, FLOATS};

/// With more rows than this, they are short or the result is only sampled.
const MAX_CACHED_ROWS: usize = 1 << 22;

/// An input split into rows: the elements that one reduction visits.
struct Rows {
    /// The first element of each row.
    starts: Operand,
    /// The first row.
    row: Operand,
    /// The input's shape with 1 in place of each reduced axis.
    kept_shape: Vec<usize>,
    /// How many elements lie between neighbours along the last reduced axis, in row-major order.
    inner: usize,
}

impl Rows {
    fn new(x: &Operand, axes: &[isize]) -> Result<Self> {
        // As in PyTorch, a scalar has an axis 0.
        let mut reduced = vec![false; x.rank().max(1)];
        for &axis in axes {
            let axis = resolve_axis(axis, reduced.len())?;
            ensure!(!std::mem::replace(&mut reduced[axis], true), "axis {axis} is named twice");
        }
        let all = || 0..x.rank();
        let last = reduced.iter().rposition(|&is_reduced| is_reduced).unwrap_or(0);
        Ok(Self {
            starts: x.axes(all().filter(|&axis| !reduced[axis])),
            row: x.axes(all().filter(|&axis| reduced[axis])),
            kept_shape: all().map(|axis| if reduced[axis] { 1 } else { x.shape[axis] }).collect(),
            inner: element_count(x.shape.get(last + 1..).unwrap_or_default()),
        })
    }

    fn element(&self, row: usize) -> impl Fn(usize) -> f64 {
        let start = self.starts.distance(row);
        move |column| self.row.load(start + self.row.distance(column))
    }

    fn values(&self, row: usize) -> impl Iterator<Item = f64> {
        (0..self.row.len()).map(self.element(row))
    }

    fn mean(&self, row: usize, f: impl Fn(f64) -> f64) -> f64 {
        self.values(row).map(f).sum::<f64>() / self.row.len() as f64
    }

    /// For rows along one axis: the statistics of the row that holds an element, computed once.
    fn statistics<S: Copy + Send + Sync, F: Fn(&Self, usize) -> S + Sync>(
        self,
        compute: F,
    ) -> impl Fn(usize) -> S + Sync {
        let rows = self.starts.len().min(MAX_CACHED_ROWS);
        let cache: Vec<OnceLock<S>> = (0..rows).map(|_| OnceLock::new()).collect();
        move |position| {
            let row = position / self.inner / self.row.len() * self.inner + position % self.inner;
            let compute = || compute(&self, row);
            cache.get(row).map_or_else(compute, |cached| *cached.get_or_init(compute))
        }
    }
}

pub fn reduce(case: &Case) -> Result<Reference> {
    let x = Operand::typed(
        case,
        "x",
        match case.op() {
            "mean" | "var" => &FLOATS,
            "any" | "all" => &[DType::Bool],
            _ => &DType::ALL,
        },
    )?;
    let rows = Rows::new(&x, &case.reduced_axes(x.rank())?)?;
    let shape = if case.flag("keepdim")? { &rows.kept_shape } else { &rows.starts.shape }.clone();
    let (dtype, len) = (case.output_dtype()?, rows.row.len());
    match case.op() {
        "any" => {
            return Reference::exact(dtype, shape, move |row| {
                rows.values(row).any(|x| x != 0.0).into()
            });
        }
        "all" => {
            return Reference::exact(dtype, shape, move |row| {
                rows.values(row).all(|x| x != 0.0).into()
            });
        }
        "sum" if !FLOATS.contains(&x.dtype()) => {
            return Reference::exact(dtype, shape, move |row| rows.values(row).sum());
        }
        "var" => return variance(case, rows, shape),
        _ => {}
    }
    if matches!(case.op(), "sum" | "mean") {
        let divisor = if case.op() == "mean" { len as f64 } else { 1.0 };
        return Reference::rounded(dtype, shape, move |row| {
            let terms = (0..len).into_par_iter().with_min_len(1 << 16).map(rows.element(row));
            let (sum, mass) =
                terms.map(|x| (x, x.abs())).reduce(|| (0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
            Estimate { value: sum / divisor, slack: mass / divisor * pow2(-20) }
        });
    }
    ensure!(len > 0, "there is no {} of nothing", case.op());
    let sign = if case.op().ends_with("max") { 1.0 } else { -1.0 };
    let extreme = move |rows: &Rows, row| {
        let pick = |a: f64, b: f64| if a.is_nan() || sign * a > sign * b { a } else { b };
        rows.values(row).reduce(pick).unwrap_or(f64::NAN)
    };
    if !case.gives_positions() {
        return Reference::exact(dtype, shape, move |row| extreme(&rows, row));
    }
    Reference::exact(DType::I64, shape, move |row| {
        let extreme = extreme(&rows, row);
        rows.values(row).take_while(|&x| x != extreme && !x.is_nan()).count() as f64
    })
}

fn variance(case: &Case, rows: Rows, shape: Vec<usize>) -> Result<Reference> {
    let (len, correction) = (rows.row.len(), case.option("correction")?.unwrap_or(1));
    let reference = Reference::rounded(case.output_dtype()?, shape, move |row| {
        let first = rows.values(row).next().unwrap_or(0.0);
        let rest = rows.mean(row, |x| x - first);
        let value = rows.mean(row, |x| (x - first - rest).powi(2)) * len as f64
            / len.saturating_sub(correction) as f64;
        Estimate { value, slack: value * pow2(-19) + TINY }
    });
    Ok(reference?.costing(len))
}

pub fn softmax(case: &Case) -> Result<Reference> {
    let x = Operand::float(case, "x")?;
    let statistics =
        Rows::new(&x, &[case.option("axis")?.unwrap_or(-1)])?.statistics(|rows, row| {
            let max = rows.values(row).fold(f64::NEG_INFINITY, f64::max);
            (max, rows.values(row).map(|x| (x - max).exp()).sum::<f64>())
        });
    let logarithm = case.op() == "log_softmax";
    Reference::rounded(case.output_dtype()?, x.shape.clone(), move |i| {
        let (max, total) = statistics(i);
        let distance = max - x.at(i);
        if logarithm {
            let value = -distance - total.ln();
            return Estimate { value, slack: (8.0 + value.abs()) * pow2(-22) };
        }
        let value = (-distance).exp() / total;
        Estimate { value, slack: value * (8.0 + distance.min(200.0)) * pow2(-22) + TINY }
    })
}

/// `x`, or with a residual their sum, rounded.
fn norm_input(case: &Case) -> Result<Operand> {
    let x = Operand::float(case, "x")?;
    let Some(residual) = Operand::optional(case, "residual", &[x.dtype()])? else { return Ok(x) };
    ensure!(residual.shape == x.shape, "the residual has another shape");
    let sums = (0..x.len()).map(|i| f64::from(x.at(i) as f32 + residual.at(i) as f32));
    Operand::of(&Case::new("add").input("x", Array::new(x.dtype(), &x.shape, sums)), "x")
}

pub fn norm(case: &Case) -> Result<Reference> {
    let x = norm_input(case)?;
    if case.returns_other()? {
        return Reference::exact(case.output_dtype()?, x.shape.clone(), move |i| x.at(i));
    }
    let axis = case.option("axis")?.unwrap_or(-1);
    let inner_axes = x.rank().saturating_sub(1 + resolve_axis(axis, x.rank().max(1))?);
    let parameter = |name| {
        Operand::optional(case, name, &[x.dtype(), DType::F32])?
            .map(|p| if p.rank() == 1 { p.along(inner_axes) } else { p }.broadcast_to(&x.shape))
            .transpose()
    };
    let (weight, bias) = (parameter("weight")?, parameter("bias")?);
    let (centred, eps) = (case.op() == "layer_norm", case.number("eps", 1e-5)?);
    let statistics = Rows::new(&x, &[axis])?.statistics(move |rows, row| {
        // In two parts, for even f64 rounds the mean of a long row that hardly varies.
        let first = if centred { rows.element(row)(0) } else { 0.0 };
        let rest = if centred { rows.mean(row, |x| x - first) } else { 0.0 };
        let deviation = (rows.mean(row, |x| (x - first - rest).powi(2)) + eps).sqrt();
        (first, rest, deviation, rows.mean(row, |x| (x - first - rest).abs()))
    });
    Reference::rounded(case.output_dtype()?, x.shape.clone(), move |i| {
        let (first, rest, deviation, spread) = statistics(i);
        let distance = x.at(i) - first - rest;
        let gain = weight.as_ref().map_or(1.0, |weight| weight.at(i)) / deviation;
        let bias = bias.as_ref().map_or(0.0, |bias| bias.at(i));
        let mass = (distance.abs() + spread) * gain.abs() + bias.abs();
        Estimate { value: distance * gain + bias, slack: mass * pow2(-20) }
    })
}
