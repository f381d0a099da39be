//! An exponent, biased as that of an f32, and nibbles as in Q4_0 that are E2M1 floats.

use crate::quantized::{Block, Format, Geometry, Pair, Planes};

/// Twice the value of each nibble, which makes it whole.
const DOUBLED: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

impl Format for super::MXFP4 {
    const GEOMETRY: Geometry =
        Geometry { weights: 32, scaled: 32, has_offset: false, bytes: 17, codes: 1..17 };

    #[inline(always)]
    fn pair(block: Block<Self, impl Planes>, _: u32) -> Pair {
        let half_unit = f32::from_bits(match block.bits(0, 0, 8) {
            subnormal @ (0 | 1) => 0x0020_0000 << subnormal,
            exponent => (exponent - 1) << 23,
        });
        let codes = block.codes(1);
        codes.nibbles_of(DOUBLED, 12, half_unit)
    }
}
