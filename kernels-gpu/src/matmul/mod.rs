//! Matmul: `out = activation(scale * lhs * rhs' + bias) + residual`, over two batch axes.
//!
//! Both operands count *rows* (M for the lhs, N for the rhs) and *depth* (K). One is *K-major* if
//! its depth is contiguous and *MN-major* if its rows are.
//!
//! | Kernel | Unit | Operands |
//! |---|---|---|
//! | [`wgmma`] | tensor cores, sm_90a | aligned, through TMA |
//! | [`wgmma_linear`] | the same, in more widths | the same, K-major |
//! | [`wgmma_fused`] | the same, for a costly epilogue or a gate | the same |
//! | [`wgmma_wide`] | the same, after a long depth | the same |
//! | [`wgmma_wave`] | the same, for short calls | the same |
//! | [`wgmma_split`] | the same, three TF32 products for each f32 one | from [`repack_split`] |
//! | [`thin`] | tensor cores, from sm_80; for a few rows | aligned and K-major, straight to registers |
//! | [`thin_single`] | the same, sm_90a; for one row | the same |
//! | [`thin_normed`] | the same, from sm_80; for the RMS norm of one row | the same |
//! | [`thin_exact`] | FMA units; for a few rows of f32 | the same, and the rhs may be halves |
//! | [`mma_async`] | tensor cores, sm_80 | aligned, through `cp.async` |
//! | [`mma_gather`] | tensor cores, every tier | any strides, through registers |
//! | [`fma`] | FMA units | any strides, through registers |
//! | [`dot`] | FMA units, one row at a time | any strides |
//!
//! [`repack`] aligns operands for those that need it, and [`sum_slices`] ends a split of K.

mod destination;
mod dot_kernel;
mod fma_kernel;
mod fused_kernel;
mod matrices;
mod mma_async_kernel;
mod mma_block;
mod mma_gather_kernel;
mod normed_kernel;
mod placement;
mod repack_kernel;
mod schedule;
mod slices;
mod split_kernel;
mod stage;
mod thin_kernel;
mod thin_sums;
mod tma_operands;
mod trickle;
mod wave_kernel;
mod wgmma_kernel;
mod wide_kernel;

pub use crate::gemm::epilogue::{SLAB, STORE_TILE, UNFINISHED_TILE};
pub use destination::{MatrixOutput, Plane};
pub use dot_kernel::{dot, dot_instances};
pub use fma_kernel::{fma, fma_bf16, fma_bf16_instances, fma_instances};
pub use fused_kernel::{
    wgmma_fused, wgmma_fused_gated, wgmma_fused_gated_instances, wgmma_fused_instances,
};
pub use matrices::{Matrices, Params};
pub use mma_async_kernel::{
    mma_async, mma_async_instances, mma_async_tf32, mma_async_tf32_instances,
};
pub use mma_gather_kernel::{
    mma_gather, mma_gather_instances, mma_gather_turing, mma_gather_turing_instances,
};
pub use normed_kernel::{
    MAX_NORMED_DEPTH, NormedParams, thin_normed, thin_normed_gated, thin_normed_gated_instances,
    thin_normed_instances,
};
pub use repack_kernel::{Repack, RepackParams, repack, repack_split};
pub use schedule::Schedule;
pub use slices::{SliceParams, sum_slices};
pub use split_kernel::{wgmma_split, wgmma_split_instances};
pub use stage::Stage;
pub use thin_kernel::{
    thin, thin_exact, thin_exact_instances, thin_gated, thin_gated_instances, thin_instances,
    thin_single, thin_single_instances, thin_step,
};
pub use tma_operands::{TmaOperand, TmaParams};
pub use wave_kernel::{
    wgmma_wave, wgmma_wave_gated, wgmma_wave_gated_instances, wgmma_wave_instances,
};
pub use wgmma_kernel::{wgmma, wgmma_instances, wgmma_linear, wgmma_linear_instances};
pub use wide_kernel::{WIDE_COLUMNS, wgmma_wide, wgmma_wide_instances};
