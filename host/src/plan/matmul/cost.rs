//! The estimated time of a plan, in cycles.

use super::outline::{Outline, Store};
use super::variants::VARIANTS;
use super::{Algorithm, Plan, Supply};
use crate::limits::GpuLimits;
use crate::plan::costs::{Lookup, cost_row};

cost_row! {
    /// One tile of one kernel.
    struct TileCosts {
        /// Blocks that a multiprocessor runs at once.
        resident,
        /// How long a step occupies the multiprocessor.
        step_busy,
        /// How long a step takes a block that has the multiprocessor to itself.
        step_alone,
        /// What a tile costs beside its steps and its stores.
        tile,
        /// What a launch costs beside its tiles.
        launch,
    }
}

cost_row! {
    /// Loading the operands.
    struct LoadCosts {
        /// Bytes from memory in a cycle, for each multiprocessor.
        rate,
        /// The factor on that time for the share of the multiprocessors that the last blocks leave idle.
        idle,
        /// The part of an operand that comes from memory again when many clusters read it.
        reread,
        /// One line through TMA.
        line,
        /// The factor on a line that starts inside a cache line.
        split_line,
        /// The factor on one that starts inside a 32-byte sector.
        split_sector,
        /// The factor on one that a cluster shares.
        shared,
        /// Bytes from L2 in a cycle, for each multiprocessor, where no neighbour reads the same ones.
        unshared_rate,
        /// How well traffic and arithmetic overlap: the power in whose norm they add up.
        norm,
        /// The factor on a step of the FMA kernel that cannot load vectors.
        scalar,
    }
}

cost_row! {
    /// A warp's store of 16x32 sums, by the way that they take.
    struct StoreCosts {
        tiles,
        pairs,
        staged,
        /// What a residual adds to that in the plain Hopper kernels, whose few warps wait for each piece's.
        residual,
        /// By `wgmma_wave`.
        quads,
        /// By `wgmma_fused`, in a block's last tile.
        fused,
        /// The factor on that beside the next tile's products, which hide as much as they take.
        hidden,
        /// By `wgmma_wide`.
        wide,
        /// The factor on `fused` and `wide` for an activation such as GELU.
        curve,
    }
}

cost_row! {
    /// What a plan may add to the one plain launch. Rates are as that of memory.
    struct ExtraCosts {
        /// Launching in clusters, with tiles of 64 rows.
        short_cluster,
        /// The same with taller tiles.
        tall_cluster,
        /// Adding up a tile in a cluster, and what each of its blocks adds to that.
        divided,
        divided_block,
        /// The factor on such a cluster's steps, which are bound by L2 more than by their multiprocessors.
        crowding,
        repack,
        repack_rate,
        /// The factor on a repacking that changes the major.
        repack_turned,
        /// The kernel that adds the slices of K.
        sum,
        sum_slice,
        sum_rate,
    }
}

cost_row! {
    /// The loads of the thin kernels.
    struct ThinCosts {
        /// Bytes of weights in a cycle, for each multiprocessor.
        rate,
        /// The part of that time that each further tile of tokens adds.
        reread,
        /// The most that memory gives, which bounds the whole time.
        peak_rate,
        /// Bytes of tokens in a cycle, which every block reads from L2.
        token_rate,
    }
}

/// The blocks of a multiprocessor.
struct Occupancy {
    /// On average.
    even_share: f64,
    /// Of the busiest one.
    blocks: f64,
    /// How many run at once, and how many times in a row.
    resident: f64,
    rounds: f64,
}

#[derive(Debug)]
pub(crate) struct Model {
    /// For each of [`VARIANTS`].
    tiles: Vec<TileCosts>,
    load: LoadCosts,
    thin: ThinCosts,
    store: StoreCosts,
    extra: ExtraCosts,
}

impl Model {
    pub(in crate::plan) fn read(lookup: Lookup<'_>) -> Self {
        Self {
            tiles: VARIANTS.iter().map(|variant| TileCosts::read(&variant.name, lookup)).collect(),
            load: LoadCosts::read("matmul_load", lookup),
            thin: ThinCosts::read("matmul_thin", lookup),
            store: StoreCosts::read("matmul_store", lookup),
            extra: ExtraCosts::read("matmul_extra", lookup),
        }
    }

