//! A scale, the fifth bit of each weight, and nibbles as in Q4_0.

use crate::quantized::{Block, CodedRun, Codes, Format, Geometry, Planes};

impl Format for super::Q5_0 {
    const GEOMETRY: Geometry = Geometry { weights: 32, bytes: 22, codes: 6..22 };

    #[inline(always)]
    fn run(block: Block<Self, impl Planes>, run: u32) -> CodedRun {
        let fifth = Codes::from_bits(block.pair(2 + 2 * run));
        (block.codes(6).bits(4 * run, 4) | fifth.raised(4)).around(16, block.half(0))
    }
}
