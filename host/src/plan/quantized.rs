//! Which kernel multiplies a few rows by quantised weights, and how its blocks and warps share them.

use warpsmith_device::instance::Instance;
use warpsmith_device::{Arch, DType};
use warpsmith_kernels::quantized::{self as kernels, LINES, QuantType, STEP, WARPS};

use super::costs::cheapest;
use crate::limits::GpuLimits;

/// The numbers of slices that are weighed.
const SLICES: [u32; 4] = [1, 2, 4, 8];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub instance: Instance,
    /// The blocks that share the rows.
    pub passes: usize,
    /// The blocks that share the depth, the warps of each that do, and the steps of one.
    pub slices: u32,
    pub splits: u32,
    pub turns: u32,
    pub blocks: usize,
    pub shared_bytes: u32,
    /// The rows of a block.
    rows: u32,
}

/// `lines` counts a gate's too.
pub(crate) fn plan(format: QuantType, dtype: DType, sizes: [usize; 3], gpu: &GpuLimits) -> Plan {
    let [rows, lines, depth] = sizes;
    let steps = depth.div_ceil(STEP as usize) as u32;
    let best_of = |instance: Instance, token_bytes: fn(u32) -> u32| {
        let tokens = instance.number("TOKENS").expect("each product lists them");
        let (passes, rows) = (rows.div_ceil(tokens as usize), tokens.min(rows as u32));
        let divided = |splits: u32, slices: u32| {
            let turns = steps.div_ceil(splits * slices);
            let slices = steps.div_ceil(splits * turns);
            let blocks =
                lines.div_ceil((LINES * WARPS / splits) as usize) * slices as usize * passes;
            let shared_bytes = instance.info.bounds.shared + token_bytes(rows) * splits;
            Plan { instance, passes, slices, splits, turns, blocks, shared_bytes, rows }
        };
        let plans = (0..=WARPS.min(steps).ilog2())
            .flat_map(|bits| SLICES.map(|slices| divided(1 << bits, slices)));
        cheapest(plans.filter(|plan| plan.shared_bytes <= gpu.shared_bytes), |plan| {
            plan.microseconds(format, sizes, gpu)
        })
    };
    let coded = |wide: usize| {
        best_of(
            kernels::coded_product_instances()[wide * QuantType::ALL.len() + format as usize],
            kernels::token_bytes,
        )
    };
    let plan = match dtype != DType::F32 && gpu.arch >= Arch::Sm80 {
        true => (0..=usize::from(rows > 8)).rev().find_map(coded),
        false => best_of(kernels::exact_product_instances()[format as usize], |_| 0),
    };
    plan.expect("every tier has room for one split of 8 rows").spread(gpu)
}

impl Plan {
    /// Blocks that start beside the previous kernel take the first places that it frees, often two on a multiprocessor
    /// while others get none. So long ones that could each have their own ask for over half its shared memory.
    fn spread(self, gpu: &GpuLimits) -> Self {
        const FEWEST_TURNS: u32 = 3;
        let would_crowd = gpu.arch == Arch::Sm90a && self.blocks <= gpu.multiprocessors as usize;
        match would_crowd && self.turns >= FEWEST_TURNS {
            true => Plan { shared_bytes: self.shared_bytes.max(gpu.block_share(2) + 1024), ..self },
            false => self,
        }
    }

    /// The constants were fitted to `coded_product` on an H100, over 84 products of Q4_K and Q8_0. The chosen plan
    /// was 1.4% slower than the best on average.
    fn microseconds(
        &self,
        format: QuantType,
        [rows, lines, depth]: [usize; 3],
        gpu: &GpuLimits,
    ) -> f64 {
        /// A block's turn with 8 tokens and with 16, the factor on it for offsets, and what each copied token adds.
        const TURN: [f64; 2] = [0.41, 0.63];
        const OFFSETS: f64 = 1.38;
        const TOKEN: f64 = 0.003;
        /// A block's start and end.
        const BLOCK: f64 = 0.67;
        /// How much more time a block takes with no other beside it.
        const ALONE: f64 = 0.44;
        /// Bytes from memory, for each multiprocessor.
        const RATE: f64 = 23_500.0;
        /// The power in whose norm arithmetic and traffic add up.
        const NORM: f64 = 1.76;
        /// The launch that joins the slices, and each of their sums.
        const JOIN: [f64; 2] = [1.13, 3.8e-6];

        let (geometry, blocks) =
            (format.geometry(), self.blocks.div_ceil(gpu.multiprocessors as usize));
        let lone =
            if gpu.blocks_with_room_for(self.shared_bytes) < 2 { blocks } else { blocks % 2 };
        let turn = TURN[usize::from(self.rows > 8)]
            * if geometry.has_offset { OFFSETS } else { 1.0 }
            + TOKEN * f64::from(self.rows * self.splits);
        let busy = (f64::from(self.turns) * turn + BLOCK) * (blocks as f64 + ALONE * lone as f64);
        let bytes = lines as f64 * (depth / geometry.weights * geometry.bytes) as f64;
        let traffic = bytes / (RATE * f64::from(gpu.multiprocessors));
        let sums = f64::from(self.slices) * rows as f64 * lines as f64;
        let joining = if self.slices > 1 { JOIN[0] + JOIN[1] * sums } else { 0.0 };
        (busy.powf(NORM) + traffic.powf(NORM)).powf(NORM.recip()) + joining
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_depth_is_split_to_fill_one_wave() {
        let h100 = GpuLimits::smallest(Arch::Sm90a, 132);
        let outcome = |sizes| {
            let plan = plan(QuantType::Q4_K, DType::BF16, sizes, &h100);
            (plan.splits, plan.slices, plan.blocks)
        };
        assert_eq!(outcome([1, 14_336, 4096]), (2, 1, 224));
        assert_eq!(outcome([1, 4096, 14_336]), (8, 1, 256));
        assert_eq!(outcome([16, 4096, 14_336]), (2, 4, 256));
        assert_eq!(outcome([1, 128_256, 2048]), (1, 1, 1002));
        assert_eq!(outcome([1, 512, 256]), (1, 1, 4));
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
