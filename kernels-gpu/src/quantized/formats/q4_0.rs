//! A scale, and 16 bytes whose low nibbles are the first run and whose high ones the second.

use crate::quantized::{Block, Format, Geometry, Pair, Planes, both};

impl Format for super::Q4_0 {
    const GEOMETRY: Geometry =
        Geometry { weights: 32, scaled: 32, has_offset: false, bytes: 18, codes: 2..18 };

    #[inline(always)]
    fn pair(block: Block<Self, impl Planes>, _: u32) -> Pair {
        let (codes, scale) = (block.codes(2), block.half(0));
        both(|run| codes.bits(4 * run, 4).around(8, scale))
    }
}
