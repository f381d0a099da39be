//! Which kernel multiplies a few rows by quantised weights, and how its warps share them.

use warpsmith_device::instance::Instance;
use warpsmith_device::{Arch, DType};
use warpsmith_kernels::quantized::{self as kernels, LINES, QuantType, STEP, WARPS};

use super::costs::cheapest;
use crate::limits::GpuLimits;

/// What a block's start and end cost, in steps. It is an estimate.
const BLOCK_STEPS: f64 = 1.5;
/// How much more time a block takes for each of its steps with no other beside it. It is an estimate.
const ALONE: f64 = 0.3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub instance: Instance,
    /// The blocks that share the rows.
    pub passes: usize,
    /// The warps that share a tile's depth.
    pub splits: u32,
    pub blocks: usize,
    pub shared_bytes: u32,
}

/// `lines` counts a gate's too.
pub(crate) fn plan(
    format: QuantType,
    dtype: DType,
    [rows, lines, depth]: [usize; 3],
    gpu: &GpuLimits,
) -> Plan {
    let is_coded = dtype != DType::F32 && gpu.arch >= Arch::Sm80;
    let instance = match is_coded {
        true => kernels::coded_product_instances()
            [usize::from(rows > 8) * QuantType::ALL.len() + format as usize],
        false => kernels::exact_product_instances()[format as usize],
    };
    let (tokens, bounds) =
        (instance.number("TOKENS").expect("each product lists them"), instance.info.bounds);
    let (passes, steps) = (rows.div_ceil(tokens as usize), depth.div_ceil(STEP as usize) as u32);
    let of_split = if is_coded { kernels::token_bytes(tokens.min(rows as u32)) } else { 0 };

    let plans = (0..=WARPS.min(steps).ilog2()).map(|bits| Plan {
        instance,
        passes,
        splits: 1 << bits,
        blocks: lines.div_ceil(((LINES * WARPS) >> bits) as usize) * passes,
        shared_bytes: bounds.shared + (of_split << bits),
    });
    let time = |plan: &Plan| {
        let blocks = plan.blocks.div_ceil(gpu.multiprocessors as usize);
        let is_alone = 2 * (plan.shared_bytes + 1024) > gpu.shared_bytes;
        let lone = if is_alone { blocks } else { blocks % 2 };
        (f64::from(steps.div_ceil(plan.splits)) + BLOCK_STEPS)
            * (blocks as f64 + ALONE * lone as f64)
    };
    cheapest(plans.filter(|plan| plan.shared_bytes <= gpu.shared_bytes), time)
        .expect("every tier has room for one split")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_depth_is_split_to_fill_one_wave() {
        let h100 = GpuLimits::smallest(Arch::Sm90a, 132);
        let outcome = |sizes| {
            let plan = plan(QuantType::Q4_K, DType::BF16, sizes, &h100);
            (plan.splits, plan.blocks)
        };
        assert_eq!(outcome([1, 14_336, 4096]), (2, 224));
        assert_eq!(outcome([1, 4096, 14_336]), (8, 256));
        assert_eq!(outcome([1, 128_256, 2048]), (1, 1002));
        assert_eq!(outcome([1, 512, 256]), (1, 4));
        assert_eq!(outcome([20, 4096, 4096]), (4, 256));
    }

    #[test]
    fn every_format_fits_the_smallest_cards_with_any_rows() {
        for (&format, &arch) in
            QuantType::ALL.iter().flat_map(|it| Arch::ALL.iter().map(move |arch| (it, arch)))
        {
            let gpu = GpuLimits::smallest(arch, 40);
            for rows in [1, 8, 16, 32] {
                let plan = plan(format, DType::F16, [rows, 64, 8192], &gpu);
                assert!(plan.shared_bytes <= gpu.shared_bytes);
                assert!(plan.instance.info.name.contains(&format.name().to_lowercase()));
            }
        }
    }
}
