//! Random tensors and tokens on the CPU, by the kernels' own code.

use std::mem::replace;

use rayon::prelude::*;
use warpsmith_device::Float;
use warpsmith_kernels::random::{Distribution, Logits, Sampling, Strand, Stream, Summary, draw};

use super::line::{TASK, vectorized};
use crate::Result;
use crate::problem::Flaw;
use crate::tensor::{Reading, Writing};

pub(crate) fn noise<T: Float>(state: &Reading, distribution: Distribution, y: &mut Writing) {
    let stream = Stream(state.host()[0]);
    y.host_mut::<T>().par_chunks_mut(TASK).enumerate().for_each(|(task, y)| {
        vectorized(
            #[inline(always)]
            || {
                for (position, y) in (task * TASK / 4..).zip(y.chunks_mut(4)) {
                    y.copy_from_slice(&stream.samples(distribution, position as u64)[..y.len()]);
                }
            },
        );
    });
}

/// `logits` of `T` and their `names` are contiguous, with a row for each element of `y`.
pub(crate) fn sample<T: Float>(
    state: &Reading,
    logits: &Reading,
    names: Option<&Reading>,
    how: Sampling,
    y: &mut Writing,
) -> Result<()> {
    let (stream, tokens) = (Stream(state.host()[0]), logits.layout.len() / y.layout.len());
    let names = names.map(Reading::host::<i64>);
    let rows = logits.host::<T>().par_chunks(tokens).zip(y.host_mut::<i64>()).enumerate();
    rows.try_for_each(|(row, (logits, y))| {
        let token = draw(&mut Row(logits), how, stream, (row * tokens) as u64)
            .ok_or_else(|| Flaw::Logits.error(row as i64 + 1))?;
        *y = names.map_or(token.into(), |names| names[row * tokens + token as usize]);
        Ok(())
    })
}

struct Row<'a, T>(&'a [T]);

impl<T: Float> Logits for Row<'_, T> {
    fn summarise<S: Summary>(&mut self, summary: impl Fn(&Strand) -> S) -> S {
        const RUN_STRANDS: usize = 1024;
        let logit = |token: u32| self.0.get(token as usize).map_or(f32::NONE, |x| x.to_f32());
        let firsts = (0..).map(Strand::first_token);
        vectorized(
            #[inline(always)]
            || {
                // Two levels keep the rounding of a long row's mass as small as on a GPU.
                let (mut row, mut run) = (S::NONE, S::NONE);
                for (number, first) in
                    firsts.take_while(|&first| (first as usize) < self.0.len()).enumerate()
                {
                    run = run.merge(summary(&Strand::new(first, |ahead| logit(first + ahead))));
                    if number % RUN_STRANDS == RUN_STRANDS - 1 {
                        row = row.merge(replace(&mut run, S::NONE));
                    }
                }
                row.merge(run)
            },
        )
    }
}
