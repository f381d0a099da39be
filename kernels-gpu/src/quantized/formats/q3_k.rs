//! 32 bytes whose bits are the third of eight stretches of 32 weights; pairs of bits as in Q2_K; the
//! low nibbles and the high pairs of each run's scale; and the unit of those.

use crate::quantized::{Block, CodedRun, Format, Geometry, Planes};

impl Format for super::Q3_K {
    const GEOMETRY: Geometry = Geometry { weights: 256, bytes: 110, codes: 0..96 };

    #[inline(always)]
    fn run(block: Block<Self, impl Planes>, run: u32) -> CodedRun {
        let low = block.codes(32 + run / 8 * 32 + run % 2 * 16).bits(run / 2 % 4 * 2, 2);
        let third = block.codes(run % 2 * 16).bits(run / 2, 1);
        let scale = block.bits(96 + run % 8, run / 8 * 4, 4)
            | block.bits(104 + run % 4, run / 4 * 2, 2) << 4;
        (low | third.raised(2)).around(4, block.half(108) * (scale as i32 - 32) as f32)
    }
}
