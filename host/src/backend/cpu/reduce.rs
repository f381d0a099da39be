//! One pass of a reduction on the CPU.

use rayon::prelude::*;
use warpsmith_device::dispatch::FloatType;
use warpsmith_kernels::reduce::{Max, Min, Reducer, Sum};

use super::line::{BLOCK, Line, TASK, narrow, vectorized};
use crate::plan::cpu_pieces::{FEWEST_COLUMNS, GROUP, piece_len, pieces};
use crate::problem::axes::{Lines, offset};
use crate::problem::reduce::{Fold, Goal, Partial};
use crate::{Float, Result};

/// `output` has an element for each piece of each of the `lines` of `input`.
pub(crate) fn pass<T: Float, U: Float>(
    input: &Partial<T>,
    lines: &Lines,
    goal: Goal,
    output: &mut Partial<U>,
) -> Result<()> {
    let pass = Pass {
        x: Line::of(&input.values),
        earlier_indices: input.indices.as_ref().map(|indices| indices.host()),
        lines,
        piece_len: piece_len(lines),
        pieces: pieces(lines),
    };
    pass.write_values(
        goal,
        U::FLOAT_TYPE,
        bytemuck::cast_slice_mut(output.values.view_mut()?.host_mut()),
    );
    if let Some(indices) = &mut output.indices {
        pass.write_indices(Line::of(&output.values), indices.view_mut()?.host_mut());
    }
    Ok(())
}

struct Pass<'a> {
    x: Line<'a>,
    earlier_indices: Option<&'a [i64]>,
    lines: &'a Lines,
    piece_len: usize,
    pieces: usize,
}

/// The piece behind one result.
struct Piece {
    /// The offset of its line.
    line: usize,
    /// Its first index along the line, and its length.
    start: usize,
    len: usize,
    /// Its position along the inner axis.
    column: usize,
}

impl Pass<'_> {
    fn write_values(&self, goal: Goal, float: FloatType, bytes: &mut [u8]) {
        let fold = match goal.fold {
            Fold::Sum => Self::fold::<Sum>,
            Fold::Max => Self::fold::<Max>,
            Fold::Min => Self::fold::<Min>,
        };
        let per_task = self.results_per_task();
        bytes.par_chunks_mut(per_task * float.size()).enumerate().for_each(|(task, bytes)| {
            let values = &mut [0.0; BLOCK][..bytes.len() / float.size()];
            fold(self, task * per_task, values);
            if let Some(divisor) = goal.divisor {
                self.divide(task * per_task, values, divisor);
            }
            narrow(values, float, bytes);
        });
    }

    /// Divides the sums from number `first` on, taking again in f64 any that may have overflowed.
    fn divide(&self, first: usize, sums: &mut [f32], divisor: f32) {
        for (result, sum) in (first..).zip(sums) {
            *sum /= divisor;
            if !sum.is_finite() {
                let piece = self.elements(&self.piece(result));
                let wide = piece.fold(&mut [0.0; BLOCK], 0.0, f64::from, |a, b| a + b);
                let mean = (wide / f64::from(divisor)) as f32;
                // The divisor and earlier passes are rounded, which could tip the mean over.
                *sum = if wide.is_finite() { mean.clamp(f32::MIN, f32::MAX) } else { mean };
            }
        }
    }

    /// Finds each of the `values` in its piece. They are elements, so rounding has not changed them.
    fn write_indices(&self, values: Line<'_>, indices: &mut [i64]) {
        let per_task = self.results_per_task();
        indices.par_chunks_mut(per_task).enumerate().for_each(|(task, indices)| {
            let (first, [mut wanted, mut buffer]) = (task * per_task, [[0.0; BLOCK]; 2]);
            let wanted = values.slice(first..first + indices.len()).widen(&mut wanted);
            for ((result, index), &value) in (first..).zip(indices).zip(wanted) {
                let piece = self.piece(result);
                let found = piece.start + find(self.elements(&piece), value, &mut buffer);
                *index = match self.earlier_indices {
                    Some(earlier) => earlier[piece.line + found * self.lines.along.stride],
                    None => found as i64,
                };
            }
        });
    }

    fn results_per_task(&self) -> usize {
        if self.lines.inner.len < FEWEST_COLUMNS {
            (TASK / self.piece_len).clamp(1, BLOCK)
        } else {
            BLOCK
        }
    }

    fn piece(&self, result: usize) -> Piece {
        let div_rem = |n: usize, d: usize| if d == 1 { (n, 0) } else { (n / d, n % d) };
        let Lines { outer, along, inner } = self.lines;
        let (rest, column) = div_rem(result, inner.len);
        let (position, number) = div_rem(rest, self.pieces);
        let start = number * self.piece_len;
        let line = offset(outer, position) + column * inner.stride;
        Piece { line, start, len: self.piece_len.min(along.len - start), column }
    }

    fn elements(&self, piece: &Piece) -> Line<'_> {
        let stride = self.lines.along.stride;
        self.x.at(piece.line + piece.start * stride, stride, piece.len)
    }

    /// Computes the results from number `first` on.
    fn fold<Op: Reducer>(&self, first: usize, values: &mut [f32]) {
        let mut buffer = [0.0; BLOCK];
        let mut done = 0;
        while done < values.len() {
            let piece = self.piece(first + done);
            if self.lines.inner.len < FEWEST_COLUMNS {
                values[done] =
                    self.elements(&piece).fold(&mut buffer, Op::IDENTITY, |x| x, Op::combine);
                done += 1;
            } else {
                let columns = (self.lines.inner.len - piece.column).min(values.len() - done);
                self.fold_columns::<Op>(&piece, &mut values[done..][..columns], &mut buffer);
                done += columns;
            }
        }
    }

    /// Folds `piece` and its neighbours along the inner axis, one for each of the `totals`.
    fn fold_columns<Op: Reducer>(&self, piece: &Piece, totals: &mut [f32], buffer: &mut [f32]) {
        let Lines { along, inner, .. } = self.lines;
        let absorb = |totals: &mut [f32], values: &[f32]| {
            totals.iter_mut().zip(values).for_each(|(total, &x)| *total = Op::combine(*total, x));
        };
        let group = &mut [0.0; BLOCK][..totals.len()];
        vectorized(
            #[inline(always)]
            || {
                totals.fill(Op::IDENTITY);
                for first in (0..piece.len).step_by(GROUP) {
                    group.fill(Op::IDENTITY);
                    for row in first..piece.len.min(first + GROUP) {
                        let start = piece.line + (piece.start + row) * along.stride;
                        absorb(group, self.x.at(start, inner.stride, totals.len()).widen(buffer));
                    }
                    absorb(totals, group);
                }
            },
        );
    }
}

/// The first index of `value`, which `line` holds. A line that holds a NaN reduces to one.
fn find(line: Line<'_>, value: f32, buffer: &mut [f32]) -> usize {
    let matches = |x: &f32| (*x == value) | x.is_nan();
    vectorized(
        #[inline(always)]
        || {
            for (number, block) in line.blocks().enumerate() {
                let block = block.widen(buffer);
                // With no early exit, this test vectorises.
                if block.iter().fold(false, |any, x| any | matches(x)) {
                    return number * BLOCK + block.iter().take_while(|x| !matches(x)).count();
                }
            }
            unreachable!("{value} came from this line")
        },
    )
}
