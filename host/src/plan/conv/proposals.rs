//! The plans of a request as [`Candidate`]s, for tools and tests that run each.

use std::fmt;

use warpsmith_kernels::conv::stencil::conv_stencil_instances;

use super::{Choice, Footprint, PLANS, Request, Stencil, Tiling, hopper};
use crate::plan::costs::{Candidate, Costs};
use crate::plan::memo::Memo;

/// A choice, with what it is for.
pub(super) struct Proposal {
    pub request: Request,
    pub footprint: Footprint,
    pub choice: Choice,
}

impl Candidate for Proposal {
    fn kernel(&self) -> &'static str {
        match self.choice {
            Choice::Tiled(tiling) => tiling.variant.instance.info.name,
            Choice::Hopper(_) => hopper::instance(&self.footprint.packing).info.name,
            Choice::Resident(block) => block.instance.info.name,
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
            Choice::Resident(block) => block.fmt(f),
        }
    }
}

pub(super) struct StencilProposal(pub Request, pub Stencil);

impl Candidate for StencilProposal {
    fn kernel(&self) -> &'static str {
        let mut instances = conv_stencil_instances().into_iter();
        let instance = instances.find(|instance| instance.dtype("T") == Some(self.0.float.dtype()));
        instance.expect("each float type has one").info.name
    }

    fn cycles(&self, costs: &Costs) -> f64 {
        costs.conv.stencil.cycles(&self.0, &self.1)
    }

    fn impose(&self) {
        Memo::impose(&PLANS, self.0, self.0.by_stencil(&self.1));
    }
}

impl fmt::Display for StencilProposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.fmt(f)
    }
}
