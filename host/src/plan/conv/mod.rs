//! Chooses the kernels of a convolution.

mod bands;
mod depthwise;
mod direct;
mod gemm;
mod packing;
mod tiling;

use warpsmith_kernels::index::Divisor;

use crate::backend::GpuLimits;
use crate::ops::conv::Problem;
pub(crate) use depthwise::Depthwise;
pub(crate) use direct::{Blocking, Direct};
pub(crate) use gemm::{Gemm, Operands};
pub(crate) use packing::{Packing, Units};
pub(crate) use tiling::{Loop, Tiling};

/// The GEMM kernels count in 32 bits, below this bound.
const INDEX_LIMIT: usize = 1 << 30;
/// Packed weights smaller than this are not worth a pass of their own.
const MIN_PART_BYTES: usize = 64 << 10;

pub(crate) enum Plan {
    Depthwise(Depthwise),
    Direct(Direct),
    Gemm(Gemm),
    /// The packed weights do not fit in the scratch, so the output channels before this one and
    /// the rest are computed apart.
    SplitAt(usize),
}

impl Plan {
    /// A plan whose scratch takes at most `room` bytes. The weights need none if they are `packed`.
    pub fn new(
        problem: &Problem,
        packing: Option<Packing>,
        packed: bool,
        room: usize,
        gpu: &GpuLimits,
    ) -> Self {
        let gemm = packing.and_then(|packing| {
            let weight_bytes = if packed { 0 } else { packing.bytes() };
            match room.checked_sub(weight_bytes) {
                Some(left) => Gemm::new(problem, packing, gpu, left, packed).map(Self::Gemm),
                None if weight_bytes >= 2 * MIN_PART_BYTES => {
                    middle_channel(problem).map(Self::SplitAt)
                }
                None => None,
            }
        });
        gemm.or_else(|| Depthwise::new(problem).map(Self::Depthwise))
            .unwrap_or_else(|| Self::Direct(Direct::new(problem, gpu)))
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
