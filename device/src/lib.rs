//! GPU primitives for kernels written in Rust: thread ids, memory, barriers, shuffles, tensor
//! cores and the asynchronous copy engines.
//!
//! A kernel is a function under [`kernel`]. `warpsmith-builder` compiles it to PTX; with the
//! feature `sim` the same source is compiled for the host and run by the simulator. Each primitive
//! has one body for each, side by side, so kernels need no `cfg`.
//!
//! # Safety
//!
//! The primitives are safe functions because they only work inside a launch, and launching is
//! `unsafe`: the launcher promises that the kernel, given those parameters, stays in bounds, does
//! not race and keeps each primitive's rules. Called anywhere else, they panic.
#![cfg_attr(target_arch = "nvptx64", no_std)]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(asm_experimental_arch, core_intrinsics, stdarch_nvptx)
)]
#![cfg_attr(target_arch = "nvptx64", allow(internal_features, named_asm_labels))]
// Each build sees one body of a primitive, and the host without `sim` sees none.
#![allow(unused_variables)]

/// Picks the body of a primitive for the build at hand.
macro_rules! primitive {
    (ptx = $ptx:expr, sim = $sim:expr $(,)?) => {{
        #[cfg(target_arch = "nvptx64")]
        {
            // SAFETY: this code only runs in a launch, whose caller vouches for the kernel.
            #[allow(unused_unsafe)]
            unsafe {
                $ptx
            }
        }
        #[cfg(feature = "sim")]
        {
            $sim
        }
        #[cfg(not(any(target_arch = "nvptx64", feature = "sim")))]
        {
            $crate::outside_a_kernel()
        }
    }};
}

/// Picks the body of a pure function, which also works on the host outside any kernel.
macro_rules! portable {
    (ptx = $ptx:expr, host = $host:expr $(,)?) => {{
        #[cfg(target_arch = "nvptx64")]
        {
            // SAFETY: arithmetic on registers, with no memory access.
            #[allow(unused_unsafe)]
            unsafe {
                $ptx
            }
        }
        #[cfg(not(target_arch = "nvptx64"))]
        {
            $host
        }
    }};
}

#[cfg(target_arch = "nvptx64")]
#[macro_use]
mod asm;

mod arch;
pub mod atomic;
mod boolean;
pub mod cluster;
pub mod cp_async;
#[doc(hidden)]
pub mod dispatch;
mod element;
mod global;
pub mod grid;
mod handle;
mod hint;
#[doc(hidden)]
pub mod instance;
pub mod math;
mod mbarrier;
pub mod mma;
pub mod packed;
mod param;
mod shared;
#[cfg(feature = "sim")]
pub mod sim;
pub mod thread;
pub mod tma;
pub mod warp;
pub mod wgmma;

pub use arch::{Arch, UnknownArch};
pub use boolean::Bool;
pub use element::{DType, Element, Float, FloatOrBool, Integer, Number};
pub use global::{Global, Offset};
pub use half::{bf16, f16};
#[doc(hidden)]
pub use handle::declare_bounds;
pub use handle::{Bounds, Kernel, KernelInfo, MissingKernel, Ptx};
pub use hint::{keep, opaque, rolled, unhoisted};
pub use mbarrier::Mbarrier;
pub use param::{Param, warm_parameters, warm_parameters_among};
pub use shared::Shared;
pub use warpsmith_macros::kernel;

#[cfg(not(any(target_arch = "nvptx64", feature = "sim")))]
#[track_caller]
fn outside_a_kernel<T>() -> T {
    panic!("a GPU primitive was called outside a kernel")
}

#[cfg(target_arch = "nvptx64")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: a trap has no precondition; it ends the launch with an error.
    unsafe { core::arch::nvptx::trap() }
}
