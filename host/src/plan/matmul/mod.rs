//! Chooses a matmul's kernel, orientation and split of K by estimating the time of each.

mod cost;
mod outline;
mod problem;
mod variants;

use std::fmt;

use warpsmith_device::dispatch::FloatType;
use warpsmith_kernels::matmul::{MAX_NORMED_DEPTH, Schedule};

use super::costs::{Candidate, Costs, cheapest};
use super::memo::Memo;
use crate::Grid;
use crate::limits::GpuLimits;
pub(super) use cost::Model;
use outline::Outline;
pub(crate) use problem::{Gate, MatrixView, Problem};
pub(crate) use variants::{Algorithm, Supply, Variant};

/// Rows of the output in a band of the schedule: about the side of what the GPU works on at once.
const BAND_ROWS: u32 = 2048;

/// The same where all the tiles run at once. Neighbouring blocks then share rows, which measures up to
/// a tenth faster.
const ONE_WAVE_BAND_ROWS: u32 = 256;

/// Operands up to this share of L2 are all fetched early, by a kernel that runs beside the previous one.
const SMALL_OPERANDS: f64 = 0.14;

/// The share of L2 that is otherwise fetched early. More would hold up the loads that are needed first.
const EARLY_SHARE: f64 = 0.02;

/// Weights of so many times L2 make a thin kernel very long.
const LONG_STREAM: u64 = 8;

/// With emptier steps, `thin_single` is slower than the plain tiles.
const LEAST_FILL: f64 = 0.7;

/// More slices than this would make their sum the slow part.
const MAX_SLICES: u64 = 132;

/// Bytes of partial sums that a split of K may take.
const MAX_PARTIAL_BYTES: u64 = 64 << 20;

/// Elements that one launch can repack of an operand.
const MAX_REPACKED: u64 = 1 << 31;

/// How to run one [`Problem`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub variant: &'static Variant,
    /// Whether the rest is about [`Problem::transposed`].
    pub transposed: bool,
    pub supply: [Supply; 2],
    /// Blocks that share the loading of an rhs tile.
    pub cluster: u32,
    /// Blocks that divide a tile's steps among them, and add up their sums themselves.
    pub depth_blocks: u32,
    /// Tiles down and across a matrix; a cluster's tiles count as one.
    pub tiles: [u32; 2],
    pub steps: u32,
    /// Steps in each slice of K.
    pub slice_steps: u32,
}

thread_local!(static PLANS: Memo<(Outline, GpuLimits), Option<Plan>> = Memo::new());

/// The plan that should be quickest. Only a gated or a rectified product may have none.
pub(crate) fn plan(problem: &Problem, gpu: &GpuLimits) -> Option<Plan> {
    *Memo::recall(&PLANS, (Outline::of(problem), *gpu), |(problem, gpu)| {
        let (model, ways) = (&Costs::shipped(gpu).matmul, [*problem, problem.transposed()]);
        let cycles = |plan: &Plan| model.cycles(&ways[usize::from(plan.transposed)], plan, gpu);
        single_plan(problem, gpu).or_else(|| cheapest(all_plans(problem, gpu), cycles))
    })
}

/// The plan for f32 rows by `weights` of halves, if a kernel reads those as they are.
pub(crate) fn mixed_plan(problem: &Problem, weights: FloatType) -> Option<Plan> {
    let variant = Variant::for_mixed(weights, problem.rows()[0])?;
    let is_whole = problem.depth > 0 && problem.depth.is_multiple_of(8);
    let plan = Plan::unsplit(&Outline::of(problem), variant, false)?;
    is_whole.then_some(plan)
}

/// The plan for the RMS norm of the lhs by the rhs, if a kernel takes both steps.
pub(crate) fn normed_plan(problem: &Problem, gpu: &GpuLimits) -> Option<Plan> {
    let problem = Outline::of(problem);
    let plan = Plan::for_one_row(&problem, Variant::for_normed(&problem, gpu.arch)?)?;
    (problem.depth <= MAX_NORMED_DEPTH).then_some(plan)
}

/// The plan of `thin_single`, if its blocks fill the GPU and the depth fills most of their steps.
fn single_plan(problem: &Outline, gpu: &GpuLimits) -> Option<Plan> {
    let plan = Plan::for_one_row(problem, Variant::for_single(problem, gpu.arch)?)?;
    let fill = f64::from(problem.depth) / (f64::from(plan.steps) * f64::from(plan.variant.step));
    (plan.tiles[1] >= gpu.multiprocessors && fill >= LEAST_FILL).then_some(plan)
}

