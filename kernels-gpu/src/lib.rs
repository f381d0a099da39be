//! The GPU kernels of warpsmith. This crate is an implementation detail with no stable API.
//!
//! A *family* is a folder of kernels. It is compiled to PTX on its own, under `cfg(family)`, so
//! families cannot use each other; what they share lives in the folders that hold no kernel.
#![no_std]
// Index loops over register arrays unroll cleanly where iterators can spill to local memory.
#![allow(clippy::needless_range_loop)]

// Every build for the GPU needs the panic handler, whichever kernels it holds.
use warpsmith_device as _;

pub mod gemm;
pub mod index;
pub mod math;
pub mod tile;

/// Declares folders of kernels, of which a build for the GPU sees one.
macro_rules! families {
    ($($module:ident = $name:literal,)*) => {$(
        #[cfg(any(not(target_arch = "nvptx64"), family = $name))]
        pub mod $module;
    )*};
}

families! {
    matmul = "matmul",
    conv = "conv",
    elementwise = "elementwise",
    conformance = "conformance",
    gather = "gather",
    normalize = "normalize",
    reduce = "reduce",
    transpose = "transpose",
}
