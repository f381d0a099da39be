//! Chooses a matmul's kernel, orientation and split of K by estimating the time of each.

mod cost;
mod kernels;
mod outline;
mod problem;

pub(crate) use kernels::{Kernel, Packing, Unit};
use outline::Outline;
pub(crate) use problem::{Operand, Problem};
use warpsmith_kernels::matmul::Schedule;

use super::memo::Memo;
use crate::limits::GpuLimits;

/// Rows of the output in a band of the schedule: about the side of what the GPU works on at once.
const BAND_ROWS: u32 = 2048;

/// More slices than this would make their sum the slow part.
const MAX_SLICES: u64 = 132;

/// Bytes of partial sums that a split of K may take.
const MAX_PARTIAL_BYTES: u64 = 64 << 20;

/// Elements that one launch can repack of an operand.
const MAX_REPACKED: u64 = 1 << 31;

/// How to run one [`Problem`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub kernel: Kernel,
    /// Whether the rest is about [`Problem::transposed`].
    pub transposed: bool,
    pub packing: [Packing; 2],
    /// Blocks that share the loading of an rhs tile.
    pub cluster: u32,
    /// Tiles down and across a matrix; a cluster's tiles count as one.
    pub tiles: [u32; 2],
    pub steps: u32,
    /// Steps in each slice of K.
    pub slice_steps: u32,
}

/// The plan that should be quickest.
pub(crate) fn plan(problem: &Problem, gpu: &GpuLimits) -> Plan {
    thread_local!(static PLANS: Memo<(Outline, GpuLimits), Plan> = Memo::new());
    *Memo::recall(&PLANS, (Outline::of(problem), *gpu), |(outline, gpu)| quickest(outline, gpu))
}

fn quickest(problem: &Outline, gpu: &GpuLimits) -> Plan {
    let mut best: Option<(f32, Plan)> = None;
    for_each_plan(problem, gpu, |problem, plan| {
        let cycles = cost::cycles(problem, &plan, gpu);
        if best.is_none_or(|(fewest, _)| cycles < fewest) {
            best = Some((cycles, plan));
        }
    });
    best.expect("every tier has a kernel that takes any operands").1
}

fn for_each_plan(problem: &Outline, gpu: &GpuLimits, mut visit: impl FnMut(&Outline, Plan)) {
    for (problem, transposed) in [(problem, false), (&problem.transposed(), true)] {
        for kernel in kernels::for_problem(problem, gpu.arch).iter().chain(kernels::DOT) {
            let Some(plan) = Plan::unsplit(problem, *kernel, transposed) else { continue };
            let splits = plan.useful_splits(problem, gpu).map(|slices| plan.steps.div_ceil(slices));
            for slice_steps in [plan.steps].into_iter().chain(splits) {
                let plan = Plan { slice_steps, ..plan };
                visit(problem, plan);
                // Blocks share whole rhs tiles only: lines beyond a matrix are slow to load.
                if kernel.is_persistent()
                    && plan.tiles[0] > 1
                    && problem.rows()[1] >= kernel.tile[1]
                    && gpu.multiprocessors > 1
                {
                    let tiles = [plan.tiles[0].div_ceil(2), plan.tiles[1]];
                    visit(problem, Plan { cluster: 2, tiles, ..plan });
                }
            }
        }
    }
}

impl Plan {
    fn unsplit(problem: &Outline, kernel: Kernel, transposed: bool) -> Option<Self> {
        let packing = kernel.packing(problem)?;
        if (0..2).any(|side| {
            packing[side] != Packing::InPlace && problem.sides[side].elements >= MAX_REPACKED
        }) {
            return None;
        }
        let tiles = [0, 1].map(|side| problem.rows()[side].div_ceil(kernel.tile[side]));
        let steps = problem.depth.div_ceil(kernel.step(problem.dtype)).max(1);
        Some(Plan { kernel, transposed, packing, cluster: 1, tiles, steps, slice_steps: steps })
    }

    /// Numbers of slices that fill the GPU once, twice and so on, where the tiles alone do not.
    fn useful_splits(&self, problem: &Outline, gpu: &GpuLimits) -> impl Iterator<Item = u32> {
        let (blocks, multiprocessors) =
            (self.blocks(problem.matrices), u64::from(gpu.multiprocessors));
        let most = MAX_SLICES.min(self.steps.into()).min(MAX_PARTIAL_BYTES / problem.slice_bytes());
        let mut previous = 1;
        let rounds = if most > 1 { &[1, 2, 4, 8][..] } else { &[] };
        rounds.iter().filter_map(move |rounds| {
            let slices = (rounds * multiprocessors / blocks).min(most);
            (slices > previous).then(|| {
                previous = slices;
                slices as u32
            })
        })
    }

    pub fn slices(&self) -> u32 {
        self.steps.div_ceil(self.slice_steps)
    }

    /// Tiles in all, counting each slice.
    fn blocks(&self, matrices: u64) -> u64 {
        let tiles = u64::from(self.tiles[0] * self.cluster) * u64::from(self.tiles[1]);
        tiles.saturating_mul(matrices).saturating_mul(self.slices().into())
    }

    /// `None` if there are more tiles than a launch can number.
    pub fn schedule(&self, problem: &Problem) -> Option<Schedule> {
        let band = BAND_ROWS / (self.kernel.tile[0] * self.cluster);
        Schedule::new(self.tiles, band, problem.batch, self.steps, self.slice_steps)
    }

    /// Whether the operands are read in one pass and are too large to stay in L2, where they would
    /// only push out the partial sums and whatever the next kernel needs.
    pub fn streams(&self, problem: &Problem, gpu: &GpuLimits) -> bool {
        let elements = problem.elements(0).saturating_add(problem.elements(1));
        let one_wave = self.blocks(problem.matrices())
            <= u64::from(gpu.multiprocessors * self.kernel.resident);
        one_wave && elements > (gpu.l2_bytes / problem.dtype.size()) as u64
    }

    /// The blocks to launch for a schedule.
    pub fn grid(&self, schedule: &Schedule, gpu: &GpuLimits) -> u32 {
        if !self.kernel.is_persistent() {
            return schedule.units();
        }
        let clusters = gpu.multiprocessors * self.kernel.resident / self.cluster;
        clusters.min(schedule.units()) * self.cluster
    }
}
