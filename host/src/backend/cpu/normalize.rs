//! Softmax and the norms on the CPU, along the last axis.

use rayon::prelude::*;
use warpsmith_device::dispatch::FloatType;
use warpsmith_kernels::math::{exp, log};
use warpsmith_kernels::normalize::Options;

use super::line::{BLOCK, Line, TASK, narrow, vectorized};
use crate::problem::axes::{Lines, offset};
use crate::problem::normalize::Normalization;
use crate::{Float, Result, Tensor};

/// Normalises the `lines` of `x`, which have no inner axis, into the contiguous `y`.
pub(crate) fn run<T: Float>(
    x: &Tensor<T>,
    lines: &Lines,
    how: &Normalization<T>,
    y: &mut Tensor<T>,
) -> Result<()> {
    let (weight, bias) = (how.weight.as_ref().map(Line::of), how.bias.as_ref().map(Line::of));
    let rows = Rows {
        float: T::FLOAT_TYPE,
        is_softmax: how.is_softmax,
        options: how.options,
        weight,
        bias,
    };
    rows.run(Line::of(x), lines, bytemuck::cast_slice_mut(y.view_mut()?.host_mut()));
    Ok(())
}

struct Rows<'a> {
    float: FloatType,
    is_softmax: bool,
    options: Options,
    weight: Option<Line<'a>>,
    bias: Option<Line<'a>>,
}

/// Room to widen a block in, and for its results.
type Buffers = [[f32; BLOCK]; 2];

impl Rows<'_> {
    fn run(&self, x: Line<'_>, lines: &Lines, y: &mut [u8]) {
        let len = lines.along.len;
        let rows = y.par_chunks_mut(len * self.float.size()).with_min_len(TASK.div_ceil(len));
        rows.enumerate().for_each_init(
            || [[0.0; BLOCK]; 2],
            |buffers, (row, y)| {
                let x = x.at(offset(&lines.outer, row), 1, len);
                match self.is_softmax {
                    false => self.norm(x, y, buffers),
                    true => self.softmax(x, y, buffers),
                }
            },
        );
    }

    fn softmax(&self, x: Line<'_>, y: &mut [u8], buffers: &mut Buffers) {
        // The comparison skips a NaN, which reaches every output through the sum instead.
        let max = x.fold(&mut buffers[0], f32::MIN, |x| x, |a, b| if b > a { b } else { a });
        let sum = x.fold(&mut buffers[0], 0.0, |x| exp(x - max), |a, b| a + b);
        let (share, excess) = (sum.recip(), log(sum));
        if self.options.logarithm {
            return self.write(x, 0, y, buffers, |x| x - max - excess);
        }
        self.write(x, 0, y, buffers, |x| exp(x - max) * share);
    }

    /// In f64, no square of an f32 is out of range.
    fn norm(&self, x: Line<'_>, y: &mut [u8], buffers: &mut Buffers) {
        let Options { eps, centered, .. } = self.options;
        let (add, len) = (|a: f64, b: f64| a + b, x.len as f64);
        let (mut origin, mut excess) = (0.0, 0.0);
        if centered {
            // The mean in two parts, for even f64 rounds that of a long line that hardly varies.
            origin = f64::from(x.slice(0..1).widen(&mut buffers[0])[0]);
            excess = x.fold(&mut buffers[0], 0.0, |x| f64::from(x) - origin, add) / len;
        }
        let distance = |x: f32| f64::from(x) - origin - excess;
        let variance = x.fold(&mut buffers[0], 0.0, |x| distance(x) * distance(x), add) / len;
        let gain = (variance + f64::from(eps)).sqrt().recip();
        self.write(x, 0, y, buffers, |x| (distance(x) * gain) as f32);
    }

    /// Writes `map(x) * weight + bias` for the part of a line that starts at index `start`.
    fn write(
        &self,
        x: Line<'_>,
        start: usize,
        y: &mut [u8],
        buffers: &mut Buffers,
        map: impl Fn(f32) -> f32 + Copy + Send + Sync,
    ) {
        let size = self.float.size();
        if x.len > TASK {
            return y.par_chunks_mut(TASK * size).enumerate().for_each(|(task, y)| {
                let part = x.slice(task * TASK..task * TASK + y.len() / size);
                self.write(part, start + task * TASK, y, &mut [[0.0; BLOCK]; 2], map);
            });
        }
        let [buffer, results] = buffers;
        vectorized(
            #[inline(always)]
            || {
                for (number, (block, y)) in x.blocks().zip(y.chunks_mut(BLOCK * size)).enumerate() {
                    let results = &mut results[..block.len];
                    results.iter_mut().zip(block.widen(buffer)).for_each(|(y, &x)| *y = map(x));
                    let first = start + number * BLOCK;
                    if let Some(weight) = self.weight {
                        let weight = weight.slice(first..first + block.len).widen(buffer);
                        results.iter_mut().zip(weight).for_each(|(y, weight)| *y *= weight);
                    }
                    if let Some(bias) = self.bias {
                        let bias = bias.slice(first..first + block.len).widen(buffer);
                        results.iter_mut().zip(bias).for_each(|(y, bias)| *y += bias);
                    }
                    narrow(results, self.float, y);
                }
            },
        );
    }
}
