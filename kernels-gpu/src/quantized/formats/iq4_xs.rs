//! The unit of the scales; the high pairs and the low nibbles of a scale for each stretch of 32
//! weights; and for each stretch, nibbles as in IQ4_NL.

use super::iq4_nl::LEVELS;
use crate::quantized::{Block, Format, Geometry, Pair, Planes};

impl Format for super::IQ4_XS {
    const GEOMETRY: Geometry =
        Geometry { weights: 256, scaled: 32, has_offset: false, bytes: 136, codes: 8..136 };

    #[inline(always)]
    fn pair(block: Block<Self, impl Planes>, pair: u32) -> Pair {
        let six_bits =
            block.bits(4 + pair / 2, pair % 2 * 4, 4) | (block.two_bytes(2) >> (2 * pair) & 3) << 4;
        let (codes, scale) =
            (block.codes(8 + 16 * pair), block.half(0) * (six_bits as i32 - 32) as f32);
        codes.nibbles_of(LEVELS, 128, scale)
    }
}
