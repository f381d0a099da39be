//! Chooses the kernels of a convolution.

mod bands;
mod cost;
mod depthwise;
mod direct;
mod footprint;
mod gemm;
mod hopper;
mod packing;
mod parts;
mod planes;
mod repack;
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
pub(crate) use hopper::Hopper;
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
    Hopper(Box<Hopper>),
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
    /// Whether a leaky ReLU is.
    pub rectifies_input: bool,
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
    /// They start on 16 bytes of their own.
    pub input_rows: bool,
    /// Its channels are neighbours, and every pixel starts on 16 bytes of its own.
    pub input_vectors: bool,
    /// The rows of the output and the residuals are made of aligned fours, and what is fused
    /// lets them be written so.
    pub output_quads: bool,
    /// The output's channels are neighbours.
    pub channels_last: bool,
    /// They are aligned fours there and in the residuals, which what is fused allows.
    pub channel_quads: bool,
    /// The residuals have the output's strides.
    pub shared_offsets: bool,
    /// No tensor spans 2^32 elements.
    pub short_offsets: bool,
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

    /// What [`plan`](Self::plan) chooses among; nothing if it is not one GEMM.
    pub fn candidates(self) -> Vec<Box<dyn Candidate>> {
        let footprint = self.packing().and_then(|packing| Footprint::new(&self, packing));
        let Some(footprint) = footprint else { return Vec::new() };
        let propose = |choice| {
            Box::new(Proposal { request: self, footprint: footprint.clone(), choice }) as _
        };
        self.choices(&footprint).into_iter().map(propose).collect()
    }

    fn choices(&self, footprint: &Footprint) -> Vec<Choice> {
        let tiled = footprint.tilings(self.room).into_iter().map(Choice::Tiled);
        tiled
            .chain(hopper::Layout::all(footprint, self.room).into_iter().map(Choice::Hopper))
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
        let choice = cheapest(self.choices(&footprint), |choice| model.cycles(&footprint, choice))?;
        Some(choice.plan(footprint))
    }

    fn packing(&self) -> Option<Packing> {
        let packing =
            Packing::new(&self.problem.filter, self.float, self.precision, self.gpu.arch)?;
        let compact =
            || packing.compact(&self.problem.filter).filter(|compact| compact.bytes() <= self.room);
        if self.weight_bytes(&packing) <= self.room {
            Some(packing)
        } else {
            compact().or(Some(packing))
        }
    }

    /// The scratch that the weights need.
    fn weight_bytes(&self, packing: &Packing) -> usize {
        if self.packed { 0 } else { packing.bytes() }
    }
}

/// One way to run a GEMM.
#[derive(Clone, Copy)]
#[expect(clippy::large_enum_variant, reason = "where there are many, most are the large one")]
enum Choice {
    Tiled(Tiling),
    Hopper(hopper::Layout),
}

impl Choice {
    fn plan(self, footprint: Footprint) -> Plan {
        match self {
            Self::Tiled(tiling) => Plan::Gemm(Box::new(Gemm::new(footprint, tiling))),
            Self::Hopper(layout) => Plan::Hopper(Box::new(Hopper::new(footprint, layout))),
        }
    }
}

/// A choice, with what it is for.
struct Proposal {
    request: Request,
    footprint: Footprint,
    choice: Choice,
}

impl Candidate for Proposal {
    fn kernel(&self) -> &'static str {
        match self.choice {
            Choice::Tiled(tiling) => tiling.variant.instance.info.name,
            Choice::Hopper(_) => hopper::instance(&self.footprint.packing).info.name,
        }
    }

    fn cycles(&self, costs: &Costs) -> f64 {
        costs.conv.cycles(&self.footprint, &self.choice)
    }

    fn impose(&self) {
        Memo::impose(&PLANS, self.request, self.choice.plan(self.footprint.clone()));
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.choice {
            Choice::Tiled(Tiling { variant, rows, columns, packs_input }) => {
                let input = if packs_input { "packed" } else { "gathered" };
                write!(f, "{}, blocks of {rows}x{columns}, input {input}", variant.name)
            }
            Choice::Hopper(layout) => layout.fmt(f),
        }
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
