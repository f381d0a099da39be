//! The units of the scales and the offsets; six bits of both for each stretch of 32 weights; and 32
//! bytes for every two stretches, one in the low nibbles and one in the high.

use crate::quantized::{Block, Format, Geometry, Pair, Planes, both};

/// The first four stretches have the low six bits of a byte for each. The others have a nibble, and
/// the two bits that those leave.
#[inline(always)]
pub(super) fn offset_and_scale(
    block: &Block<impl Format, impl Planes>,
    stretch: u32,
) -> (f32, f32) {
    let six_bits = |which: u32| {
        let (own, nibbles) = (block.word(4 + 4 * which), block.word(12) >> (4 * which));
        let four = if stretch < 4 {
            own & 0x3f3f_3f3f
        } else {
            (nibbles & 0x0f0f_0f0f) | (own >> 2 & 0x3030_3030)
        };
        (four >> (stretch % 4 * 8) & 0xff) as f32
    };
    (-(block.half(2) * six_bits(1)), block.half(0) * six_bits(0))
}

impl Format for super::Q4_K {
    const GEOMETRY: Geometry = Geometry { weights: 256, scaled: 32, bytes: 144, codes: 16..144 };

    #[inline(always)]
    fn pair(block: Block<Self, impl Planes>, pair: u32) -> Pair {
        let (offset, scale) = offset_and_scale(&block, pair);
        both(|run| {
            block.codes(16 + pair / 2 * 32 + run * 16).bits(pair % 2 * 4, 4).above(offset, scale)
        })
    }
}
