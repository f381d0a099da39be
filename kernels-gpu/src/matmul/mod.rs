//! Matmul: `out = activation(scale * lhs * rhs' + bias) + residual`, over two batch axes.
//!
//! Both operands count *rows* (M for the lhs, N for the rhs) and *depth* (K). One is *K-major* if
//! its depth is contiguous and *MN-major* if its rows are.
//!
//! | Kernel | Unit | Operands |
//! |---|---|---|
//! | [`wgmma`] | tensor cores, sm_90a | aligned, through TMA |
//! | [`wgmma_split`] | the same, three TF32 products for each f32 one | from [`repack_split`] |
//! | [`mma_async`] | tensor cores, sm_80 | aligned, through `cp.async` |
//! | [`mma_gather`] | tensor cores, every tier | any strides, through registers |
//! | [`fma`] | FMA units | any strides, through registers |
//! | [`dot`] | FMA units, one row at a time | any strides |
//!
//! [`repack`] aligns operands for the first and third, and [`sum_slices`] ends a split of K.

mod destination;
mod dot_kernel;
mod fma_kernel;
mod matrices;
mod mma_async_kernel;
mod mma_block;
mod mma_gather_kernel;
mod placement;
mod repack_kernel;
mod schedule;
mod slices;
mod split_kernel;
mod tma_operands;
mod wgmma_kernel;

pub use crate::gemm::epilogue::STORE_TILE;
pub use destination::{MatrixOutput, Plane};
pub use dot_kernel::{dot, dot_instances};
pub use fma_kernel::{fma, fma_bf16, fma_bf16_instances, fma_instances};
pub use matrices::{Matrices, Params};
pub use mma_async_kernel::{
    mma_async, mma_async_instances, mma_async_tf32, mma_async_tf32_instances,
};
pub use mma_gather_kernel::{
    mma_gather, mma_gather_instances, mma_gather_turing, mma_gather_turing_instances,
};
pub use repack_kernel::{Repack, RepackParams, repack, repack_split};
pub use schedule::Schedule;
pub use slices::{SliceParams, sum_slices};
pub use split_kernel::{wgmma_split, wgmma_split_instances};
pub use tma_operands::{TmaOperand, TmaParams};
pub use wgmma_kernel::{wgmma, wgmma_instances};
