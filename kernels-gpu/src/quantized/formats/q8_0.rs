//! A scale, and a signed byte for each weight.

use crate::quantized::{Block, CodedRun, Format, Geometry, Planes};

impl Format for super::Q8_0 {
    const GEOMETRY: Geometry = Geometry { weights: 32, bytes: 34, codes: 2..34 };

    #[inline(always)]
    fn run(block: Block<Self, impl Planes>, run: u32) -> CodedRun {
        block.codes(2 + 16 * run).biased().around(128, block.half(0))
    }
}
