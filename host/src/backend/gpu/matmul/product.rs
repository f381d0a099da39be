//! Launches the kernel that a plan names.

use warpsmith_device::Kernel;
use warpsmith_device::tma::{CachePolicy, Swizzle, TensorMap, TensorMapSpec, TmaElement};
use warpsmith_kernels::matmul::{
    self as kernels, Epilogue, Params, STORE_TILE, Schedule, TmaOperand, TmaParams,
};

use crate::limits::GpuLimits;
use crate::plan::matmul::{Operand, Plan, Problem, Unit};
use crate::{DType, Float, Grid, Launch, Result};

/// Multiplies operands that are packed as `plan` says, and whose pointers come from `launch`.
pub(super) fn run<T: Float>(
    launch: &mut Launch<'_>,
    problem: &Problem,
    plan: &Plan,
    schedule: Schedule,
    gpu: &GpuLimits,
) -> Result<()> {
    let grid = Grid::new(plan.grid(&schedule, gpu)).cluster(plan.cluster).overlap_previous();
    let mut product =
        Product { launch, problem, plan, schedule, grid, streams: plan.streams(problem, gpu) };
    let (tile, dtype) = (plan.kernel.tile, T::DTYPE);
    let majors = problem.operands.map(|operand| operand.mn_major);
    match (plan.kernel.unit, tile) {
        (Unit::Wgmma, [128, 256]) => product.by_tma::<T>(kernels::wgmma::<T, 128, 256>()),
        (Unit::Wgmma, [128, 192]) => product.by_tma::<T>(kernels::wgmma::<T, 128, 192>()),
        (Unit::Wgmma, [128, 128]) => product.by_tma::<T>(kernels::wgmma::<T, 128, 128>()),
        (Unit::Wgmma, [64, 128]) => product.by_tma::<T>(kernels::wgmma::<T, 64, 128>()),
        (Unit::Wgmma, _) => product.by_tma::<T>(kernels::wgmma::<T, 64, 64>()),
        (Unit::WgmmaSplit, _) => product.by_tma::<T>(kernels::wgmma_split()),

        (Unit::MmaAsync, [128, _]) if dtype == DType::F32 => {
            product.by_pointer(kernels::mma_async_tf32::<128, 256, 4>())
        }
        (Unit::MmaAsync, _) if dtype == DType::F32 => {
            product.by_pointer(kernels::mma_async_tf32::<64, 128, 2>())
        }
        (Unit::MmaAsync, [128, _]) => product.by_pointer(mma_async::<T, 128, 256, 4>(majors)),
        (Unit::MmaAsync, _) => product.by_pointer(mma_async::<T, 64, 128, 2>(majors)),

        (Unit::MmaGather, _) => product.by_pointer(kernels::mma_gather::<T>()),
        (Unit::MmaGatherTuring, [128, _]) => {
            product.by_pointer(kernels::mma_gather_turing::<128, 128, 4>())
        }
        (Unit::MmaGatherTuring, _) => product.by_pointer(kernels::mma_gather_turing::<64, 64, 1>()),

        (Unit::Dot, [_, 8]) => product.by_pointer(kernels::dot::<T, 8>()),
        (Unit::Dot, _) => product.by_pointer(kernels::dot::<T, 32>()),
        (Unit::Fma, [128, _]) => product.by_fma::<128, 128, 8, 4, 2>(),
        (Unit::Fma, [64, _]) => product.by_fma::<64, 64, 16, 2, 1>(),
        (Unit::Fma, _) => product.by_fma::<16, 128, 16, 1, 1>(),
    }
}

/// The plan transposes the fourth pair of majors into the second.
fn mma_async<T: Float, const M: u32, const N: u32, const BLOCKS: usize>(
    mn_major: [bool; 2],
) -> Kernel<Params<T>> {
    match mn_major {
        [false, false] => kernels::mma_async::<T, M, N, BLOCKS, false, false>(),
        [false, true] => kernels::mma_async::<T, M, N, BLOCKS, false, true>(),
        [true, _] => kernels::mma_async::<T, M, N, BLOCKS, true, true>(),
    }
}

