//! For each run a nibble of scale and one of offset; 32 bytes for each half of the block, whose pairs
//! of bits are its four stretches of 32 weights; and the units of the scales and the offsets.

use crate::quantized::{Block, CodedRun, Format, Geometry, Planes};

impl Format for super::Q2_K {
    const GEOMETRY: Geometry = Geometry { weights: 256, bytes: 84, codes: 16..80 };

    #[inline(always)]
    fn run(block: Block<Self, impl Planes>, run: u32) -> CodedRun {
        let scale = block.half(80) * block.bits(run, 0, 4) as f32;
        let offset = block.half(82) * block.bits(run, 4, 4) as f32;
        block.codes(16 + run / 8 * 32 + run % 2 * 16).bits(run / 2 % 4 * 2, 2).above(-offset, scale)
    }
}
