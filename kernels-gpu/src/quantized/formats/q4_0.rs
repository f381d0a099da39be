//! A scale, and 16 bytes whose low nibbles are the first run and whose high ones the second.

use crate::quantized::{Block, CodedRun, Format, Geometry, Planes};

impl Format for super::Q4_0 {
    const GEOMETRY: Geometry = Geometry { weights: 32, bytes: 18, codes: 2..18 };

    #[inline(always)]
    fn run(block: Block<Self, impl Planes>, run: u32) -> CodedRun {
        block.codes(2).bits(4 * run, 4).around(8, block.half(0))
    }
}
