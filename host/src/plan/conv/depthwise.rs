//! The launch of the kernel for long depthwise rows.

use warpsmith_kernels::conv::depthwise::{THREAD_OUTPUTS, THREADS};
use warpsmith_kernels::conv::direct::Axis;
use warpsmith_kernels::index::Divisor;

use super::{INDEX_LIMIT, direct, divisor};
use crate::problem::conv::Problem;

/// Shorter rows would leave most of a block idle.
const MIN_WIDTH: usize = 1024;
/// A longer window would leave room for too few blocks.
const MAX_WINDOW: usize = 10 << 10;

pub(crate) struct Depthwise {
    pub axis: Axis,
    pub team: u32,
    pub spacing: u32,
    pub window: u32,
    pub digits: [Divisor; 3],
    pub blocks: usize,
}

impl Depthwise {
    /// `None` unless the problem has such rows.
    pub fn new(problem: &Problem) -> Option<Self> {
        let (filter, width) = (&problem.filter, problem.output[1]);
        let (phases, stride) = filter.steps(1);
        let lanes = THREADS as usize / phases;
        let suits = filter.axes == 1 && filter.inputs == 1 && filter.outputs <= 2 && lanes > 0;
        if !suits || width < MIN_WIDTH || problem.input[1] == 0 {
            return None;
        }
        let (axis, run) = (direct::axis(problem, 1), THREAD_OUTPUTS as usize * lanes);
        let window = run * stride + 1 + axis.reach[1].abs_diff(axis.reach[0]) as usize;
        let digits = [width.div_ceil(run * phases), filter.outputs, filter.groups];
        let blocks = problem.images * digits.iter().product::<usize>();
        (window <= MAX_WINDOW && blocks < INDEX_LIMIT).then(|| Self {
            axis,
            team: (lanes * phases) as u32,
            spacing: (lanes * stride) as u32,
            window: window as u32,
            digits: digits.map(divisor),
            blocks,
        })
    }
}
