//! Quantised weights as floats, and as a factor.

use anyhow::{Result, ensure};
use warpsmith::DType;

use super::epilogue::{Dot, Epilogue};
use super::operand::Operand;
use super::{BlockFormat, Reference};
use crate::array::round;
use crate::{Case, FLOATS};

/// With more rows than this, a product rounds the weights to the type of its other factor.
const MOST_EXACT_ROWS: usize = 32;

/// An input of bytes, whose last axis is a row of blocks.
struct Weights {
    bytes: Operand,
    format: BlockFormat,
    row_bytes: usize,
    shape: Vec<usize>,
}

impl Weights {
    fn of(case: &Case, name: &str) -> Result<Self> {
        let (bytes, format) = (Operand::typed(case, name, &[DType::U8])?, case.block_format()?);
        let mut shape = bytes.shape.clone();
        let row_bytes = shape.pop().unwrap_or(1);
        ensure!(row_bytes.is_multiple_of(format.bytes), "a row is not whole blocks");
        shape.push(row_bytes / format.bytes * format.weights);
        Ok(Self { bytes, format, row_bytes, shape })
    }

    fn get(&self, row: usize, column: usize) -> f64 {
        let first = self.bytes.distance(row * self.row_bytes);
        let step = self.bytes.strides[self.bytes.rank() - 1];
        self.format.weight(|at| self.bytes.load(first + at * step) as u8, column).into()
    }
}

pub fn dequantize(case: &Case) -> Result<Reference> {
    let (weights, dtype) = (Weights::of(case, "blocks")?, case.output_dtype()?);
    ensure!(FLOATS.contains(&dtype), "weights become floats");
    let len = weights.shape[weights.shape.len() - 1];
    if !case.inputs.contains_key("indices") {
        return Reference::exact(dtype, weights.shape.clone(), move |i| {
            weights.get(i / len, i % len)
        });
    }
    ensure!(weights.shape.len() == 2, "rows are taken from a matrix");
    let indices = Operand::indices(case, "indices", weights.shape[0])?;
    let shape = [&indices.shape[..], &[len]].concat();
    Reference::exact(dtype, shape, move |i| weights.get(indices.at(i / len) as usize, i % len))
}

pub fn matmul(case: &Case) -> Result<Reference> {
    let (x, weights) = (Operand::float(case, "x")?, Weights::of(case, "blocks")?);
    let up = case.inputs.contains_key("up").then(|| Weights::of(case, "up")).transpose()?;
    ensure!(weights.shape.len() == 2, "the weights are not a matrix");
    ensure!(up.as_ref().is_none_or(|up| up.shape == weights.shape), "`up` has other sizes");
    let (n, k) = (weights.shape[0], weights.shape[1]);
    ensure!(x.shape.last() == Some(&k), "the inner sizes differ");

    let shape = [&x.shape[..x.rank() - 1], &[n]].concat();
    let epilogue = Epilogue::new(case, &shape, 0)?;
    let held_as = if x.len() > MOST_EXACT_ROWS * k { x.dtype() } else { DType::F32 };
    Reference::rounded(case.output_dtype()?, shape, move |i| {
        let dot = |weights: &Weights| {
            let products =
                (0..k).map(|j| x.at(i / n * k + j) * round(weights.get(i % n, j), held_as));
            products.fold(Dot::default(), Dot::plus)
        };
        epilogue.apply_gated(i, dot(&weights), up.as_ref().map(dot))
    })
    .map(|reference| reference.costing(16 * k))
}
