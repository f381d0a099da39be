//! The launch of the direct kernel.

use warpsmith_kernels::conv::direct::{Axis, MAX_LANES};
use warpsmith_kernels::index::WideDivisor;

use super::gcd;
use crate::limits::GpuLimits;
use crate::problem::conv::{Direction, Problem};

/// Threads that keep a multiprocessor busy for several waves; beyond them, each thread does more.
const THREADS_PER_MULTIPROCESSOR: usize = 2048;
const MAX_ROUNDS: usize = 8;

/// What one thread sums at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blocking {
    /// One output channel of one input channel.
    Thin,
    /// One output channel of four input channels.
    Deep,
    /// Four output channels of four input channels.
    Wide,
}

impl Blocking {
    /// Output channels, and positions of each.
    fn outputs_and_run(self) -> (usize, usize) {
        if self == Self::Wide { (4, 4) } else { (1, 8) }
    }
}

pub(crate) struct Direct {
    pub blocking: Blocking,
    pub axes: [Axis; 2],
    pub digits: [WideDivisor; 6],
    pub rounds: u32,
    pub threads: u64,
}

impl Direct {
    pub fn new(problem: &Problem, gpu: &GpuLimits) -> Self {
        let Problem { filter, images, output: [height, width], .. } = *problem;
        let blocking = match (filter.inputs, filter.outputs) {
            (1, 1 | 2) => Blocking::Thin,
            (_, 1) => Blocking::Deep,
            _ => Blocking::Wide,
        };
        let (outputs, run) = blocking.outputs_and_run();
        let (phases, _) = filter.steps(1);
        let runs = width.div_ceil(phases).div_ceil(run);
        let lanes = runs.min(MAX_LANES as usize);
        let digits = |rounds: usize| {
            let stretches = runs.div_ceil(lanes * rounds);
            [
                phases.min(width),
                lanes,
                stretches,
                height,
                filter.outputs.div_ceil(outputs),
                filter.groups,
            ]
        };
        let threads = |rounds| images * digits(rounds).iter().product::<usize>();
        let enough = gpu.multiprocessors as usize * THREADS_PER_MULTIPROCESSOR;
        let most = (threads(1) / enough).clamp(1, MAX_ROUNDS);
        let in_row = runs.div_ceil(lanes);
        let rounds = in_row.div_ceil(in_row.div_ceil(most));
        Self {
            blocking,
            axes: [0, 1].map(|index| axis(problem, index)),
            digits: digits(rounds).map(|digit| WideDivisor::new(digit as u64)),
            rounds: rounds as u32,
            threads: threads(rounds) as u64,
        }
    }
}

pub(super) fn axis(problem: &Problem, index: usize) -> Axis {
    let (taps, padding) = (problem.filter.taps[index], problem.padding[index] as u32);
    let (stride, dilation) = (taps.stride as u32, taps.dilation as u32);
    let forward = Axis {
        inputs: problem.input[index] as u64,
        taps: taps.count as u32,
        stride,
        trail: padding,
        lead: 0,
        phases: WideDivisor::new(1),
        spread: [0, 1],
        tap_step: 1,
        input_step: dilation as i32,
        reach: [0, taps.reach() as i64],
    };
    let common = gcd(taps.stride, taps.dilation) as u32;
    match problem.filter.direction {
        Direction::Forward => forward,
        Direction::Transposed => Axis {
            stride: 1,
            trail: 0,
            lead: padding,
            phases: WideDivisor::new(stride.into()),
            spread: [dilation / stride, dilation % stride],
            tap_step: stride / common,
            input_step: -((dilation / common) as i32),
            reach: [-((taps.reach() / taps.stride) as i64), 0],
            ..forward
        },
    }
}
