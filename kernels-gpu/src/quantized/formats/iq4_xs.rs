//! The unit of the scales; the high pairs and the low nibbles of a scale for each stretch of 32
//! weights; and for each stretch, nibbles as in IQ4_NL.

use super::iq4_nl::LEVELS;
use crate::quantized::{Block, CodedRun, Format, Geometry, Planes};

impl Format for super::IQ4_XS {
    const GEOMETRY: Geometry = Geometry { weights: 256, bytes: 136, codes: 8..136 };

    #[inline(always)]
    fn run(block: Block<Self, impl Planes>, run: u32) -> CodedRun {
        let stretch = run / 2;
        let scale = block.bits(4 + stretch / 2, stretch % 2 * 4, 4)
            | (block.pair(2) >> (2 * stretch) & 3) << 4;
        let levels = block.codes(8 + 16 * stretch).bits(run % 2 * 4, 4).looked_up(LEVELS);
        levels.around(128, block.half(0) * (scale as i32 - 32) as f32)
    }
}
