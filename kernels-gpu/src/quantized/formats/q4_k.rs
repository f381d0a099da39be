//! The units of the scales and the offsets; six bits of both for each stretch of 32 weights; and 32
//! bytes for every two stretches, one in the low nibbles and one in the high.

use crate::quantized::{Block, CodedRun, Format, Geometry, Planes};

/// The first four stretches have the low six bits of a byte for each. The others have a nibble, and
/// the two bits that those leave.
#[inline(always)]
pub(super) fn offset_and_scale(
    block: &Block<impl Format, impl Planes>,
    stretch: u32,
) -> (f32, f32) {
    let six_bits = |which: u32| {
        let own = block.bits(4 + 4 * which + stretch % 4, 0, 8);
        let nibble = block.bits(12 + stretch % 4, 4 * which, 4);
        (if stretch < 4 { own & 63 } else { nibble | own >> 6 << 4 }) as f32
    };
    (-(block.half(2) * six_bits(1)), block.half(0) * six_bits(0))
}

impl Format for super::Q4_K {
    const GEOMETRY: Geometry = Geometry { weights: 256, bytes: 144, codes: 16..144 };

    #[inline(always)]
    fn run(block: Block<Self, impl Planes>, run: u32) -> CodedRun {
        let (offset, scale) = offset_and_scale(&block, run / 2);
        block.codes(16 + run / 4 * 32 + run % 2 * 16).bits(run / 2 % 2 * 4, 4).above(offset, scale)
    }
}
