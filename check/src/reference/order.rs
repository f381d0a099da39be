//! Operations that depend on the order of a line: running sums and sorts.

use std::sync::OnceLock;

use anyhow::{Result, ensure};

use super::Reference;
use super::operand::{Operand, resolve_axis};
use super::scalar::{Estimate, pow2};
use crate::Case;
use crate::array::element_count;

/// The input, its axis, and its shape.
fn along_axis(case: &Case) -> Result<(Operand, usize, Vec<usize>)> {
    let x = Operand::of(case, "x")?;
    let (shape, x) = (x.shape.clone(), x.with_an_axis());
    let axis = resolve_axis(case.option("axis")?.unwrap_or(-1), x.rank())?;
    Ok((x, axis, shape))
}

/// An element of a result whose lines, of `len` each, `compute` makes from those of `x`, once.
fn by_lines<V: Copy + Send + Sync>(
    x: Operand,
    axis: usize,
    len: usize,
    compute: impl Fn(Vec<f64>) -> Vec<V> + Sync,
) -> impl Fn(usize) -> V + Sync {
    let (starts, inner) =
        (x.axes((0..x.rank()).filter(|&a| a != axis)), element_count(&x.shape[axis + 1..]));
    let lines: Vec<OnceLock<Vec<V>>> =
        (0..if len == 0 { 0 } else { starts.len() }).map(|_| OnceLock::new()).collect();
    move |position| {
        let line = position / inner / len * inner + position % inner;
        let values =
            (0..x.shape[axis]).map(|i| x.load(starts.distance(line) + i * x.strides[axis]));
        lines[line].get_or_init(|| compute(values.collect()))[position / inner % len]
    }
}

pub fn cumsum(case: &Case) -> Result<Reference> {
    let ((x, axis, shape), dtype) = (along_axis(case)?, case.output_dtype()?);
    let (len, is_exact) = (x.shape[axis], x.dtype().float_type().is_none());
    let sums = by_lines(x, axis, len, |line| {
        let add = |sum: &mut Estimate, x: &f64| {
            *sum = Estimate { value: sum.value + x, slack: sum.slack + x.abs() * pow2(-20) };
            Some(*sum)
        };
        line.iter().scan(Estimate { value: 0.0, slack: 0.0 }, add).collect()
    });
    let reference = match is_exact {
        true => Reference::exact(dtype, shape, move |i| sums(i).value),
        false => Reference::rounded(dtype, shape, sums),
    };
    Ok(reference?.costing(len))
}

pub fn sort(case: &Case) -> Result<Reference> {
    let (x, axis, mut shape) = along_axis(case)?;
    let (len, wants_indices) = (x.shape[axis], case.returns_other()?);
    let kept = case.option("k")?.unwrap_or(len);
    let descending = if case.op() == "topk" {
        case.option("largest")?.unwrap_or(true)
    } else {
        case.flag("descending")?
    };
    ensure!(kept <= len, "k exceeds the axis");
    if kept != len {
        shape.clone_from(&x.shape);
        shape[axis] = kept;
    }
    let sorted = by_lines(x, axis, kept, move |line| {
        let mut order: Vec<usize> = (0..len).collect();
        order.sort_by(|&i, &j| {
            let [a, b] = if descending { [line[j], line[i]] } else { [line[i], line[j]] };
            a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
        });
        order[..kept].iter().map(|&i| if wants_indices { i as f64 } else { line[i] }).collect()
    });
    Ok(Reference::exact(case.output_dtype()?, shape, sorted)?.costing(len))
}