    /// `problem` is the way round that the plan takes it.
    pub(super) fn cycles(&self, problem: &Outline, plan: &Plan, gpu: &GpuLimits) -> f64 {
        let (costs, multiprocessors) =
            (&self.tiles[plan.variant.index], f64::from(gpu.multiprocessors));
        let even_share = plan.blocks(problem.matrices) as f64 / multiprocessors;
        let (blocks, resident) = (even_share.ceil(), costs.resident.round().max(1.0));
        let occupancy =
            Occupancy { even_share, blocks, resident, rounds: (blocks / resident).ceil() };
        let kernel = match plan.variant.algorithm {
            Algorithm::Thin | Algorithm::ThinExact => {
                self.thin(problem, plan, &occupancy, multiprocessors)
            }
            _ => self.pipelined(problem, plan, &occupancy, multiprocessors),
        };
        costs.launch
            + kernel
            + self.cluster(plan)
            + self.repacking(problem, plan, multiprocessors)
            + self.summing(problem, plan, multiprocessors)
    }

    /// A kernel whose loads run ahead of its arithmetic.
    fn pipelined(
        &self,
        problem: &Outline,
        plan: &Plan,
        occupancy: &Occupancy,
        multiprocessors: f64,
    ) -> f64 {
        let (costs, &Occupancy { even_share, blocks, resident, rounds }) =
            (&self.tiles[plan.variant.index], occupancy);
        let crowding = if plan.depth_blocks > 1 { self.extra.crowding } else { 1.0 };
        let step =
            overlap(crowding * blocks * self.step_busy(problem, plan), rounds * costs.step_alone);
        let products = f64::from(plan.slice_steps.div_ceil(plan.depth_blocks)) * step / rounds;
        let store = self.store(problem, plan);
        let ending = costs.tile + store;
        let later_round = match plan.variant.algorithm {
            Algorithm::WgmmaFused => overlap(products, store * self.store.hidden),
            _ => products + ending,
        };
        let arithmetic = products + ending + (rounds - 1.0) * later_round;

        let streaming =
            overlap(self.traffic(problem, plan) / self.load.rate, self.unshared(problem, plan));
        let used = even_share / blocks;
        let memory = streaming / multiprocessors * (used + (1.0 - used) * self.load.idle)
            + ending * blocks.min(resident);
        (arithmetic.powf(self.load.norm) + memory.powf(self.load.norm)).powf(self.load.norm.recip())
    }

    /// A thin kernel, in which little overlaps. `tile` is what it costs that some blocks start late.
    fn thin(
        &self,
        problem: &Outline,
        plan: &Plan,
        occupancy: &Occupancy,
        multiprocessors: f64,
    ) -> f64 {
        let (variant, costs) = (plan.variant, &self.tiles[plan.variant.index]);
        let tokens = problem.rows()[0].min(variant.tile[0]);
        let token_bytes = f64::from(tokens * variant.step) * problem.float.size() as f64;
        // The last step may be short.
        let full_steps = f64::from(problem.depth) / f64::from(variant.step * plan.slices());
        let busy =
            occupancy.blocks * full_steps * (costs.step_busy + token_bytes / self.thin.token_rate);
        let late = if occupancy.rounds > 1.0 { costs.tile } else { 0.0 };
        let rereads = 1.0 + self.thin.reread * f64::from(plan.tiles[0] - 1);
        let weights = problem.operand_bytes(1) * rereads / (self.thin.rate * multiprocessors);
        let chain = f64::from(plan.slice_steps) * costs.step_alone + busy + late + weights;
        chain.max(self.traffic(problem, plan) / (self.thin.peak_rate * multiprocessors))
    }

    /// How long one block's step occupies its multiprocessor.
    fn step_busy(&self, problem: &Outline, plan: &Plan) -> f64 {
        let (variant, rows) = (plan.variant, problem.rows());
        let products = self.tiles[variant.index].step_busy;
        let loads_vectors =
            |side: usize| problem.sides[side].aligned && rows[side] >= variant.tile[side];
        match variant.algorithm {
            Algorithm::WgmmaSplit => overlap(products, 2.0 * self.tma_step(problem, plan)),
            _ if variant.stage.is_some() => overlap(products, self.tma_step(problem, plan)),
            Algorithm::Fma if !(loads_vectors(0) && loads_vectors(1)) => {
                products * self.load.scalar
            }
            _ => products,
        }
    }

    /// How long TMA takes to bring one step of both operands.
    fn tma_step(&self, problem: &Outline, plan: &Plan) -> f64 {
        let lines = |side: usize| {
            let factor = match problem.sides[side].pitch_alignment {
                _ if plan.supply[side] != Supply::InPlace => 1.0,
                ..=16 => self.load.split_sector,
                32 | 64 => self.load.split_line,
                _ => 1.0,
            };
            let copies = if problem.gated == Some(side) { 2.0 } else { 1.0 };
            f64::from(problem.sides[side].rows.min(plan.variant.tile[side])) * copies * factor
        };
        let sharing = if plan.cluster > 1 { self.load.shared } else { 1.0 };
        self.load.line * (lines(0) + lines(1) * sharing)
    }

