//! A scale, an offset, the fifth bit of each weight, and nibbles as in Q4_0.

use crate::quantized::{Block, CodedRun, Codes, Format, Geometry, Planes};

impl Format for super::Q5_1 {
    const GEOMETRY: Geometry = Geometry { weights: 32, bytes: 24, codes: 8..24 };

    #[inline(always)]
    fn run(block: Block<Self, impl Planes>, run: u32) -> CodedRun {
        let fifth = Codes::from_bits(block.pair(4 + 2 * run));
        (block.codes(8).bits(4 * run, 4) | fifth.raised(4)).above(block.half(2), block.half(0))
    }
}
