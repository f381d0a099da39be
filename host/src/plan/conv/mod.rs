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
mod patches;
mod proposals;
mod repack;
mod resident;
mod stencil;
mod tiling;
mod variants;

use std::rc::Rc;

use warpsmith_device::dispatch::FloatType;
use warpsmith_kernels::conv::stencil::Shape;
use warpsmith_kernels::index::Divisor;

use super::costs::{Candidate, Costs, cheapest_with_cycles};
use super::memo::Memo;
use crate::limits::GpuLimits;
use crate::problem::conv::Problem;
use crate::{Grid, Precision};
pub(super) use cost::Model;
pub(crate) use depthwise::Depthwise;
pub(crate) use direct::Direct;
use footprint::Footprint;
pub(crate) use gemm::{Gemm, Operands};
pub(crate) use hopper::Hopper;
pub(crate) use packing::Packing;
pub(crate) use parts::halves;
pub(crate) use patches::patches;
use proposals::{Proposal, StencilProposal};
pub(crate) use resident::Resident;
use stencil::Stencil;
use tiling::Tiling;

/// The GEMM kernels count in 32 bits, below this bound.
const INDEX_LIMIT: usize = 1 << 30;
/// Packed weights smaller than this are not worth a pass of their own.
const MIN_PART_BYTES: usize = 64 << 10;
/// The most products of a tiny call.
const TINY_PRODUCTS: f64 = 262_144.0;
/// About how long the host takes over the two launches of a GEMM whose weights are not packed.
const HOST_CYCLES: f64 = 14_000.0;

pub(crate) enum Plan {
    Depthwise(Depthwise),
    Stencil(Box<Shape>, Grid),
    Direct(Box<Direct>),
    Gemm(Box<Gemm>),
    Hopper(Box<Hopper>),
    Resident(Box<Resident>),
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
    /// They are made of aligned fours.
    pub input_row_quads: bool,
    /// They start on 16 bytes of their own.
    pub input_rows: bool,
    /// Each starts where the last one ends.
    pub input_planes: bool,
    /// Its channels are neighbours, in aligned fours.
    pub input_channel_quads: bool,
    /// Every pixel of those starts on 16 bytes of its own.
    pub input_vectors: bool,
    /// The rows of the output and the residuals are made of aligned fours, and what is fused
    /// lets them be written so.
    pub output_quads: bool,
    /// They are made of aligned eights, and no Snake is fused either.
    pub output_octets: bool,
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
            let (Self { problem, float, gpu, .. }, model) =
                (request, &Costs::shipped(&request.gpu).conv);
            let stencil =
                cheapest_with_cycles(request.stencils(), |it| model.stencil.cycles(request, it));
            let rival = stencil.as_ref().map_or(f64::INFINITY, |&(_, cycles)| cycles);
            let plan =
                if request.is_tiny() && rival <= HOST_CYCLES { None } else { request.gemm(rival) };
            plan.or_else(|| stencil.map(|(tiling, _)| request.by_stencil(&tiling)))
                .or_else(|| Depthwise::new(problem).map(Plan::Depthwise))
                .unwrap_or_else(|| Plan::Direct(Box::new(Direct::new(problem, float.dtype(), gpu))))
        })
    }

    /// What [`plan`](Self::plan) chooses among; nothing if it is neither one GEMM nor a stencil.
    pub fn candidates(self) -> Vec<Box<dyn Candidate>> {
        let stencils = self.stencils().into_iter();
        let mut all =
            Vec::from_iter(stencils.map(|tiling| Box::new(StencilProposal(self, tiling)) as _));
        if let Some(footprint) = self.packing().and_then(|packing| Footprint::new(&self, packing)) {
            let propose = |choice| {
                Box::new(Proposal { request: self, footprint: footprint.clone(), choice }) as _
            };
            all.extend(self.choices(&footprint).into_iter().map(propose));
        }
        all
    }

    /// Whether the host's time counts for more than the GPU's, so that the stencil's one launch may win.
    fn is_tiny(&self) -> bool {
        let Problem { filter, images, output, .. } = self.problem;
        let taps = filter.taps.map(|taps| taps.count);
        let sizes = [[images, filter.groups], [filter.inputs, filter.outputs], taps, output];
        !self.packed
            && sizes.as_flattened().iter().map(|&size| size as f64).product::<f64>()
                <= TINY_PRODUCTS
    }

    /// Long depthwise rows have a kernel of their own.
    fn stencils(&self) -> Vec<Stencil> {
        if Depthwise::new(&self.problem).is_some() { Vec::new() } else { Stencil::all(self) }
    }

    fn by_stencil(&self, tiling: &Stencil) -> Plan {
        let (shape, grid) = tiling.launch(self);
        Plan::Stencil(Box::new(shape), grid)
    }

    fn choices(&self, footprint: &Footprint) -> Vec<Choice> {
        let tiled = footprint.tilings(self.room).into_iter().map(Choice::Tiled);
        let hopper = hopper::Layout::all(footprint, self.room).into_iter().map(Choice::Hopper);
        let resident = resident::Block::all(footprint).into_iter().map(Choice::Resident);
        tiled.chain(hopper).chain(resident).collect()
    }

    /// `None` if another kernel must run, or if that takes fewer cycles: `rival`.
    fn gemm(&self, rival: f64) -> Option<Plan> {
        let packing = self.packing()?;
        let weight_bytes = self.weight_bytes(&packing);
        if weight_bytes > self.room {
            let middle =
                middle_channel(&self.problem).filter(|_| weight_bytes >= 2 * MIN_PART_BYTES);
            return middle.map(Plan::SplitAt);
        }
        let (footprint, model) = (Footprint::new(self, packing)?, &Costs::shipped(&self.gpu).conv);
        let (choice, cycles) =
            cheapest_with_cycles(self.choices(&footprint), |it| model.cycles(&footprint, it))?;
        (cycles.min(f64::MAX) <= rival).then(|| choice.plan(footprint))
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
enum Choice {
    Tiled(Tiling),
    Hopper(hopper::Layout),
    Resident(resident::Block),
}

impl Choice {
    fn plan(self, footprint: Footprint) -> Plan {
        match self {
            Self::Tiled(tiling) => Plan::Gemm(Box::new(Gemm::new(footprint, tiling))),
            Self::Hopper(layout) => Plan::Hopper(Box::new(Hopper::new(footprint, layout))),
            Self::Resident(block) => Plan::Resident(Box::new(Resident::new(footprint, block))),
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
