//! The units of the scales and the offsets; six bits of both for each stretch of 32 weights; and 32
//! bytes for every two stretches, one in the low nibbles and one in the high.

use core::hint::select_unpredictable;

use crate::quantized::{Block, Format, Geometry, Pair, Planes, both};

/// The first four stretches have the low six bits of a byte for each. The others have a nibble, and
/// the two bits that those leave.
#[inline(always)]
pub(super) fn offset_and_scale(
    block: &Block<impl Format, impl Planes>,
    stretch: u32,
) -> (f32, f32) {
    let [units, scales, offsets, nibbles] = block.words();
    let six_bits = |own: u32, nibbles: u32| {
        let (early, late) = (own & 0x3f3f_3f3f, (nibbles & 0x0f0f_0f0f) | (own >> 2 & 0x3030_3030));
        let four = select_unpredictable(stretch / 4 == 0, early, late);
        (four >> (stretch % 4 * 8) & 0xff) as f32
    };
    let offset = block.widen((units >> 16) as u16) * six_bits(offsets, nibbles >> 4);
    (-offset, block.widen(units as u16) * six_bits(scales, nibbles))
}

impl Format for super::Q4_K {
    const GEOMETRY: Geometry =
        Geometry { weights: 256, scaled: 32, has_offset: true, bytes: 144, codes: 16..144 };

    #[inline(always)]
    fn pair(block: Block<Self, impl Planes>, pair: u32) -> Pair {
        let (offset, scale) = offset_and_scale(&block, pair);
        both(|run| {
            block.codes(16 + pair / 2 * 32 + run * 16).bits(pair % 2 * 4, 4).above(offset, scale)
        })
    }
}
