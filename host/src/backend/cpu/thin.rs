//! A few rows times a matrix of halves. Its elements are widened on their way to the multiplier, for
//! a widened copy would cost several times the product.

use rayon::prelude::*;
use warpsmith_device::math::fma;

use super::line::{BLOCK, Line, TASK, vectorized};

/// With more rows, the `gemm` crate's kernels make up for the copy.
pub(super) const MOST_ROWS: usize = 8;

/// The matrix, from its first element, as N lines of K.
#[derive(Clone, Copy)]
pub(super) struct Weights<'a> {
    pub first: Line<'a>,
    pub sizes: [usize; 2],
    pub strides: [usize; 2],
}

/// Writes the transposed product, `[N, rows]`, of the contiguous rows in `lhs`.
pub(super) fn multiply(lhs: &[f32], weights: Weights, sums: &mut [f32]) {
    let ([_, k], [across, deep]) = (weights.sizes, weights.strides);
    let (rows, is_by_lines) = (lhs.len() / k, deep <= across);
    let columns = if is_by_lines { TASK.div_ceil(k) } else { BLOCK / 2 };
    sums.par_chunks_mut(columns * rows).enumerate().for_each(|(task, sums)| {
        let part = Weights { first: weights.first.at(task * columns * across, 1, 0), ..weights };
        vectorized(
            #[inline(always)]
            || if is_by_lines { by_lines(lhs, part, sums) } else { by_columns(lhs, part, sums) },
        );
    });
}

/// Where K lies together: a dot product for each sum.
#[inline(always)]
fn by_lines(lhs: &[f32], Weights { first, sizes: [_, k], strides }: Weights, sums: &mut [f32]) {
    let buffer = &mut [0.0; BLOCK];
    for (column, sums) in sums.chunks_mut(lhs.len() / k).enumerate() {
        sums.fill(0.0);
        for (number, block) in first.at(column * strides[0], strides[1], k).blocks().enumerate() {
            let values = block.widen(buffer);
            for (sum, row) in sums.iter_mut().zip(lhs.chunks(k)) {
                *sum += dot(&row[number * BLOCK..][..block.len], values);
            }
        }
    }
}

/// The sum of the products of two slices of one length.
#[inline(always)]
fn dot(a: &[f32], b: &[f32]) -> f32 {
    const LANES: usize = 32;
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        (0..LANES).for_each(|i| lanes[i] = fma(a[i], b[i], lanes[i]));
    }
    let tail: f32 = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    tail + total(lanes)
}

/// Adds by halves. Seeing through to these narrow steps, the compiler would narrow its caller too.
#[inline(always)]
pub(super) fn total(lanes: [f32; 32]) -> f32 {
    let mut lanes = std::hint::black_box(lanes);
    for half in [16, 8, 4, 2, 1] {
        (0..half).for_each(|i| lanes[i] += lanes[i + half]);
    }
    lanes[0]
}

/// Where N lies together: each step of K adds to all the sums of up to [`BLOCK`] columns.
#[inline(always)]
fn by_columns(lhs: &[f32], Weights { first, sizes: [_, k], strides }: Weights, sums: &mut [f32]) {
    /// The steps that are summed apart, which keeps every chain of roundings short.
    const STRETCH: usize = 128;
    let rows = lhs.len() / k;
    let (columns, buffer) = (sums.len() / rows, &mut [0.0; BLOCK]);
    sums.fill(0.0);
    for start in (0..k).step_by(STRETCH) {
        let mut parts = [[0.0; BLOCK / 2]; MOST_ROWS];
        for step in start..k.min(start + STRETCH) {
            let values = first.at(step * strides[1], strides[0], columns).widen(buffer);
            for (parts, row) in parts.iter_mut().zip(lhs.chunks(k)) {
                let factor = row[step];
                parts
                    .iter_mut()
                    .zip(values)
                    .for_each(|(part, &value)| *part = fma(factor, value, *part));
            }
        }
        for (column, sums) in sums.chunks_mut(rows).enumerate() {
            sums.iter_mut().zip(&parts).for_each(|(sum, parts)| *sum += parts[column]);
        }
    }
}
