//! The launch of the kernel for depthwise layers in two dimensions.

use warpsmith_device::DType;
use warpsmith_device::instance::Instance;
use warpsmith_kernels::conv::planes::{Shape, conv_planes_instances};

use super::{INDEX_LIMIT, divisor};
use crate::problem::conv::{Direction, Problem};

/// With fewer rows, most of a thread's run would be empty.
const MIN_HEIGHT: usize = 4;

pub(crate) struct Planes {
    pub instance: Instance,
    pub shape: Shape,
}

impl Planes {
    /// `None` unless the problem is such a layer.
    pub fn new(problem: &Problem, dtype: DType, channels_last: bool) -> Option<Self> {
        let (filter, [height, width]) = (&problem.filter, problem.output);
        let [down, across] = filter.taps;
        let is_depthwise = filter.direction == Direction::Forward && filter.inputs == 1;
        if !is_depthwise || down.dilation != 1 || height < MIN_HEIGHT || problem.input.contains(&0)
        {
            return None;
        }
        let number = |instance: &Instance, name| instance.number(name).unwrap_or(1) as usize;
        let loads = |instance: &Instance| {
            down.count.div_ceil(number(instance, "TAPS")) * number(instance, "WINDOW")
        };
        let instance = conv_planes_instances()
            .into_iter()
            .filter(|it| it.dtype("T") == Some(dtype) && number(it, "STRIDE") == down.stride)
            .min_by_key(loads)?;

        let (channels, runs) =
            (filter.groups * filter.outputs, height.div_ceil(number(&instance, "RUN")));
        let digits =
            if channels_last { [channels, width, runs, 1] } else { [1, width, runs, channels] };
        let threads = problem.images * digits.iter().product::<usize>();
        let reach = |axis: usize| {
            let taps = filter.taps[axis];
            (problem.output[axis] * taps.stride + taps.count * taps.dilation)
                .max(problem.input[axis] + problem.padding[axis])
        };
        if threads.max(reach(0)).max(reach(1)) >= INDEX_LIMIT {
            return None;
        }
        let short = |sizes: [usize; 2]| sizes.map(|size| size as u32);
        let shape = Shape {
            inputs: short(problem.input),
            taps: short([down.count, across.count]),
            padding: short(problem.padding),
            stride: across.stride as u32,
            dilation: across.dilation as u32,
            height: height as u32,
            outputs: divisor(filter.outputs),
            digits: digits.map(divisor),
            threads: threads as u32,
        };
        Some(Self { instance, shape })
    }
}
