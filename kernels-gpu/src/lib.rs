//! The GPU kernels of warpsmith. This crate is an implementation detail with no stable API.
//!
//! A *family* is a folder of kernels. It is compiled to PTX on its own, under `cfg(family)`, so
//! families cannot use each other; what they share lives in the folders that hold no kernel.
#![no_std]
// Index loops over register arrays unroll cleanly where iterators can spill to local memory.
#![allow(clippy::needless_range_loop)]

// Every build for the GPU needs the panic handler, whichever kernels it holds.
use warpsmith_device as _;

// A family sees only the shared modules that it uses, so an edit to another does not recompile it.
#[cfg(any(not(target_arch = "nvptx64"), family = "conv", family = "matmul"))]
pub mod gemm;
#[cfg(not(family = "conformance"))]
pub mod index;
#[cfg(any(
    not(target_arch = "nvptx64"),
    family = "normalize",
    family = "random",
    family = "scan",
    family = "sort"
))]
pub mod lanes;
#[cfg(not(any(
    family = "conformance",
    family = "reduce",
    family = "resample",
    family = "sort",
    family = "transpose"
)))]
pub mod math;
#[cfg(any(
    not(target_arch = "nvptx64"),
    family = "matmul",
    family = "normalize",
    family = "reduce",
    family = "transpose"
))]
pub mod staged;

// A build for the GPU sees one family. They are written out, for rustfmt does not look into macros.
#[cfg(any(not(target_arch = "nvptx64"), family = "attention"))]
pub mod attention;
#[cfg(any(not(target_arch = "nvptx64"), family = "conformance"))]
pub mod conformance;
#[cfg(any(not(target_arch = "nvptx64"), family = "conv"))]
pub mod conv;
#[cfg(any(not(target_arch = "nvptx64"), family = "elementwise"))]
pub mod elementwise;
#[cfg(any(not(target_arch = "nvptx64"), family = "gather"))]
pub mod gather;
#[cfg(any(not(target_arch = "nvptx64"), family = "matmul"))]
pub mod matmul;
#[cfg(any(not(target_arch = "nvptx64"), family = "normalize"))]
pub mod normalize;
#[cfg(any(not(target_arch = "nvptx64"), family = "quantized"))]
pub mod quantized;
#[cfg(any(not(target_arch = "nvptx64"), family = "random"))]
pub mod random;
#[cfg(any(not(target_arch = "nvptx64"), family = "reduce"))]
pub mod reduce;
#[cfg(any(not(target_arch = "nvptx64"), family = "resample"))]
pub mod resample;
#[cfg(any(not(target_arch = "nvptx64"), family = "scan"))]
pub mod scan;
#[cfg(any(not(target_arch = "nvptx64"), family = "sort"))]
pub mod sort;
#[cfg(any(not(target_arch = "nvptx64"), family = "transpose"))]
pub mod transpose;