/// All that [`plan`] chooses among by their costs.
pub(crate) fn candidates(problem: &Problem, gpu: &GpuLimits) -> Vec<Box<dyn Candidate>> {
    let (problem, gpu) = (Outline::of(problem), *gpu);
    if single_plan(&problem, &gpu).is_some() {
        return Vec::new();
    }
    let plans = all_plans(&problem, &gpu).into_iter();
    plans.map(|plan| Box::new(Proposal { problem, gpu, plan }) as _).collect()
}

/// Each kernel, on the problem and on its transpose, with a few splits of K, alone and in pairs.
fn all_plans(problem: &Outline, gpu: &GpuLimits) -> Vec<Plan> {
    let mut plans = Vec::with_capacity(64);
    for (problem, transposed) in [(problem, false), (&problem.transposed(), true)] {
        for variant in Variant::serving(problem, gpu.arch) {
            let Some(whole) = Plan::unsplit(problem, variant, transposed) else { continue };
            // Blocks share whole rhs tiles only: lines beyond a matrix are slow to load.
            let pairs_up = variant.algorithm.is_persistent()
                && whole.tiles[0] > 1
                && problem.rows()[1] >= variant.tile[1]
                && gpu.multiprocessors > 1;
            let mut longer = u32::MAX;
            for slices in [1].into_iter().chain(whole.useful_splits(problem, gpu)) {
                let plan = Plan { slice_steps: whole.steps.div_ceil(slices), ..whole };
                if std::mem::replace(&mut longer, plan.slice_steps) == plan.slice_steps {
                    continue;
                }
                plans.push(plan);
                if pairs_up {
                    let tiles = [plan.tiles[0].div_ceil(2), plan.tiles[1]];
                    plans.push(Plan { cluster: 2, tiles, ..plan });
                }
            }
            if variant.algorithm == Algorithm::WgmmaWave {
                plans.extend(whole.divided(problem, gpu));
            }
        }
    }
    plans
}

impl Plan {
    fn unsplit(problem: &Outline, variant: &'static Variant, transposed: bool) -> Option<Self> {
        let supply = variant.supply(problem)?;
        if (0..2).any(|side| {
            supply[side] != Supply::InPlace && problem.sides[side].elements >= MAX_REPACKED
        }) {
            return None;
        }
        let tiles = [0, 1].map(|side| problem.rows()[side].div_ceil(variant.tile[side]));
        let steps = problem.depth.div_ceil(variant.step).max(1);
        let (cluster, depth_blocks, slice_steps) = (1, 1, steps);
        Some(Plan { variant, transposed, supply, cluster, depth_blocks, tiles, steps, slice_steps })
    }

    /// That of a variant that takes one row, and operands as they lie.
    fn for_one_row(problem: &Outline, variant: &'static Variant) -> Option<Self> {
        let is_one_row = problem.rows()[0] == 1 && problem.matrices == 1;
        Self::unsplit(problem, variant, false)
            .filter(|plan| is_one_row && plan.supply == [Supply::InPlace; 2])
    }

    /// The plan in clusters that divide the depth, while all of them run at once. A cluster needs
    /// neighbouring multiprocessors, so about an eighth of the places stay empty.
    fn divided(self, problem: &Outline, gpu: &GpuLimits) -> impl Iterator<Item = Self> {
        let places = u64::from(self.persistent_blocks(gpu) * 7).div_ceil(8);
        let most = places / self.blocks(problem.matrices);
        let most = most.min(Grid::MAX_CLUSTER.min(self.steps).into());
        (2..=most as u32).map(move |depth_blocks| Plan { depth_blocks, ..self })
    }

