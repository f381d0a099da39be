//! Weights in ggml's block formats: their layouts, and the kernels that decode them in registers.

mod block;
mod coded;
mod convert;
mod exact;
mod formats;
mod product;
mod run;
mod scales;
mod stream;
mod tokens;
mod totals;

pub use block::{Block, Blocks, Format, Geometry, Planes, RUN};
pub use convert::DequantizeParams;
pub use formats::{
    QuantType, Visitor, coded_product_instances, dequantize_instances, exact_product_instances,
};
pub use product::{LINES, MOST_ROWS, ProductParams, STEP, WARPS};
use run::both;
pub use run::{CodedRun, Codes, Pair, interleave};
pub use tokens::token_bytes;
pub use totals::join_slices;

use warpsmith_device::dispatch::FloatType;
use warpsmith_device::{Float, Global, bf16, f16};
use warpsmith_tile::from_word;

/// The threads of a block of the conversion, or of [`join_slices`].
pub const THREADS: u32 = 128;

/// Floats of a type that is known only at run time, so that a format's kernels are compiled once.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Floats {
    /// The first of them, or null if there are none.
    pub first: Global<u8>,
    /// Their type.
    pub float: FloatType,
}

impl Floats {
    /// The `N` floats from `offset` on, in accesses of up to 16 bytes.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn load<const N: usize>(&self, offset: u64) -> [f32; N] {
        match self.float {
            FloatType::F16 => f16::widen(self.first.cast::<f16>().add(offset).load_array()),
            FloatType::BF16 => bf16::widen(self.first.cast::<bf16>().add(offset).load_array()),
            FloatType::F32 => self.first.cast::<f32>().add(offset).load_array(),
        }
    }

    /// The float with these bits. If there are no floats, it is what adds nothing.
    #[inline(always)]
    fn widen_or_nothing(&self, bits: u32) -> f32 {
        match self.float {
            _ if self.first.is_null() => -0.0,
            FloatType::F16 => Float::to_f32(from_word::<f16>(bits)),
            FloatType::BF16 => Float::to_f32(from_word::<bf16>(bits)),
            FloatType::F32 => f32::from_bits(bits),
        }
    }

    /// Rounds `values`, and writes them from `offset` on.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn store<const N: usize>(&self, offset: u64, values: [f32; N]) {
        match self.float {
            FloatType::F16 => self.first.cast().add(offset).store_array::<N>(f16::narrow(values)),
            FloatType::BF16 => self.first.cast().add(offset).store_array::<N>(bf16::narrow(values)),
            FloatType::F32 => self.first.cast::<f32>().add(offset).store_array(values),
        }
    }
}
