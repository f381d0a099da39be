//! The launch of the direct kernel.

use warpsmith_device::DType;
use warpsmith_device::instance::Instance;
use warpsmith_kernels::conv::direct::{Axis, MAX_TEAM, conv_direct_instances};
use warpsmith_kernels::index::WideDivisor;

use super::gcd;
use crate::limits::GpuLimits;
use crate::problem::conv::{Direction, Filter, Problem};

/// Threads that keep a multiprocessor busy for several waves; beyond them, each thread does more.
const THREADS_PER_MULTIPROCESSOR: usize = 2048;
const MAX_ROUNDS: usize = 8;

/// The instance whose threads sum several output channels at once, and load several input channels,
/// only where the filter has them.
fn instance(filter: &Filter, dtype: DType) -> Instance {
    let is_thin = filter.inputs == 1 && matches!(filter.outputs, 1 | 2);
    let wanted = [("OUTPUTS", !is_thin && filter.outputs != 1), ("DEPTH", !is_thin)];
    let suits = |instance: &Instance| {
        let has = |&(name, several): &(&str, bool)| (instance.number(name) > Some(1)) == several;
        instance.dtype("T") == Some(dtype) && wanted.iter().all(has)
    };
    conv_direct_instances().into_iter().find(suits).expect("each float type has the three kinds")
}

pub(crate) struct Direct {
    pub instance: Instance,
    pub axes: [Axis; 2],
    pub digits: [WideDivisor; 6],
    pub rounds: u32,
    pub threads: u64,
}

impl Direct {
    pub fn new(problem: &Problem, dtype: DType, gpu: &GpuLimits) -> Self {
        let Problem { filter, images, output: [height, width], .. } = *problem;
        let instance = instance(&filter, dtype);
        let [outputs, run] =
            ["OUTPUTS", "RUN"].map(|name| instance.number(name).unwrap_or(1) as usize);
        let (phases, _) = filter.steps(1);
        let runs = width.div_ceil(phases).div_ceil(run);
        let team = runs.min(MAX_TEAM as usize);
        let digits = |rounds: usize| {
            let stretches = runs.div_ceil(team * rounds);
            [
                phases.min(width),
                team,
                stretches,
                height,
                filter.outputs.div_ceil(outputs),
                filter.groups,
            ]
        };
        let threads = |rounds| images * digits(rounds).iter().product::<usize>();
        let enough = gpu.multiprocessors as usize * THREADS_PER_MULTIPROCESSOR;
        let most = (threads(1) / enough).clamp(1, MAX_ROUNDS);
        let in_row = runs.div_ceil(team);
        let rounds = in_row.div_ceil(in_row.div_ceil(most));
        Self {
            instance,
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
