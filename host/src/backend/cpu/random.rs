//! Random tensors and tokens on the CPU, by the kernels' own code.

use std::ops::Range;

use rayon::prelude::*;
use warpsmith_device::Float;
use warpsmith_device::math::max_nan;
use warpsmith_kernels::random::{
    Distribution, Logits, PARTS, Sampling, Stream, Weights, draw, part,
};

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
        let token = draw(&Row(logits), how, stream, row as u32)
            .ok_or_else(|| Flaw::Logits.error(row as i64 + 1))?;
        *y = names.map_or(token.into(), |names| names[row * tokens + token as usize]);
        Ok(())
    })
}

struct Row<'a, T>(&'a [T]);

impl<T: Float> Logits for Row<'_, T> {
    fn tokens(&self) -> u32 {
        self.0.len() as u32
    }

    #[inline(always)]
    fn logit(&self, token: u32) -> f32 {
        self.0[token as usize].to_f32()
    }

    fn largest(&self) -> f32 {
        self.0.iter().fold(f32::NEG_INFINITY, |largest, logit| max_nan(largest, logit.to_f32()))
    }

    fn pick(&self, tokens: &Range<u32>, weights: &Weights, share: f32) -> (f32, u32) {
        let masses: [f32; PARTS] = std::array::from_fn(|number| {
            vectorized(
                #[inline(always)]
                || {
                    let mut mass = 0.0;
                    for token in part(tokens, number as u32) {
                        mass += f64::from(weights.of(self.logit(token), token));
                    }
                    mass as f32
                },
            )
        });
        let (total, mut picked, mut before) = (masses.iter().sum(), 0, 0.0);
        for (number, mass) in (0..).zip(masses) {
            if before <= total * share && mass > 0.0 {
                picked = number;
            }
            before += mass;
        }
        (total, picked)
    }
}
