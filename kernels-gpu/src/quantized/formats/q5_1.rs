//! A scale, an offset, the fifth bit of each weight, and nibbles as in Q4_0.

use crate::quantized::{Block, Format, Geometry, Pair, Planes, both};

impl Format for super::Q5_1 {
    const GEOMETRY: Geometry =
        Geometry { weights: 32, scaled: 32, has_offset: true, bytes: 24, codes: 8..24 };

    #[inline(always)]
    fn pair(block: Block<Self, impl Planes>, _: u32) -> Pair {
        let (codes, offset, scale) = (block.codes(8), block.half(2), block.half(0));
        let fifth = |run| block.one_bit_codes(4 + 2 * run);
        both(|run| (codes.bits(4 * run, 4) | fifth(run).raised(4)).above(offset, scale))
    }
}
