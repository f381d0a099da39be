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
    let nibbles = block.bits(12 + stretch % 4, 0, 8);
    let six_bits = |which: u32| {
        let (own, nibble) =
            (block.bits(4 + 4 * which + stretch % 4, 0, 8), nibbles >> (4 * which) & 15);
        (if stretch < 4 { own & 63 } else { nibble | own >> 6 << 4 }) as f32
    };
    (-(block.half(2) * six_bits(1)), block.half(0) * six_bits(0))
}

impl Format for super::Q4_K {
    const GEOMETRY: Geometry = Geometry { weights: 256, bytes: 144, codes: 16..144 };

    #[inline(always)]
    fn pair(block: Block<Self, impl Planes>, pair: u32) -> Pair {
        let (offset, scale) = offset_and_scale(&block, pair);
        both(|run| {
            block.codes(16 + pair / 2 * 32 + run * 16).bits(pair % 2 * 4, 4).above(offset, scale)
        })
    }
}
