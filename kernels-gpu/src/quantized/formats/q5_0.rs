//! A scale, the fifth bit of each weight, and nibbles as in Q4_0.

use crate::quantized::{Block, Format, Geometry, Pair, Planes, both};

impl Format for super::Q5_0 {
    const GEOMETRY: Geometry =
        Geometry { weights: 32, scaled: 32, has_offset: false, bytes: 22, codes: 6..22 };

    #[inline(always)]
    fn pair(block: Block<Self, impl Planes>, _: u32) -> Pair {
        let (codes, scale) = (block.codes(6), block.half(0));
        let fifth = |run| block.one_bit_codes(2 + 2 * run);
        both(|run| (codes.bits(4 * run, 4) | fifth(run).raised(4)).around(16, scale))
    }
}
