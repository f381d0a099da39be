//! The head of Q4_K; 32 bytes whose bits are the fifth of eight stretches of 32 weights; and nibbles
//! as in Q4_K.

use super::q4_k::offset_and_scale;
use crate::quantized::{Block, Format, Geometry, Pair, Planes, both};

impl Format for super::Q5_K {
    const GEOMETRY: Geometry =
        Geometry { weights: 256, scaled: 32, has_offset: true, bytes: 176, codes: 16..176 };

    #[inline(always)]
    fn pair(block: Block<Self, impl Planes>, pair: u32) -> Pair {
        let (offset, scale) = offset_and_scale(&block, pair);
        both(
            #[inline(always)]
            |run| {
                let low = block.codes(48 + pair / 2 * 32 + run * 16).bits(pair % 2 * 4, 4);
                let fifth = block.codes(16 + run * 16).bits(pair, 1);
                (low | fifth.raised(4)).above(offset, scale)
            },
        )
    }
}
