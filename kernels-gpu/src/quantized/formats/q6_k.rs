//! For each half of the block 64 bytes of nibbles, low ones first; high pairs of bits as in Q2_K; a
//! signed byte of scale for each run; and the unit of those.

use crate::quantized::{Block, Format, Geometry, Pair, Planes, both};

impl Format for super::Q6_K {
    const GEOMETRY: Geometry =
        Geometry { weights: 256, scaled: 16, has_offset: false, bytes: 210, codes: 0..192 };

    #[inline(always)]
    fn pair(block: Block<Self, impl Planes>, pair: u32) -> Pair {
        let unit = block.half(208);
        both(
            #[inline(always)]
            |run| {
                let low =
                    block.codes(pair / 4 * 64 + pair % 2 * 32 + run * 16).bits(pair / 2 % 2 * 4, 4);
                let high = block.codes(128 + pair / 4 * 32 + run * 16).bits(pair % 4 * 2, 2);
                let scale = block.bits(192 + 2 * pair + run, 0, 8) as i8;
                (low | high.raised(4)).around(32, unit * f32::from(scale))
            },
        )
    }
}
