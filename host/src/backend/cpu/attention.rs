//! Attention on the CPU: blocks of rows walk through blocks of keys with a running softmax, as on a
//! GPU, so memory does not grow with the square of the length.

use std::ops::Range;

use rayon::prelude::*;
use warpsmith_device::Bool;
use warpsmith_device::dispatch::FloatType;
use warpsmith_device::math::exp2_approx;
use warpsmith_kernels::attention::Mask;

use super::gather::index_at;
use super::line::{Line, narrow, vectorized};
use super::product::{Matrix, Multiplication};
use crate::Result;
use crate::problem::Flaw;
use crate::problem::attention::Attending;
use crate::tensor::{Reading, Writing};

const BLOCK_ROWS: usize = 128;
const BLOCK_KEYS: usize = 256;

/// `out` is contiguous, as `[batch, key heads, queries, group, columns]`, and holds `float`.
pub(crate) fn run(call: &Attending, float: FloatType, out: &mut Writing) -> Result<()> {
    let row_bytes = call.v.shape()[3] * float.size();
    let problems = out.host_mut::<u8>().par_chunks_mut(call.rows() * row_bytes).enumerate();
    problems.try_for_each(|(number, out)| {
        let problem = Problem::new(call, number)?;
        out.par_chunks_mut(BLOCK_ROWS * row_bytes).enumerate().try_for_each(|(block, out)| {
            let first = block * BLOCK_ROWS;
            problem
                .attend(first..first + out.len() / row_bytes)
                .map(|results| narrow(&results, float, out))
        })
    })
}

/// One key head of one batch row.
struct Problem<'a> {
    call: &'a Attending<'a>,
    batch: usize,
    key_head: usize,
    length: usize,
}

impl<'a> Problem<'a> {
    fn new(call: &'a Attending, number: usize) -> Result<Self> {
        let (batch, key_head) = (number / call.k.shape()[1], number % call.k.shape()[1]);
        let length = call
            .lengths
            .as_ref()
            .map_or(call.keys as i64, |lengths| index_at(lengths)(offset(lengths, &[batch])));
        let (limit, flaw) = call.length_rule();
        match length as usize {
            given if given < limit => {
                Ok(Self { call, batch, key_head, length: given + call.length_lead })
            }
            _ => Err(flaw.error(length)),
        }
    }

    fn attend(&self, rows: Range<usize>) -> Result<Vec<f32>> {
        let (Attending { q, k, v, scoring, .. }, count) = (self.call, rows.len());
        let (depth, columns) = (q.shape()[3], v.shape()[3]);
        let queries = widened(q, rows.clone().map(|row| Ok(self.locate(row))))?;
        let (mut sums, mut peaks, mut totals) =
            (vec![0.0; count * columns], vec![f32::MIN; count], vec![0.0; count]);
        let (all_keys, mut scores) =
            (self.seen(rows.start).start..self.seen(rows.end - 1).end, Vec::new());

        for first in all_keys.clone().step_by(BLOCK_KEYS) {
            let keys = first..all_keys.end.min(first + BLOCK_KEYS);
            let (places, len) = (keys.clone().map(|key| self.place(key)), keys.len());
            scores.resize(count * len, 0.0);
            multiply(
                [count, len, depth],
                &mut scores,
                &queries,
                (&widened(k, places.clone())?, [1, depth]),
                false,
            );
            for (i, scores) in scores.chunks_mut(len).enumerate() {
                self.score(rows.start + i, &keys, scores);
                let shrink = absorb(scores, scoring.gain(), &mut peaks[i], &mut totals[i]);
                sums[i * columns..][..columns].iter_mut().for_each(|sum| *sum *= shrink);
            }
            multiply(
                [count, columns, len],
                &mut sums,
                &scores,
                (&widened(v, places)?, [columns, 1]),
                true,
            );
        }
        for (sums, total) in sums.chunks_mut(columns).zip(totals) {
            sums.iter_mut().for_each(|sum| *sum = if total == 0.0 { 0.0 } else { *sum / total });
        }
        Ok(sums)
    }

    /// The batch row, the head and the query of a row.
    fn locate(&self, row: usize) -> [usize; 3] {
        let group = self.call.group();
        [self.batch, self.key_head * group + row % group, row / group]
    }

    fn seen(&self, row: usize) -> Range<usize> {
        let position = self.length as i32 - (self.call.q.shape()[2] - self.locate(row)[2]) as i32;
        let keys = self.call.sight.keys(position, self.length as i32);
        keys.start as usize..keys.end.max(0) as usize
    }

