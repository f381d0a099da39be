//! Which kernel multiplies a few rows by quantised weights, and how its warps share them.

use warpsmith_device::instance::Instance;
use warpsmith_device::{Arch, DType};
use warpsmith_kernels::quantized::{self as kernels, QuantType, STEP, WARPS};

use crate::limits::GpuLimits;
use crate::problem::quantized::MOST_EXACT_ROWS;

/// With more, converting the weights once costs less than decoding them in each pass.
const MOST_ROUNDED_ROWS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub instance: Instance,
    /// The blocks that share the rows.
    pub passes: usize,
    /// The warps that share a tile's depth.
    pub splits: u32,
    pub blocks: usize,
}

fn has_tensor_cores(dtype: DType, gpu: &GpuLimits) -> bool {
    dtype != DType::F32 && gpu.arch >= Arch::Sm80
}

/// The most rows of this type for which the weights are decoded on their way to the multipliers.
pub(crate) fn most_rows(dtype: DType, gpu: &GpuLimits) -> usize {
    if has_tensor_cores(dtype, gpu) { MOST_ROUNDED_ROWS } else { MOST_EXACT_ROWS }
}

/// `lines` counts a gate's too.
pub(crate) fn plan(
    format: QuantType,
    dtype: DType,
    [rows, lines, depth]: [usize; 3],
    gpu: &GpuLimits,
) -> Plan {
    let instances = if !has_tensor_cores(dtype, gpu) {
        kernels::exact_product_instances()
    } else if rows <= MOST_EXACT_ROWS {
        kernels::coded_product_instances()
    } else {
        kernels::rounded_product_instances()
    };
    let instance = instances[format as usize];
    let number = |name| instance.number(name).expect("each product lists its tile") as usize;
    let (tiles, passes) = (lines.div_ceil(8 * number("STRIPS")), rows.div_ceil(number("TOKENS")));

    // As many warps as the GPU holds at once: a second wave would start with nothing on its way.
    let room = (gpu.multiprocessors * instance.info.bounds.min_blocks * WARPS) as usize;
    let wanted = (room / (tiles * passes)).min(depth.div_ceil(STEP as usize).next_power_of_two());
    let splits = 1 << wanted.clamp(1, WARPS as usize).ilog2();
    Plan { instance, passes, splits, blocks: tiles.div_ceil((WARPS / splits) as usize) * passes }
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
        assert_eq!(outcome([20, 4096, 4096]), (8, 256));
    }
}
