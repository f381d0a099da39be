//! The compiled matmul kernels, read from their `#[kernel]` lists, and the problems that each takes.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use warpsmith_device::dispatch::FloatType;
use warpsmith_device::instance::Instance;
use warpsmith_kernels::matmul::{self as kernels, Stage};

use super::outline::{Outline, Side, Store};
use crate::plan::units::Units;
use crate::{Arch, DType, Precision};

/// Each row reads the whole rhs again.
const MAX_DOT_ROWS: u32 = 32;

/// And so does each tile of rows of the thin kernels.
const MAX_THIN_TILES: u32 = 4;

/// Where it pays to hide a linear layer's stores. Below, they are all of its time; above, little.
const HIDING_DEPTHS: RangeInclusive<u32> = 256..=1536;

/// A kernel, apart from its tile and its types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Algorithm {
    Wgmma,
    WgmmaLinear,
    WgmmaFused,
    WgmmaWide,
    WgmmaWave,
    WgmmaSplit,
    Thin,
    ThinExact,
    MmaAsync,
    MmaGather,
    MmaGatherTuring,
    Fma,
    Dot,
}

/// How an operand reaches the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Supply {
    InPlace,
    /// Through a copy with aligned lines.
    Aligned {
        mn_major: bool,
    },
    /// Through a K-major copy of its leading and trailing parts.
    Split,
}

/// One instance of a kernel.
#[derive(Debug)]
pub(crate) struct Variant {
    pub algorithm: Algorithm,
    pub instance: Instance,
    /// The rows and columns of a block's results.
    pub tile: [u32; 2],
    /// What it loads in a step, if it does so through TMA.
    pub stage: Option<Stage>,
    /// The operand that has second weights.
    gated: Option<usize>,
    /// The depth of a step.
    pub(super) step: u32,
    /// Its row in the table of costs, which it shares with those that differ only in types and layouts.
    pub(super) name: String,
    /// Its place in [`VARIANTS`].
    pub(super) index: usize,
    float: FloatType,
    /// Which operands are MN-major, if it is compiled for that.
    majors: Option<[bool; 2]>,
}

pub(super) static VARIANTS: LazyLock<Vec<Variant>> = LazyLock::new(|| {
    use Algorithm::*;
    // A kernel with no parameter `T` takes the type that is named here.
    let lists: [(_, &[Instance], _); _] = [
        (Wgmma, &kernels::wgmma_instances(), None),
        (WgmmaLinear, &kernels::wgmma_linear_instances(), None),
        (WgmmaFused, &kernels::wgmma_fused_instances(), None),
        (WgmmaFused, &kernels::wgmma_fused_gated_instances(), None),
        (WgmmaWide, &kernels::wgmma_wide_instances(), None),
        (WgmmaWave, &kernels::wgmma_wave_instances(), None),
        (WgmmaWave, &kernels::wgmma_wave_gated_instances(), None),
        (WgmmaSplit, &kernels::wgmma_split_instances(), Some(DType::F32)),
        (Thin, &kernels::thin_instances(), None),
        (Thin, &kernels::thin_gated_instances(), None),
        (ThinExact, &kernels::thin_exact_instances(), None),
        (MmaAsync, &kernels::mma_async_instances(), None),
        (MmaAsync, &kernels::mma_async_tf32_instances(), Some(DType::F32)),
        (MmaGather, &kernels::mma_gather_instances(), None),
        (MmaGatherTuring, &kernels::mma_gather_turing_instances(), Some(DType::F16)),
        (Fma, &kernels::fma_instances(), Some(DType::F32)),
        (Fma, &kernels::fma_bf16_instances(), Some(DType::BF16)),
        (Dot, &kernels::dot_instances(), None),
    ];
    let mut variants = Vec::new();
    for (algorithm, instances, only) in lists {
        for &instance in instances {
            let dtype = only.or(instance.dtype("T"));
            let float = dtype.and_then(DType::float_type).expect("a matmul kernel takes floats");
            variants.push(Variant::new(algorithm, instance, float, variants.len()));
        }
    }
    variants
});

/// Those for one row that first take its norm, and those that do not.
static NORMED: LazyLock<Vec<Variant>> = LazyLock::new(|| {
    chosen_by_rule(&[&kernels::thin_normed_instances(), &kernels::thin_normed_gated_instances()])
});
static SINGLE: LazyLock<Vec<Variant>> =
    LazyLock::new(|| chosen_by_rule(&[&kernels::thin_single_instances()]));

