//! The matmul kernels that a problem can use, and how fast each one is.

use super::{Operand, Problem};
use crate::{Arch, DType, Precision};

/// A kernel, apart from its tile and its types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Wgmma,
    WgmmaSplit,
    MmaAsync,
    MmaGather,
    MmaGatherTuring,
    Fma,
}

/// How an operand reaches the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    InPlace,
    /// Through a copy with aligned lines.
    Aligned {
        mn_major: bool,
    },
    /// Through a K-major copy of its leading and trailing parts.
    Split,
}

/// One compiled kernel. Its costs are in cycles of an H100, fitted to timings of every kernel on a
/// spread of shapes; on other GPUs only their ratios matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kernel {
    pub unit: Unit,
    /// The rows that a block takes of each operand.
    pub tile: [u32; 2],
    /// Blocks that a multiprocessor runs at once.
    pub resident: u32,
    /// How long a step occupies the multiprocessor.
    pub step_busy: u32,
    /// How long a step takes a block that has the multiprocessor to itself.
    pub step_alone: u32,
    /// What a tile costs beside its steps.
    pub tile_overhead: u32,
}

const fn kernel(unit: Unit, tile: [u32; 2], resident: u32, costs: [u32; 3]) -> Kernel {
    Kernel {
        unit,
        tile,
        resident,
        step_busy: costs[0],
        step_alone: costs[1],
        tile_overhead: costs[2],
    }
}

const HOPPER: &[Kernel] = &[
    kernel(Unit::Wgmma, [128, 256], 1, [1024, 1024, 1000]),
    kernel(Unit::Wgmma, [128, 192], 1, [800, 800, 800]),
    kernel(Unit::Wgmma, [128, 128], 1, [600, 600, 600]),
    kernel(Unit::Wgmma, [64, 128], 1, [420, 420, 600]),
    kernel(Unit::Wgmma, [64, 64], 2, [300, 300, 400]),
    kernel(Unit::MmaGather, [64, 64], 2, [600, 1200, 1200]),
    kernel(Unit::MmaGather, [32, 32], 6, [300, 1200, 1200]),
];

const AMPERE: &[Kernel] = &[
    kernel(Unit::MmaAsync, [128, 256], 1, [950, 950, 6000]),
    kernel(Unit::MmaAsync, [64, 128], 2, [350, 450, 2500]),
    kernel(Unit::MmaGather, [64, 64], 2, [600, 1200, 1200]),
    kernel(Unit::MmaGather, [32, 32], 6, [300, 1200, 1200]),
];

const TURING: &[Kernel] = &[
    kernel(Unit::MmaGatherTuring, [128, 128], 1, [2000, 2000, 4000]),
    kernel(Unit::MmaGatherTuring, [64, 64], 2, [700, 1200, 1200]),
];

/// The last is for problems too small to repay the split.
const SPLIT: &[Kernel] = &[kernel(Unit::WgmmaSplit, [128, 128], 1, [1600, 1600, 2500]), FMA[1]];

const FMA: &[Kernel] = &[
    kernel(Unit::Fma, [128, 128], 2, [1300, 1500, 5000]),
    kernel(Unit::Fma, [64, 64], 4, [750, 1000, 2000]),
    kernel(Unit::Fma, [16, 128], 4, [450, 900, 1200]),
];

/// The kernels of a tier that keep a precision's promise.
pub(super) fn for_problem(problem: &Problem, arch: Arch) -> &'static [Kernel] {
    match (problem.dtype, problem.precision, arch) {
        (DType::F32, Precision::Split, Arch::Sm90a) => SPLIT,
        (DType::F32, Precision::Full | Precision::Split, _) => FMA,
        (DType::F16, _, Arch::Sm75) => TURING,
        (_, _, Arch::Sm75) => FMA,
        (_, _, Arch::Sm90a) => HOPPER,
        _ => AMPERE,
    }
}

impl Kernel {
    /// The depth of a step.
    pub fn step(&self, dtype: DType) -> u32 {
        match self.unit {
            Unit::Fma if self.tile[0] == 128 => 8,
            Unit::Fma => 16,
            Unit::MmaAsync => 64 / dtype.size() as u32,
            _ => 128 / dtype.size() as u32,
        }
    }

    /// Whether its blocks stay for tile after tile, and may pair up in clusters.
    pub fn is_persistent(&self) -> bool {
        matches!(self.unit, Unit::Wgmma | Unit::WgmmaSplit)
    }

    /// How each operand gets to it. `None` if only the transposed problem suits it.
    pub(super) fn packing(&self, problem: &Problem) -> Option<[Packing; 2]> {
        let to = |operand: Operand, mn_major: bool| match operand.aligned
            && operand.mn_major == mn_major
        {
            true => Packing::InPlace,
            false => Packing::Aligned { mn_major },
        };
        let ([lhs, rhs], is_half) = (problem.operands, problem.dtype != DType::F32);
        match self.unit {
            Unit::MmaGather | Unit::MmaGatherTuring | Unit::Fma => Some([Packing::InPlace; 2]),
            _ if problem.depth == 0 => None,
            Unit::WgmmaSplit => (problem.depth < 1 << 29).then_some([Packing::Split; 2]),
            Unit::Wgmma => Some([to(lhs, lhs.mn_major), to(rhs, rhs.mn_major && is_half)]),
            Unit::MmaAsync if is_half && lhs.mn_major && !rhs.mn_major => None,
            Unit::MmaAsync => {
                Some([lhs, rhs].map(|operand| to(operand, operand.mn_major && is_half)))
            }
        }
    }
}
