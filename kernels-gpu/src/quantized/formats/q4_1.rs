//! A scale, an offset, and nibbles as in Q4_0.

use crate::quantized::{Block, CodedRun, Format, Geometry, Planes};

impl Format for super::Q4_1 {
    const GEOMETRY: Geometry = Geometry { weights: 32, bytes: 20, codes: 4..20 };

    #[inline(always)]
    fn run(block: Block<Self, impl Planes>, run: u32) -> CodedRun {
        block.codes(4).bits(4 * run, 4).above(block.half(2), block.half(0))
    }
}
