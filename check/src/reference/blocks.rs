//! ggml's formats, one weight at a time.

use anyhow::{Context, Result};
use half::f16;

use super::scalar::pow2;

/// The weight at a place of a block, from the block's bytes.
type Decoder = fn(&Bytes, usize) -> f64;

/// A format of blocks.
#[derive(Clone, Copy)]
pub struct BlockFormat {
    /// Its name in ggml.
    pub name: &'static str,
    /// The weights of a block.
    pub weights: usize,
    /// The bytes of a block.
    pub bytes: usize,
    decoder: Decoder,
}

const fn format(name: &'static str, weights: usize, bytes: usize, decoder: Decoder) -> BlockFormat {
    BlockFormat { name, weights, bytes, decoder }
}

/// Every format.
pub const BLOCK_FORMATS: [BlockFormat; 13] = [
    format("Q4_0", 32, 18, |b, i| b.half(0) * (b.field(2, 4, 16, i) - 8.0)),
    format("Q4_1", 32, 20, |b, i| b.half(0) * b.field(4, 4, 16, i) + b.half(2)),
    format("Q5_0", 32, 22, |b, i| {
        b.half(0) * (b.field(6, 4, 16, i) + 16.0 * b.field(2, 1, 1, i) - 16.0)
    }),
    format("Q5_1", 32, 24, |b, i| {
        b.half(0) * (b.field(8, 4, 16, i) + 16.0 * b.field(4, 1, 1, i)) + b.half(2)
    }),
    format("Q8_0", 32, 34, |b, i| b.half(0) * b.signed(2 + i)),
    format("Q2_K", 256, 84, |b, i| {
        let [scale, offset] = [0, 1].map(|which| b.field(i / 16, 4, 1, which));
        b.half(80) * scale * b.field(16, 2, 32, i) - b.half(82) * offset
    }),
    format("Q3_K", 256, 110, |b, i| {
        let scale = b.field(96, 4, 8, i / 16) + 16.0 * b.field(104, 2, 4, i / 16) - 32.0;
        b.half(108) * scale * (b.field(32, 2, 32, i) + 4.0 * b.field(0, 1, 32, i) - 4.0)
    }),
    format("Q4_K", 256, 144, |b, i| b.scaled_by_six_bits(i, b.field(16, 4, 32, i))),
    format("Q5_K", 256, 176, |b, i| {
        b.scaled_by_six_bits(i, b.field(48, 4, 32, i) + 16.0 * b.field(16, 1, 32, i))
    }),
    format("Q6_K", 256, 210, |b, i| {
        let code = b.field(0, 4, 64, i) + 16.0 * b.field(128, 2, 32, i) - 32.0;
        b.half(208) * b.signed(192 + i / 16) * code
    }),
    format("IQ4_NL", 32, 18, |b, i| b.half(0) * level(b.field(2, 4, 16, i))),
    format("IQ4_XS", 256, 136, |b, i| {
        let scale = b.field(4, 4, 1, i / 32) + 16.0 * b.field(2, 2, 1, i / 32) - 32.0;
        b.half(0) * scale * level(b.field(8, 4, 16, i))
    }),
    format("MXFP4", 32, 17, |b, i| {
        let code = b.field(1, 4, 16, i) as usize;
        let size = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][code % 8];
        pow2(i64::from(b.0(0)) - 127) * if code > 8 { -size } else { size }
    }),
];

impl BlockFormat {
    /// The format with this name.
    pub fn named(name: &str) -> Result<Self> {
        let found = BLOCK_FORMATS.into_iter().find(|format| format.name == name);
        found.with_context(|| format!("unknown quantised type `{name}`"))
    }

    /// The weight at `place` in a row of blocks, of which `byte` reads the bytes.
    pub(crate) fn weight(&self, byte: impl Fn(usize) -> u8, place: usize) -> f32 {
        let start = place / self.weights * self.bytes;
        (self.decoder)(&Bytes(&|at| byte(start + at)), place % self.weights) as f32
    }
}

fn level(code: f64) -> f64 {
    let levels = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
    levels[code as usize].into()
}

struct Bytes<'a>(&'a dyn Fn(usize) -> u8);

impl Bytes<'_> {
    fn half(&self, at: usize) -> f64 {
        f16::from_le_bytes([self.0(at), self.0(at + 1)]).into()
    }

    fn signed(&self, at: usize) -> f64 {
        (self.0(at) as i8).into()
    }

    /// Number `index` of the fields of `bits` from byte `start` on. They fill `width` bytes at a
    /// time, the lowest bits of all those bytes first.
    fn field(&self, start: usize, bits: usize, width: usize, index: usize) -> f64 {
        let (layer, layers) = (index / width, 8 / bits);
        let byte = self.0(start + layer / layers * width + index % width);
        (usize::from(byte >> (layer % layers * bits)) % (1 << bits)) as f64
    }

    /// A weight of Q4_K or Q5_K.
    fn scaled_by_six_bits(&self, place: usize, code: f64) -> f64 {
        let [scale, offset] = [0, 1].map(|which| match place / 32 {
            group @ ..4 => f64::from(self.0(4 + 4 * which + group) % 64),
            group => {
                self.field(8 + group, 4, 1, which) + 16.0 * self.field(4 * which + group, 2, 1, 3)
            }
        });
        self.half(0) * scale * code - self.half(2) * offset
    }
}
