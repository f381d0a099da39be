//! The head of Q4_K; 32 bytes whose bits are the fifth of eight stretches of 32 weights; and nibbles
//! as in Q4_K.

use super::q4_k::offset_and_scale;
use crate::quantized::{Block, CodedRun, Format, Geometry, Planes};

impl Format for super::Q5_K {
    const GEOMETRY: Geometry = Geometry { weights: 256, bytes: 176, codes: 16..176 };

    #[inline(always)]
    fn run(block: Block<Self, impl Planes>, run: u32) -> CodedRun {
        let (offset, scale) = offset_and_scale(&block, run / 2);
        let low = block.codes(48 + run / 4 * 32 + run % 2 * 16).bits(run / 2 % 2 * 4, 4);
        let fifth = block.codes(16 + run % 2 * 16).bits(run / 2, 1);
        (low | fifth.raised(4)).above(offset, scale)
    }
}
