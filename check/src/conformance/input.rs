//! The data that probes read. It never changes, so that a GPU's results can be kept.

use warpsmith::{DType, bf16, f16};
use warpsmith_kernels::conformance::WORDS;

/// Zeros, infinities, NaN, subnormals, and the ties and limits of f16, bf16 and TF32.
const EDGES: [u32; 16] = [
    0x0000_0000,
    0x8000_0000,
    0x7f80_0000,
    0xff80_0000,
    0x7fc0_0000,
    0x0000_0001,
    0x807f_ffff,
    0x7f7f_ffff,
    0x3f80_1000,
    0x3f80_3000,
    0xbf80_8000,
    0x3f81_8000,
    0x477f_f000,
    0x477f_efff,
    0x3300_0000,
    0x3380_0001,
];

#[derive(Clone, Copy, Debug)]
pub enum Input {
    /// Any bits.
    Noise,
    /// f32s: edge cases, ordinary sizes and any bits.
    Floats,
    /// Whole numbers from -4 to 3. An f32 also has noise in the bits that TF32 lacks.
    Integers(DType),
}

impl Input {
    pub fn words(self) -> Vec<i32> {
        (0..WORDS).map(|index| self.word(noise(index)).cast_signed()).collect()
    }

    fn word(self, noise: u32) -> u32 {
        let integer = |shift: u32| (noise >> shift & 7) as f32 - 4.0;
        let pair = |bits: fn(f32) -> u16| {
            u32::from(bits(integer(16))) << 16 | u32::from(bits(integer(20)))
        };
        match self {
            Self::Noise => noise,
            Self::Floats => match noise % 3 {
                0 => EDGES[noise as usize / 3 % EDGES.len()],
                1 => noise & 0x87ff_ffff | 0x3800_0000,
                _ => noise,
            },
            Self::Integers(DType::F16) => pair(|x| f16::from_f32(x).to_bits()),
            Self::Integers(DType::BF16) => pair(|x| bf16::from_f32(x).to_bits()),
            Self::Integers(_) => integer(16).to_bits() | noise & 0x1fff,
        }
    }
}

fn noise(index: u32) -> u32 {
    let mix = |x: u32| (x ^ x >> 15).wrapping_mul(0x2c1b_3c6d);
    let mixed = mix(mix(mix(index + 1)));
    mixed ^ mixed >> 15
}
