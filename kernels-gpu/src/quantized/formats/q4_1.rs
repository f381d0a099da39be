//! A scale, an offset, and nibbles as in Q4_0.

use crate::quantized::{Block, Format, Geometry, Pair, Planes, both};

impl Format for super::Q4_1 {
    const GEOMETRY: Geometry =
        Geometry { weights: 32, scaled: 32, has_offset: true, bytes: 20, codes: 4..20 };

    #[inline(always)]
    fn pair(block: Block<Self, impl Planes>, _: u32) -> Pair {
        let (codes, offset, scale) = (block.codes(4), block.half(2), block.half(0));
        both(|run| codes.bits(4 * run, 4).above(offset, scale))
    }
}