/// Thin kernels that have no costs. They gain on the kernels around them, which the time of one call does not show.
fn chosen_by_rule(lists: &[&[Instance]]) -> Vec<Variant> {
    let variant = |instance: Instance| {
        let float = instance.dtype("T").and_then(DType::float_type)?;
        Some(Variant::new(Algorithm::Thin, instance, float, usize::MAX))
    };
    lists.concat().into_iter().filter_map(variant).collect()
}

impl Algorithm {
    /// Whether its blocks stay for tile after tile.
    pub fn is_persistent(self) -> bool {
        matches!(self, Self::Wgmma | Self::WgmmaLinear | Self::WgmmaSplit) || self.fuses_all()
    }

    /// Whether TMA brings it the residual, and takes away the results of any epilogue.
    pub fn fuses_all(self) -> bool {
        matches!(self, Self::WgmmaFused | Self::WgmmaWide)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Wgmma | Self::WgmmaLinear => "wgmma",
            Self::WgmmaFused => "wgmma_fused",
            Self::WgmmaWide => "wgmma_wide",
            Self::WgmmaWave => "wgmma_wave",
            Self::WgmmaSplit => "wgmma_split",
            Self::Thin => "thin",
            Self::ThinExact => "thin_exact",
            Self::MmaAsync => "mma_async",
            Self::MmaGather => "mma_gather",
            Self::MmaGatherTuring => "mma_gather_turing",
            Self::Fma => "fma",
            Self::Dot => "dot",
        }
    }

    /// Whether it runs on this tier, and keeps the precision's promise.
    fn serves(self, problem: &Outline, arch: Arch) -> bool {
        let tensor_cores = Units::new(problem.float, problem.precision, arch) == Units::TensorCores;
        let hopper = tensor_cores && arch == Arch::Sm90a;
        let is_linear = problem.store(1) == Store::Tiles;
        match self {
            Self::WgmmaWave => hopper && problem.has_quads(),
            _ if problem.rectifies => self == Self::WgmmaFused && hopper && problem.has_slabs(),
            Self::Wgmma => hopper,
            Self::WgmmaLinear => hopper && is_linear,
            Self::WgmmaFused => {
                hopper
                    && problem.has_slabs()
                    && (!is_linear || HIDING_DEPTHS.contains(&problem.depth))
            }
            Self::WgmmaWide => hopper && problem.has_wide_slabs() && !is_linear,
            Self::WgmmaSplit => problem.precision == Precision::Split && arch == Arch::Sm90a,
            Self::MmaAsync => tensor_cores && arch == Arch::Sm80,
            Self::Thin | Self::MmaGather => tensor_cores && arch != Arch::Sm75,
            Self::MmaGatherTuring => tensor_cores && arch == Arch::Sm75,
            Self::Fma => !tensor_cores,
            Self::ThinExact => problem.float == FloatType::F32,
            Self::Dot => true,
        }
    }
}

impl Variant {
    fn new(algorithm: Algorithm, instance: Instance, float: FloatType, index: usize) -> Self {
        // A kernel with a single size has no parameter for it.
        let size = |name| {
            instance.number(name).unwrap_or(match algorithm {
                Algorithm::Thin if name == "N" => 8,
                Algorithm::Dot | Algorithm::Thin => 1,
                Algorithm::MmaGather => 64,
                Algorithm::WgmmaWide if name == "N" => kernels::WIDE_COLUMNS,
                _ => 128,
            })
        };
        let (tile, element_bytes) = ([size("M"), size("N")], float.size() as u32);
        let step = instance.number("K").unwrap_or(match algorithm {
            Algorithm::Dot => 2048 / tile[1],
            Algorithm::MmaAsync => 64 / element_bytes,
            Algorithm::Thin | Algorithm::ThinExact => {
                kernels::thin_step(size("STRIPS"), float.size())
            }
            _ => 128 / element_bytes,
        });
        let flag = |name| instance.number(name).map(|flag| flag != 0);
        let majors = flag("LHS_MN").zip(flag("RHS_MN")).map(<[bool; 2]>::from);
        let (gated, bytes) = (instance.info.name.contains("gated"), float.size());
        let stage = match algorithm {
            Algorithm::Wgmma => Some(Stage::general(tile, bytes)),
            Algorithm::WgmmaLinear | Algorithm::WgmmaSplit => Some(Stage::k_major(tile)),
            Algorithm::WgmmaFused | Algorithm::WgmmaWide => {
                Some(Stage::with_weights(tile, bytes, 1, gated))
            }
            Algorithm::WgmmaWave => Some(Stage::with_weights(tile, bytes, 0, gated)),
            _ => None,
        };
        let suffix = if gated { "_gated" } else { "" };
        let name = format!("{}_{}x{}{suffix}", algorithm.name(), tile[0], tile[1]);
        let gated = gated.then_some(usize::from(algorithm != Algorithm::WgmmaWave));
        let tile = [0, 1].map(|side| tile[side] / if gated == Some(side) { 2 } else { 1 });
        Self { algorithm, instance, tile, stage, gated, step, name, index, float, majors }
    }

