//! Matmul under NumPy's rules.

use anyhow::{Result, ensure};
use warpsmith::DType::{BF16, F16, F32};

use super::Reference;
use super::epilogue::{Dot, Epilogue};
use super::operand::{Operand, broadcast};
use super::scalar::{Estimate, pow2};
use crate::Case;

/// What the rows of the lhs may pass through first.
struct RmsNorm {
    weight: Operand,
    eps: f64,
}

impl RmsNorm {
    fn of(case: &Case, lhs: &Operand) -> Result<Option<Self>> {
        let eps = case.option("eps")?;
        let Some(weight) = Operand::optional(case, "norm_weight", &[lhs.dtype()])? else {
            ensure!(eps.is_none(), "`eps` needs a `norm_weight`");
            return Ok(None);
        };
        ensure!(weight.shape == lhs.shape[lhs.rank() - 1..], "`norm_weight` needs K values");
        Ok(Some(Self { weight, eps: eps.unwrap_or(1e-5) }))
    }

    /// As a separate call would: within the norm's bound, and rounded to the row's type.
    fn apply(&self, row: impl Iterator<Item = f64> + Clone) -> impl Iterator<Item = Estimate> {
        let mean = |f: fn(f64) -> f64| row.clone().map(f).sum::<f64>() / self.weight.len() as f64;
        let (deviation, spread) = ((mean(|x| x * x) + self.eps).sqrt(), mean(f64::abs));
        row.enumerate().map(move |(j, x)| {
            let gain = self.weight.at(j) / deviation;
            let slack = (x.abs() + spread) * gain.abs() * pow2(-20);
            Estimate { value: x * gain, slack }.stored(self.weight.dtype())
        })
    }
}

pub fn matmul(case: &Case) -> Result<Reference> {
    let lhs = Operand::float(case, "lhs")?;
    let weights = if lhs.dtype() == F32 { &[F32, F16, BF16][..] } else { &[lhs.dtype()] };
    let rhs = Operand::typed(case, "rhs", weights)?;
    let up = Operand::optional(case, "up", &[rhs.dtype()])?;
    ensure!(up.as_ref().is_none_or(|up| up.shape == rhs.shape), "`up` has other sizes");
    ensure!(lhs.rank() > 0 && rhs.rank() > 0, "a scalar is not a matrix");
    let (has_rows, has_columns) = (lhs.rank() > 1, rhs.rank() > 1);
    let lhs = if has_rows { lhs } else { lhs.unsqueeze(0) };
    let as_matrix = |rhs: Operand| if has_columns { rhs } else { rhs.unsqueeze(1) };
    let (rhs, up) = (as_matrix(rhs), up.map(as_matrix));
    let (lhs_batch, lhs_matrix) = lhs.shape.split_at(lhs.rank() - 2);
    let (rhs_batch, rhs_matrix) = rhs.shape.split_at(rhs.rank() - 2);
    let (m, k, n) = (lhs_matrix[0], lhs_matrix[1], rhs_matrix[1]);
    ensure!(k == rhs_matrix[0], "the inner sizes differ");
    let norm = RmsNorm::of(case, &lhs)?;

    let batch = broadcast(&[lhs_batch, rhs_batch])?;
    let lhs = lhs.broadcast_to(&[&batch, lhs_matrix].concat())?;
    let (rows, lhs_step) = (lhs.axes(0..=batch.len()), lhs.strides[batch.len() + 1]);
    // A right side's columns, and the step along one.
    let columns = |right: &Operand| -> Result<_> {
        let right = right.broadcast_to(&[&batch, rhs_matrix].concat())?;
        Ok((right.axes((0..batch.len()).chain([batch.len() + 1])), right.strides[batch.len()]))
    };
    let (rhs, up) = (columns(&rhs)?, up.as_ref().map(columns).transpose()?);

    let mut shape = batch;
    shape.extend(has_rows.then_some(m));
    shape.extend(has_columns.then_some(n));
    let epilogue = Epilogue::new(case, &shape, 0)?;
    Reference::rounded(case.output_dtype()?, shape, move |i| {
        let dot = |(columns, step): &(Operand, usize)| {
            let (row, column) = (rows.distance(i / n), columns.distance(i / n / m * n + i % n));
            let left = (0..k).map(|j| lhs.load(row + j * lhs_step));
            let right = (0..k).map(|j| columns.load(column + j * step));
            match &norm {
                None => left.zip(right).fold(Dot::default(), |dot, (a, b)| dot.plus(a * b)),
                Some(norm) => norm
                    .apply(left)
                    .zip(right)
                    .fold(Dot::default(), |dot, (a, b)| dot.plus_estimate(a, b)),
            }
        };
        epilogue.apply_gated(i, dot(&rhs), up.as_ref().map(dot))
    })
    .map(|reference| reference.costing(k))
}
