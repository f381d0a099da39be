//! The compiled matmul kernels, read from their `#[kernel]` lists, and the problems that each takes.

use std::sync::LazyLock;

use warpsmith_device::dispatch::FloatType;
use warpsmith_device::instance::Instance;
use warpsmith_kernels::matmul as kernels;

use super::outline::{Outline, Side};
use crate::plan::units::Units;
use crate::{Arch, DType, Precision};

/// Each row reads the whole rhs again.
const MAX_DOT_ROWS: u32 = 32;

/// A kernel, apart from its tile and its types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Algorithm {
    Wgmma,
    WgmmaSplit,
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
    /// The rows that a block takes of each operand.
    pub tile: [u32; 2],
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
        (WgmmaSplit, &kernels::wgmma_split_instances(), Some(DType::F32)),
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

impl Algorithm {
    /// Whether it loads through TMA, in blocks that stay for tile after tile and may pair up.
    pub fn is_persistent(self) -> bool {
        matches!(self, Self::Wgmma | Self::WgmmaSplit)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Wgmma => "wgmma",
            Self::WgmmaSplit => "wgmma_split",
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
        match self {
            Self::Wgmma => tensor_cores && arch == Arch::Sm90a,
            Self::WgmmaSplit => problem.precision == Precision::Split && arch == Arch::Sm90a,
            Self::MmaAsync => tensor_cores && arch == Arch::Sm80,
            Self::MmaGather => tensor_cores && arch != Arch::Sm75,
            Self::MmaGatherTuring => tensor_cores && arch == Arch::Sm75,
            Self::Fma => !tensor_cores,
            Self::Dot => true,
        }
    }
}

impl Variant {
    fn new(algorithm: Algorithm, instance: Instance, float: FloatType, index: usize) -> Self {
        // A kernel with a single size has no parameter for it.
        let size = |name| {
            instance.number(name).unwrap_or(match algorithm {
                Algorithm::Dot => 1,
                Algorithm::MmaGather => 64,
                _ => 128,
            })
        };
        let (tile, element_bytes) = ([size("M"), size("N")], float.size() as u32);
        let step = instance.number("K").unwrap_or(match algorithm {
            Algorithm::Dot => 2048 / tile[1],
            Algorithm::MmaAsync => 64 / element_bytes,
            _ => 128 / element_bytes,
        });
        let flag = |name| instance.number(name).map(|flag| flag != 0);
        let majors = flag("LHS_MN").zip(flag("RHS_MN")).map(<[bool; 2]>::from);
        let name = format!("{}_{}x{}", algorithm.name(), tile[0], tile[1]);
        Self { algorithm, instance, tile, step, name, index, float, majors }
    }

    /// Those of a tier that take the problem's type and precision.
    pub(super) fn serving(problem: &Outline, arch: Arch) -> impl Iterator<Item = &'static Self> {
        let serves = move |variant: &&Self| {
            variant.float == problem.float && variant.algorithm.serves(problem, arch)
        };
        VARIANTS.iter().filter(serves)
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
            Algorithm::WgmmaSplit => (problem.depth < 1 << 29).then_some([Supply::Split; 2]),
            Algorithm::Wgmma => Some([aligned_as(lhs, lhs.mn_major), aligned_as(rhs, loadable[1])]),
            Algorithm::MmaAsync => self
                .majors
                .is_none_or(|majors| majors == loadable)
                .then(|| [aligned_as(lhs, loadable[0]), aligned_as(rhs, loadable[1])]),
        }
    }
}
