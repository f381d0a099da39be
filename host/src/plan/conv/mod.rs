//! Chooses the kernels of a convolution.

mod bands;
mod cost;
mod depthwise;
mod direct;
mod footprint;
mod gemm;
mod packing;
mod parts;
mod planes;
mod tiling;
mod variants;

use std::fmt;
use std::rc::Rc;

use warpsmith_device::dispatch::FloatType;
use warpsmith_kernels::index::Divisor;

use super::costs::{Candidate, Costs, cheapest};
use super::memo::Memo;
use crate::Precision;
use crate::limits::GpuLimits;
use crate::problem::conv::Problem;
pub(super) use cost::Model;
pub(crate) use depthwise::Depthwise;
pub(crate) use direct::Direct;
use footprint::Footprint;
pub(crate) use gemm::{Gemm, Operands};
pub(crate) use packing::Packing;
pub(crate) use parts::halves;
pub(crate) use planes::Planes;
use tiling::Tiling;

/// The GEMM kernels count in 32 bits, below this bound.
const INDEX_LIMIT: usize = 1 << 30;
/// Packed weights smaller than this are not worth a pass of their own.
const MIN_PART_BYTES: usize = 64 << 10;

pub(crate) enum Plan {
    Depthwise(Depthwise),
    Planes(Planes),
    Direct(Box<Direct>),
    Gemm(Box<Gemm>),
    /// The packed weights do not fit in the scratch, so the output channels before this one and
    /// the rest are computed apart.
    SplitAt(usize),
}

/// All that a [`Plan`] depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub problem: Problem,
    pub float: FloatType,
    pub precision: Precision,
    /// Whether the weights are already packed, and so need no scratch.
    pub packed: bool,
    /// Whether Snake is applied to the input.
    pub snakes_input: bool,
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
    /// Those of the output and the residuals are made of aligned fours, and what is fused
    /// lets them be written so.
    pub output_quads: bool,
    /// The output's channels are neighbours.
    pub channels_last: bool,
}

thread_local!(static PLANS: Memo<Request, Plan> = Memo::new());

impl Request {
    pub fn plan(self) -> Rc<Plan> {
        Memo::recall(&PLANS, self, |request| {
            let Self { problem, float, gpu, layouts, .. } = request;
            let plan =
                request.gemm().or_else(|| Depthwise::new(problem).map(Plan::Depthwise)).or_else(
                    || Planes::new(problem, float.dtype(), layouts.channels_last).map(Plan::Planes),
                );
            plan.unwrap_or_else(|| Plan::Direct(Box::new(Direct::new(problem, float.dtype(), gpu))))
        })
    }

    /// The tilings that [`plan`](Self::plan) chooses among; none if it is not one GEMM.
    pub fn candidates(self) -> Vec<Box<dyn Candidate>> {
        let footprint = self.packing().and_then(|packing| Footprint::new(&self, packing));
        let Some(footprint) = footprint else { return Vec::new() };
        let tilings = footprint.tilings(self.room).into_iter();
        tilings
            .map(|tiling| {
                Box::new(Proposal { request: self, footprint: footprint.clone(), tiling }) as _
            })
            .collect()
    }

    /// `None` if another kernel must run.
    fn gemm(&self) -> Option<Plan> {
        let packing = self.packing()?;
        let weight_bytes = self.weight_bytes(&packing);
        if weight_bytes > self.room {
            let middle =
                middle_channel(&self.problem).filter(|_| weight_bytes >= 2 * MIN_PART_BYTES);
            return middle.map(Plan::SplitAt);
        }
        let (footprint, model) = (Footprint::new(self, packing)?, &Costs::shipped(&self.gpu).conv);
        let tiling =
            cheapest(footprint.tilings(self.room), |tiling| model.cycles(&footprint, tiling))?;
        Some(Plan::Gemm(Box::new(Gemm::new(footprint, tiling))))
    }

    fn packing(&self) -> Option<Packing> {
        Packing::new(&self.problem.filter, self.float, self.precision, self.gpu.arch)
    }

    /// The scratch that the weights need.
    fn weight_bytes(&self, packing: &Packing) -> usize {
        if self.packed { 0 } else { packing.bytes() }
    }
}

/// A tiling, with what it is for.
struct Proposal {
    request: Request,
    footprint: Footprint,
    tiling: Tiling,
}

impl Candidate for Proposal {
    fn kernel(&self) -> &'static str {
        self.tiling.variant.instance.info.name
    }

    fn cycles(&self, costs: &Costs) -> f64 {
        costs.conv.cycles(&self.footprint, &self.tiling)
    }

    fn impose(&self) {
        let gemm = Gemm::new(self.footprint.clone(), self.tiling);
        Memo::impose(&PLANS, self.request, Plan::Gemm(Box::new(gemm)));
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tiling { variant, rows, columns, packs_input } = self.tiling;
        let input = if packs_input { "packed" } else { "gathered" };
        write!(f, "{}, blocks of {rows}x{columns}, input {input}", variant.name)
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