    /// How long the busiest warp takes to store its part of a tile.
    fn store(&self, problem: &Outline, plan: &Plan) -> f64 {
        let ([m, n], [rows, columns]) = (problem.rows(), plan.variant.tile);
        let (down, across) = (m.min(rows).div_ceil(16), n.min(columns).div_ceil(32));
        let curve = if problem.is_curved { self.store.curve } else { 1.0 };
        let among = |warps: u32| f64::from((down * across).min(rows * columns / (16 * 32 * warps)));
        match plan.variant.algorithm {
            Algorithm::Dot | Algorithm::Thin | Algorithm::ThinExact => 0.0,
            Algorithm::Fma => among(4) * self.store.staged,
            Algorithm::MmaAsync if problem.store(plan.slices()) == Store::Tiles => {
                among(8) * self.store.pairs
            }
            Algorithm::WgmmaWave => {
                f64::from(across) * self.store.quads / f64::from(plan.depth_blocks)
            }
            Algorithm::WgmmaFused => f64::from(across) * self.store.fused * curve,
            Algorithm::WgmmaWide => f64::from(across) * self.store.wide * curve,
            Algorithm::MmaAsync | Algorithm::MmaGather | Algorithm::MmaGatherTuring => {
                among(8) * self.store.staged
            }
            Algorithm::Wgmma | Algorithm::WgmmaLinear | Algorithm::WgmmaSplit => {
                f64::from(across)
                    * match problem.store(plan.slices()) {
                        Store::Tiles => self.store.tiles,
                        Store::Pairs => self.store.pairs,
                        Store::Staged if problem.has_residual && plan.slices() == 1 => {
                            self.store.staged + self.store.residual
                        }
                        Store::Staged => self.store.staged,
                    }
            }
        }
    }

    /// The bytes that the product moves to and from memory.
    fn traffic(&self, problem: &Outline, plan: &Plan) -> f64 {
        let read = |side: usize| {
            let later_readers = 1.0 - 1.0 / f64::from(plan.tiles[1 - side]);
            problem.operand_bytes(side) * (1.0 + self.load.reread * later_readers)
        };
        let written = if plan.slices() > 1 { 0.0 } else { problem.outputs() };
        let added = if problem.has_residual { problem.outputs() } else { 0.0 };
        // A last tile that overlaps its neighbour moves those results twice.
        let across = f64::from(plan.tiles[1] * plan.variant.tile[1]) / f64::from(problem.rows()[1]);
        let moves =
            if plan.variant.algorithm.fuses_all() && plan.tiles[1] > 1 { across } else { 1.0 };
        read(0) + read(1) + moves * (written + added) * problem.float.size() as f64
    }

    /// How long L2 takes, over all multiprocessors, where a cluster's blocks divide the depth. Otherwise
    /// neighbours ask for the same lines at once, and get them together.
    fn unshared(&self, problem: &Outline, plan: &Plan) -> f64 {
        let read = |side: usize| problem.operand_bytes(side) * f64::from(plan.tiles[1 - side]);
        if plan.depth_blocks > 1 { (read(0) + read(1)) / self.load.unshared_rate } else { 0.0 }
    }

    fn cluster(&self, plan: &Plan) -> f64 {
        match (plan.cluster, plan.variant.tile[0]) {
            _ if plan.depth_blocks > 1 => {
                self.extra.divided + f64::from(plan.depth_blocks) * self.extra.divided_block
            }
            (1, _) => 0.0,
            (_, ..=64) => self.extra.short_cluster,
            _ => self.extra.tall_cluster,
        }
    }

    fn repacking(&self, problem: &Outline, plan: &Plan, multiprocessors: f64) -> f64 {
        if plan.supply == [Supply::InPlace; 2] {
            return 0.0;
        }
        let moved = |side: usize| match plan.supply[side] {
            Supply::InPlace => 0.0,
            Supply::Aligned { mn_major } if mn_major != problem.sides[side].mn_major => {
                2.0 * problem.operand_bytes(side) * self.extra.repack_turned
            }
            Supply::Aligned { .. } => 2.0 * problem.operand_bytes(side),
            Supply::Split => 3.0 * problem.operand_bytes(side),
        };
        self.extra.repack + (moved(0) + moved(1)) / (self.extra.repack_rate * multiprocessors)
    }

    fn summing(&self, problem: &Outline, plan: &Plan, multiprocessors: f64) -> f64 {
        if plan.slices() == 1 {
            return 0.0;
        }
        let reading = 4.0 * problem.outputs() / (self.extra.sum_rate * multiprocessors);
        self.extra.sum + f64::from(plan.slices()) * (self.extra.sum_slice + reading)
    }
}

/// The time of two activities that overlap, but not perfectly.
fn overlap(a: f64, b: f64) -> f64 {
    (a.powi(4) + b.powi(4)).sqrt().sqrt()
}
