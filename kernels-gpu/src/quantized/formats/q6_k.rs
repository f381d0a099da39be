//! For each half of the block 64 bytes of nibbles, low ones first; high pairs of bits as in Q2_K; a
//! signed byte of scale for each run; and the unit of those.

use crate::quantized::{Block, CodedRun, Format, Geometry, Planes};

impl Format for super::Q6_K {
    const GEOMETRY: Geometry = Geometry { weights: 256, bytes: 210, codes: 0..192 };

    #[inline(always)]
    fn run(block: Block<Self, impl Planes>, run: u32) -> CodedRun {
        let low = block.codes(run / 8 * 64 + run % 4 * 16).bits(run / 4 % 2 * 4, 4);
        let high = block.codes(128 + run / 8 * 32 + run % 2 * 16).bits(run / 2 % 4 * 2, 2);
        let scale = block.bits(192 + run, 0, 8) as i8;
        (low | high.raised(4)).around(32, block.half(208) * f32::from(scale))
    }
}