    /// Numbers of slices that fill the GPU once, twice and so on, where the tiles alone do not.
    fn useful_splits(&self, problem: &Outline, gpu: &GpuLimits) -> impl Iterator<Item = u32> {
        let (blocks, multiprocessors) =
            (self.blocks(problem.matrices), u64::from(gpu.multiprocessors));
        let most = MAX_SLICES.min(self.steps.into()).min(MAX_PARTIAL_BYTES / problem.slice_bytes());
        let mut previous = 1;
        let algorithm = self.variant.algorithm;
        let splits = !algorithm.fuses_all()
            && !matches!(algorithm, Algorithm::WgmmaLinear | Algorithm::WgmmaWave);
        let rounds =
            if splits && problem.gated.is_none() && most > 1 { &[1, 2, 4, 8][..] } else { &[] };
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

    /// Blocks in a cluster.
    pub fn cluster_blocks(&self) -> u32 {
        self.cluster * self.depth_blocks
    }

    /// Tiles in all, counting each part of the depth.
    fn blocks(&self, matrices: u64) -> u64 {
        let tiles = u64::from(self.tiles[0] * self.cluster_blocks()) * u64::from(self.tiles[1]);
        tiles.saturating_mul(matrices).saturating_mul(self.slices().into())
    }

    /// `None` if there are more tiles than a launch can number.
    pub fn schedule(&self, problem: &Problem, gpu: &GpuLimits) -> Option<Schedule> {
        let is_shallow = self.variant.stage.is_some() && self.is_one_wave(problem, gpu);
        let band = if is_shallow { ONE_WAVE_BAND_ROWS } else { BAND_ROWS }
            / (self.variant.tile[0] * self.cluster);
        Schedule::new(self.tiles, band, problem.batch, self.steps, self.slice_steps)
    }

    fn is_one_wave(&self, problem: &Problem, gpu: &GpuLimits) -> bool {
        self.blocks(problem.matrices()) <= u64::from(self.persistent_blocks(gpu))
    }

    /// Whether the operands are read in one pass and are too large to stay in L2, where they would
    /// only push out the partial sums and whatever the next kernel needs.
    pub fn streams(&self, problem: &Problem, gpu: &GpuLimits) -> bool {
        let elements = problem.elements(0).saturating_add(problem.elements(1));
        self.is_one_wave(problem, gpu) && elements > (gpu.l2_bytes / problem.float.size()) as u64
    }

    /// How many steps of each block's first tile are asked into L2 while the previous kernel ends.
    pub fn early_steps(&self, problem: &Problem, gpu: &GpuLimits) -> u32 {
        let elements = problem.elements(0).saturating_add(problem.elements(1));
        let share = elements as f64 * problem.float.size() as f64 / gpu.l2_bytes as f64;
        let steps = self.slice_steps.div_ceil(self.depth_blocks);
        if !self.variant.algorithm.is_persistent() && share <= SMALL_OPERANDS {
            return steps;
        }
        let waves = self.blocks(problem.matrices()).div_ceil(self.persistent_blocks(gpu).into());
        ((EARLY_SHARE * waves as f64 / share).min(1.0) * f64::from(steps)) as u32
    }

    /// A thin kernel's loads in flight need L1, and a multiprocessor that never idles keeps the previous kernel's
    /// shared memory in its place. That costs a very long one more than the overlap gains.
    pub fn overlaps_previous(&self, problem: &Problem, gpu: &GpuLimits) -> bool {
        let bytes = problem.elements(1).saturating_mul(problem.float.size() as u64);
        self.variant.algorithm != Algorithm::Thin || bytes < LONG_STREAM * gpu.l2_bytes as u64
    }

    /// The blocks of a persistent kernel that the GPU holds at once.
    fn persistent_blocks(&self, gpu: &GpuLimits) -> u32 {
        gpu.multiprocessors * self.variant.instance.info.bounds.min_blocks
    }

    /// The blocks to launch for a schedule.
    pub fn grid(&self, schedule: &Schedule, gpu: &GpuLimits) -> u32 {
        if !self.variant.algorithm.is_persistent() {
            return schedule.units().saturating_mul(self.cluster_blocks());
        }
        let clusters = self.persistent_blocks(gpu) / self.cluster;
        clusters.min(schedule.units()) * self.cluster
    }
}

/// A plan, with what it is for.
struct Proposal {
    problem: Outline,
    gpu: GpuLimits,
    plan: Plan,
}

impl Candidate for Proposal {
    fn kernel(&self) -> &'static str {
        self.plan.variant.instance.info.name
    }

    fn cycles(&self, costs: &Costs) -> f64 {
        let problem = if self.plan.transposed { &self.problem.transposed() } else { &self.problem };
        costs.matmul.cycles(problem, &self.plan, &self.gpu)
    }

    fn impose(&self) {
        Memo::impose(&PLANS, (self.problem, self.gpu), Some(self.plan));
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plan = &self.plan;
        f.write_str(&plan.variant.name)?;
        if plan.transposed {
            f.write_str(", transposed")?;
        }
        if plan.cluster > 1 {
            f.write_str(", in pairs")?;
        }
        if plan.depth_blocks > 1 {
            write!(f, ", {} blocks deep", plan.depth_blocks)?;
        }
        if plan.slices() > 1 {
            write!(f, ", {} slices of {} steps", plan.slices(), plan.slice_steps)?;
        }
        Ok(())
    }
}
