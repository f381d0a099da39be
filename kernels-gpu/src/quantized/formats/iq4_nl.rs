//! As Q4_0, but a nibble names one of 16 levels that lie closer together near zero.

use crate::quantized::{Block, Format, Geometry, Pair, Planes};

pub(super) const LEVELS: [i8; 16] =
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

impl Format for super::IQ4_NL {
    const GEOMETRY: Geometry =
        Geometry { weights: 32, scaled: 32, has_offset: false, bytes: 18, codes: 2..18 };

    #[inline(always)]
    fn pair(block: Block<Self, impl Planes>, _: u32) -> Pair {
        let (codes, scale) = (block.codes(2), block.half(0));
        codes.nibbles_of(LEVELS, 128, scale)
    }
}
