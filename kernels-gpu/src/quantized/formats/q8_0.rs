//! A scale, and a signed byte for each weight.

use crate::quantized::{Block, Format, Geometry, Pair, Planes, both};

impl Format for super::Q8_0 {
    const GEOMETRY: Geometry =
        Geometry { weights: 32, scaled: 32, has_offset: false, bytes: 34, codes: 2..34 };

    #[inline(always)]
    fn pair(block: Block<Self, impl Planes>, _: u32) -> Pair {
        let scale = block.half(0);
        both(|run| block.codes(2 + 16 * run).biased().around(128, scale))
    }
}
