//! For each run a nibble of scale and one of offset; 32 bytes for each half of the block, whose pairs
//! of bits are its four stretches of 32 weights; and the units of the scales and the offsets.

use crate::quantized::{Block, Format, Geometry, Pair, Planes, both};

impl Format for super::Q2_K {
    const GEOMETRY: Geometry =
        Geometry { weights: 256, scaled: 16, has_offset: true, bytes: 84, codes: 16..80 };

    #[inline(always)]
    fn pair(block: Block<Self, impl Planes>, pair: u32) -> Pair {
        let (scale_unit, offset_unit) = (block.half(80), block.half(82));
        both(
            #[inline(always)]
            |run| {
                let nibbles = block.bits(2 * pair + run, 0, 8);
                let (scale, offset) =
                    (scale_unit * (nibbles & 15) as f32, offset_unit * (nibbles >> 4) as f32);
                block
                    .codes(16 + pair / 4 * 32 + run * 16)
                    .bits(pair % 4 * 2, 2)
                    .above(-offset, scale)
            },
        )
    }
}