    /// Those of a tier that take the problem's type, precision and output.
    pub(super) fn serving(problem: &Outline, arch: Arch) -> impl Iterator<Item = &'static Self> {
        VARIANTS.iter().filter(move |variant| variant.serves(problem, arch))
    }

    /// The one that multiplies so many `rows` of f32 by `weights` of halves, if they are few enough.
    pub fn for_mixed(weights: FloatType, rows: u32) -> Option<&'static Self> {
        let exact = VARIANTS.iter().filter(|variant| variant.algorithm == Algorithm::ThinExact);
        let fitting = exact
            .filter(|variant| variant.float == weights && rows <= MAX_THIN_TILES * variant.tile[0]);
        fitting.min_by_key(|variant| rows.div_ceil(variant.tile[0]))
    }

    /// The one of a tier that multiplies the norm of a row.
    pub(super) fn for_normed(problem: &Outline, arch: Arch) -> Option<&'static Self> {
        NORMED.iter().find(|variant| variant.serves(problem, arch))
    }

    /// The one of a tier for a single row: the first whose step takes all the depth, or else the deepest.
    pub(super) fn for_single(problem: &Outline, arch: Arch) -> Option<&'static Self> {
        let mut serving = SINGLE.iter().filter(|variant| {
            variant.instance.info.tiers.contains(&arch) && variant.serves(problem, arch)
        });
        serving.clone().find(|variant| variant.step >= problem.depth).or(serving.next_back())
    }

    fn serves(&self, problem: &Outline, arch: Arch) -> bool {
        self.float == problem.float
            && self.gated == problem.gated
            && self.algorithm.serves(problem, arch)
    }

    /// How each operand gets to it. `None` if it cannot take the problem this way round.
    pub(super) fn supply(&self, problem: &Outline) -> Option<[Supply; 2]> {
        let aligned_as =
            |side: Side, mn_major: bool| match side.aligned && side.mn_major == mn_major {
                true => Supply::InPlace,
                false => Supply::Aligned { mn_major },
            };
        // Only halves can be transposed on their way from shared memory.
        let loadable = problem.sides.map(|side| side.mn_major && problem.float.size() == 2);
        let [lhs, rhs] = problem.sides;
        match self.algorithm {
            Algorithm::Dot => {
                // A warp's lanes go along the columns if the tile has one for each, else along K.
                let reads_lines = rhs.mn_major == (self.tile[1] >= warpsmith_device::warp::SIZE);
                (lhs.rows <= MAX_DOT_ROWS && reads_lines).then_some([Supply::InPlace; 2])
            }
            Algorithm::MmaGather | Algorithm::MmaGatherTuring | Algorithm::Fma => {
                Some([Supply::InPlace; 2])
            }
            _ if problem.depth == 0 => None,
            Algorithm::Thin | Algorithm::ThinExact => {
                let is_whole = (problem.depth as usize * problem.float.size()).is_multiple_of(16);
                let is_few = lhs.rows <= MAX_THIN_TILES * self.tile[0];
                let in_place = aligned_as(rhs, false) == Supply::InPlace;
                (is_whole && is_few && in_place).then(|| [aligned_as(lhs, false), Supply::InPlace])
            }
            Algorithm::WgmmaSplit => (problem.depth < 1 << 29).then_some([Supply::Split; 2]),
            Algorithm::Wgmma
            | Algorithm::WgmmaLinear
            | Algorithm::WgmmaFused
            | Algorithm::WgmmaWide
            | Algorithm::WgmmaWave => {
                let Stage { turnable, gated, .. } = self.stage?;
                let supply = [(lhs, turnable[0]), (rhs, turnable[1])]
                    .map(|(side, turnable)| aligned_as(side, side.mn_major && turnable));
                gated.is_none_or(|side| supply[side] == Supply::InPlace).then_some(supply)
            }
            Algorithm::MmaAsync => self
                .majors
                .is_none_or(|majors| majors == loadable)
                .then(|| [aligned_as(lhs, loadable[0]), aligned_as(rhs, loadable[1])]),
        }
    }
}
