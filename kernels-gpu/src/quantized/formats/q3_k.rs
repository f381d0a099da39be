//! 32 bytes whose bits are the third of eight stretches of 32 weights; pairs of bits as in Q2_K; the
//! low nibbles and the high pairs of each run's scale; and the unit of those.

use crate::quantized::{Block, Format, Geometry, Pair, Planes, both};

impl Format for super::Q3_K {
    const GEOMETRY: Geometry =
        Geometry { weights: 256, scaled: 16, has_offset: false, bytes: 110, codes: 0..96 };

    #[inline(always)]
    fn pair(block: Block<Self, impl Planes>, pair: u32) -> Pair {
        let unit = block.half(108);
        both(
            #[inline(always)]
            |run| {
                let low = block.codes(32 + pair / 4 * 32 + run * 16).bits(pair % 4 * 2, 2);
                let third = block.codes(run * 16).bits(pair, 1);
                let scale = block.bits(96 + pair % 4 * 2 + run, pair / 4 * 4, 4)
                    | block.bits(104 + pair % 2 * 2 + run, pair / 2 * 2, 2) << 4;
                (low | third.raised(2)).around(4, unit * (scale as i32 - 32) as f32)
            },
        )
    }
}