    /// Where a key lies in the cache.
    fn place(&self, key: usize) -> Result<[usize; 3]> {
        let (Some(table), &[blocks, _, block_len, _]) = (&self.call.table, self.call.k.shape())
        else {
            return Ok([self.batch, self.key_head, key]);
        };
        match index_at(table)(offset(table, &[self.batch, key / block_len])) {
            block if block as usize >= blocks => Err(Flaw::Block.error(block)),
            block => Ok([block as usize, self.key_head, key % block_len]),
        }
    }

    /// Turns one row's products with `keys` into scores.
    fn score(&self, row: usize, keys: &Range<usize>, products: &mut [f32]) {
        let scoring = self.call.scoring;
        if !scoring.is_plain {
            vectorized(
                #[inline(always)]
                || products.iter_mut().for_each(|product| *product = scoring.score(*product)),
            );
        }
        if let Some(mask) = &self.call.mask {
            let step = mask.layout.strides()[3];
            let (first, terms) = (
                offset(mask, &self.locate(row)) + keys.start * step,
                &mut [0.0; BLOCK_KEYS][..keys.len()],
            );
            match Line::of_erased(mask) {
                Some(line) => line.at(first, step, keys.len()).widen_into(terms),
                None => (0..).zip(&mut *terms).for_each(|(i, term)| {
                    *term = Mask::term(mask.host::<Bool>()[first + i * step])
                }),
            }
            products
                .iter_mut()
                .zip(terms)
                .for_each(|(score, term)| *score = Mask::masked(*score, *term));
        }
        let seen = self.seen(row);
        let [start, end] =
            [seen.start, seen.end].map(|key| key.clamp(keys.start, keys.end) - keys.start);
        products[..start].fill(f32::NEG_INFINITY);
        products[end..].fill(f32::NEG_INFINITY);
    }
}

/// Turns `scores` into weights, and gives the factor by which the row's earlier weights shrink.
fn absorb(scores: &mut [f32], gain: f32, peak: &mut f32, total: &mut f32) -> f32 {
    const LANES: usize = 16;
    let (old, mut peaks, mut sums) = (*peak, [*peak; LANES], [0.0; LANES]);
    vectorized(
        #[inline(always)]
        || {
            // The comparison skips a NaN, which reaches the results through the sum instead.
            for scores in scores.chunks(LANES) {
                peaks
                    .iter_mut()
                    .zip(scores)
                    .for_each(|(peak, &score)| *peak = if score > *peak { score } else { *peak });
            }
            let new = peaks.into_iter().fold(old, f32::max);
            scores.iter_mut().for_each(|score| *score = exp2_approx((*score - new) * gain));
            for weights in scores.chunks(LANES) {
                sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += weight);
            }
            let shrink = exp2_approx((old - new) * gain);
            (*peak, *total) = (new, *total * shrink + sums.iter().sum::<f32>());
            shrink
        },
    )
}

fn offset(tensor: &Reading, index: &[usize]) -> usize {
    index.iter().zip(tensor.layout.strides()).map(|(index, stride)| index * stride).sum()
}

/// Some rows of a tensor of floats, one after another.
fn widened(
    tensor: &Reading,
    rows: impl ExactSizeIterator<Item = Result<[usize; 3]>>,
) -> Result<Vec<f32>> {
    let (all, len) = (Line::of_erased(tensor).expect("it holds floats"), tensor.shape()[3]);
    let mut values = vec![0.0; rows.len() * len];
    for (row, values) in rows.zip(values.chunks_mut(len)) {
        all.at(offset(tensor, &row?), tensor.layout.strides()[3], len).widen_into(values);
    }
    Ok(values)
}

/// `out` and `lhs` are contiguous, and `rhs` comes with its strides.
fn multiply(
    sizes: [usize; 3],
    out: &mut [f32],
    lhs: &[f32],
    (rhs, strides): (&[f32], [usize; 2]),
    accumulates: bool,
) {
    let [m, n, k] = sizes;
    assert_eq!([out.len(), lhs.len(), rhs.len()], [m * n, m * k, k * n]);
    let (out, lhs, rhs) = (
        Matrix(out.as_mut_ptr(), [n, 1]),
        Matrix(lhs.as_ptr(), [k, 1]),
        Matrix(rhs.as_ptr(), strides),
    );
    // SAFETY: each matrix is all of its slice, and `out` is borrowed mutably.
    unsafe { Multiplication { sizes, out, lhs, rhs, accumulates, parallel: false }.run() }
}
