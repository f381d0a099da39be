//! Chooses the kernels of a convolution.

mod bands;
mod cost;
mod depthwise;
mod direct;
mod gemm;
mod geometry;
mod packing;
mod tiling;

use std::rc::Rc;

use warpsmith_kernels::index::Divisor;

use super::memo::Memo;
use crate::limits::GpuLimits;
use crate::problem::conv::Problem;
use crate::{DType, Precision};
pub(crate) use depthwise::Depthwise;
pub(crate) use direct::{Blocking, Direct};
pub(crate) use gemm::{Gemm, Operands};
pub(crate) use packing::{Packing, Units};
pub(crate) use tiling::{Loop, Tiling};

/// The GEMM kernels count in 32 bits, below this bound.
const INDEX_LIMIT: usize = 1 << 30;
/// Packed weights smaller than this are not worth a pass of their own.
const MIN_PART_BYTES: usize = 64 << 10;

pub(crate) enum Plan {
    Depthwise(Depthwise),
    Direct(Direct),
    Gemm(Box<Gemm>),
    /// The packed weights do not fit in the scratch, so the output channels before this one and
    /// the rest are computed apart.
    SplitAt(usize),
}

/// All that a [`Plan`] depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub problem: Problem,
    pub dtype: DType,
    pub precision: Precision,
    /// Whether the weights are already packed, and so need no scratch.
    pub packed: bool,
    /// The most bytes of scratch.
    pub room: usize,
    pub layouts: Layouts,
    pub gpu: GpuLimits,
}

/// How the tensors can be accessed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Layouts {
    /// The input's rows are made of aligned pairs.
    pub input_pairs: bool,
    /// Those of the output and the residuals are made of aligned fours.
    pub output_quads: bool,
    /// The output's channels are neighbours.
    pub channels_last: bool,
}

impl Request {
    pub fn plan(self) -> Rc<Plan> {
        thread_local!(static PLANS: Memo<Request, Plan> = Memo::new());
        Memo::recall(&PLANS, self, Self::choose)
    }

    fn choose(&self) -> Plan {
        let Self { problem, gpu, .. } = self;
        let packing = Packing::new(&problem.filter, self.dtype, self.precision, gpu.arch);
        let gemm = packing.and_then(|packing| {
            let weight_bytes = if self.packed { 0 } else { packing.bytes() };
            match self.room.checked_sub(weight_bytes) {
                Some(room) => {
                    Gemm::new(&Self { room, ..*self }, packing).map(Box::new).map(Plan::Gemm)
                }
                None if weight_bytes >= 2 * MIN_PART_BYTES => {
                    middle_channel(problem).map(Plan::SplitAt)
                }
                None => None,
            }
        });
        gemm.or_else(|| Depthwise::new(problem).map(Plan::Depthwise))
            .unwrap_or_else(|| Plan::Direct(Direct::new(problem, gpu)))
    }
}

/// An output channel near the middle, between groups if there are several.
fn middle_channel(problem: &Problem) -> Option<usize> {
    let (groups, outputs) = (problem.filter.groups, problem.filter.outputs);
    match groups {
        1 => (outputs > 16).then(|| outputs.next_power_of_two() / 2),
        _ => Some(groups / 2 * outputs),
    }
}

fn divisor(value: usize) -> Divisor {
    Divisor::new(value as u32)
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
