//! The matmul kernels that a problem can use, and how fast each one is.

use super::outline::{Outline, Side};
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
    Dot,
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

/// One compiled kernel, with its costs in cycles.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kernel {
    pub unit: Unit,
    /// The rows that a block takes of each operand.
    pub tile: [u32; 2],
    /// Blocks that a multiprocessor runs at once.
    pub resident: u32,
    /// How long a step occupies the multiprocessor.
    pub step_busy: f32,
    /// How long a step takes a block that has the multiprocessor to itself.
    pub step_alone: f32,
    /// What a tile costs beside its steps and its stores.
    pub tile_overhead: f32,
    /// What a launch costs beside its tiles.
    pub launch: f32,
}

const fn kernel(unit: Unit, tile: [u32; 2], resident: u32, costs: [f32; 4]) -> Kernel {
    let [step_busy, step_alone, tile_overhead, launch] = costs;
    Kernel { unit, tile, resident, step_busy, step_alone, tile_overhead, launch }
}

const GATHER: Kernel = kernel(Unit::MmaGather, [64, 64], 2, [1230., 1950., 470., 1410.]);

const HOPPER: &[Kernel] = &[
    kernel(Unit::Wgmma, [128, 256], 1, [1040., 620., 2710., 910.]),
    kernel(Unit::Wgmma, [128, 192], 1, [790., 460., 1810., 1610.]),
    kernel(Unit::Wgmma, [128, 128], 1, [580., 310., 1400., 1800.]),
    kernel(Unit::Wgmma, [64, 128], 1, [260., 350., 240., 2600.]),
    kernel(Unit::Wgmma, [64, 64], 2, [270., 490., 260., 2270.]),
    GATHER,
];

const AMPERE: &[Kernel] = &[
    kernel(Unit::MmaAsync, [128, 256], 1, [800., 890., 2320., 1380.]),
    kernel(Unit::MmaAsync, [64, 128], 2, [370., 420., 2610., 1340.]),
    GATHER,
];

const TURING: &[Kernel] = &[
    kernel(Unit::MmaGatherTuring, [128, 128], 1, [2600., 2600., 1500., 2000.]),
    Kernel { unit: Unit::MmaGatherTuring, ..GATHER },
];

/// The FMA kernels are for problems too small or too thin to repay the split.
const SPLIT: &[Kernel] =
    &[kernel(Unit::WgmmaSplit, [128, 128], 1, [1970., 930., 580., 5890.]), FMA[1], FMA[2]];

const FMA: &[Kernel] = &[
    kernel(Unit::Fma, [128, 128], 2, [1150., 1620., 210., 420.]),
    kernel(Unit::Fma, [64, 64], 4, [700., 1670., 290., 1200.]),
    kernel(Unit::Fma, [16, 128], 4, [550., 1430., 310., 1540.]),
];

/// For every tier, type and precision: the first for a K-major rhs, the second for an MN-major one.
pub(super) const DOT: &[Kernel] = &[
    kernel(Unit::Dot, [1, 8], 6, [400., 990., 220., 2050.]),
    kernel(Unit::Dot, [1, 32], 6, [360., 970., 260., 1770.]),
];

/// Each row reads the whole rhs again.
const MAX_DOT_ROWS: u32 = 32;

/// The kernels of a tier that keep a precision's promise.
pub(super) fn for_problem(problem: &Outline, arch: Arch) -> &'static [Kernel] {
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
            Unit::Dot => 2048 / self.tile[1],
            Unit::MmaAsync => 64 / dtype.size() as u32,
            _ => 128 / dtype.size() as u32,
        }
    }

    /// Whether its blocks stay for tile after tile, and may pair up in clusters.
    pub fn is_persistent(&self) -> bool {
        matches!(self.unit, Unit::Wgmma | Unit::WgmmaSplit)
    }

    /// How each operand gets to it. `None` if it cannot take the problem this way round.
    pub(super) fn packing(&self, problem: &Outline) -> Option<[Packing; 2]> {
        let to =
            |operand: Side, mn_major: bool| match operand.aligned && operand.mn_major == mn_major {
                true => Packing::InPlace,
                false => Packing::Aligned { mn_major },
            };
        let ([lhs, rhs], is_half) = (problem.sides, problem.dtype != DType::F32);
        match self.unit {
            Unit::Dot if lhs.rows > MAX_DOT_ROWS || rhs.mn_major != (self.tile[1] == 32) => None,
            Unit::MmaGather | Unit::MmaGatherTuring | Unit::Fma | Unit::Dot => {
                Some([Packing::InPlace; 2])
            }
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