struct Product<'a, 'd> {
    launch: &'a mut Launch<'d>,
    problem: &'a Problem,
    plan: &'a Plan,
    schedule: Schedule,
    grid: Grid,
    streams: bool,
}

impl Product<'_, '_> {
    fn by_fma<const M: u32, const N: u32, const K: u32, const DOWN: usize, const ACROSS: usize>(
        &mut self,
    ) -> Result<()> {
        match self.problem.dtype {
            DType::F32 => self.by_pointer(kernels::fma::<M, N, K, DOWN, ACROSS>()),
            _ => self.by_pointer(kernels::fma_bf16::<M, N, K, DOWN, ACROSS>()),
        }
    }

    fn by_pointer<T: Float>(&mut self, kernel: Kernel<Params<T>>) -> Result<()> {
        let Problem { operands, epilogue, depth, .. } = *self.problem;
        let params = Params {
            lhs: operands[0].matrices.cast(),
            rhs: operands[1].matrices.cast(),
            epilogue,
            schedule: self.schedule,
            depth,
            mn_major: operands.map(|operand| operand.mn_major),
            aligned: operands.map(|operand| operand.aligned),
        };
        // SAFETY: the kernel stays inside M, N and K of these views, and its tiles do not overlap.
        unsafe { self.launch.run_shipped(kernel, self.grid, &params) }
    }

    fn by_tma<T>(&mut self, kernel: Kernel<TmaParams>) -> Result<()> {
        let Self { problem, plan, .. } = *self;
        let (element, depth) = match (plan.kernel.unit, problem.dtype) {
            (Unit::WgmmaSplit, _) => (TmaElement::Bits32, 2 * problem.depth.next_multiple_of(32)),
            (_, DType::F32) => (TmaElement::Tf32, problem.depth),
            _ => (TmaElement::Bits16, problem.depth),
        };
        let [m, n] = problem.rows();
        let [lhs, rhs] = [(0, m, 1), (1, n, plan.cluster)].map(|(side, rows, blocks)| {
            let Operand { matrices, mn_major, .. } = problem.operands[side];
            TmaOperand::new::<T>(
                matrices.batch_strides,
                mn_major,
                [rows, depth],
                plan.kernel.tile[side],
                blocks,
            )
        });
        let out = problem.tiled_output();
        let params = TmaParams {
            lhs_map: self.map(&problem.operands[0], element, [m, depth], lhs.tile::<T>())?,
            rhs_map: self.map(&problem.operands[1], element, [n, depth], rhs.tile::<T>())?,
            out_map: out
                .map(|out| self.map(&out, element, [m, n], STORE_TILE))
                .transpose()?
                .unwrap_or_default(),
            epilogue: Epilogue { stores_pairs: problem.has_paired_output(), ..problem.epilogue },
            schedule: self.schedule,
            lhs,
            rhs,
            cluster_size: plan.cluster,
            stores_tiles: out.is_some(),
            cache_policy: if self.streams { CachePolicy::EvictFirst } else { CachePolicy::Normal },
        };
        // SAFETY: the maps and the epilogue clip every access to these views. Where tiles
        // overlap they write the same bits, and nothing reads them.
        unsafe { self.launch.run_shipped(kernel, self.grid, &params) }
    }

    fn map(
        &self,
        operand: &Operand,
        element: TmaElement,
        [rows, depth]: [u32; 2],
        tile: [u32; 2],
    ) -> Result<TensorMap> {
        let (matrices, [outer, inner]) = (operand.matrices, operand.batch(self.problem.batch));
        let (line, lines) = if operand.mn_major { (rows, depth) } else { (depth, rows) };
        let pitch = operand.pitch();
        // The driver wants a real stride even on an axis of size 1.
        let [outer_stride, inner_stride] =
            matrices.batch_strides.map(|stride| if stride == 0 { pitch } else { stride });
        self.launch.tensor_map(&TensorMapSpec::new(
            matrices.data.address(),
            element,
            [line, lines, inner, outer].map(u64::from),
            [1, pitch, inner_stride, outer_stride].map(|stride| stride * element.size() as u64),
            [tile[0], tile[1], 1, 1],
            Swizzle::Bytes128,
        ))
    }
}
