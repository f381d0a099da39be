//! The codes of a run, and the weights that they stand for.

use core::ops::BitOr;

use warpsmith_device::math::{fma, recip_approx};
use warpsmith_device::packed::{self, permute_bytes};
use warpsmith_device::{DType, Float};
use warpsmith_tile::HalfStrip;

use super::RUN;

/// Sixteen unsigned bytes, worked on four at a time.
#[derive(Clone, Copy)]
pub struct Codes([u32; 4]);

/// The lowest bit of each byte of a word.
const EACH_BYTE: u32 = 0x0101_0101;

impl Codes {
    #[inline(always)]
    pub(super) fn new(words: [u32; 4]) -> Self {
        Self(words)
    }

    /// One byte, 0 or 1, for each of the low 16 bits of `bits`.
    #[inline(always)]
    pub(super) fn from_bits(bits: u32) -> Self {
        let spread = |first: u32| ((bits >> first & 0xf) * 0x0020_4081) & EACH_BYTE;
        Self([spread(0), spread(4), spread(8), spread(12)])
    }

    /// `width` bits of each byte, from bit `first` on.
    #[inline(always)]
    pub fn bits(self, first: u32, width: u32) -> Self {
        self.map(|word| (word >> first) & (((1 << width) - 1) * EACH_BYTE))
    }

    /// Each byte, moved up by a number of bits that it has room for.
    #[inline(always)]
    pub fn raised(self, bits: u32) -> Self {
        self.map(|word| word << bits)
    }

    /// Signed bytes, as 128 more than their values.
    #[inline(always)]
    pub fn biased(self) -> Self {
        self.map(|word| word ^ (0x80 * EACH_BYTE))
    }

    /// The runs of the low and the high nibbles, whose weights are `scale` times the entries of `table` that
    /// they name. With `zero` added, those are bytes.
    #[inline(always)]
    pub fn nibbles_of(self, table: [i8; 16], zero: u8, scale: f32) -> Pair {
        let mut bytes = [0; 16];
        (0..16).for_each(|i| bytes[i] = zero.wrapping_add_signed(table[i]));
        both(
            #[inline(always)]
            |run| {
                let entry = |byte: u8| bytes[usize::from(byte >> (4 * run) & 15)];
                let codes = self.map(|word| match cfg!(target_arch = "nvptx64") {
                    true => look_up_by_permutes(bytemuck::must_cast(bytes), word)[run as usize],
                    false => u32::from_le_bytes(word.to_le_bytes().map(entry)),
                });
                codes.around(zero, scale)
            },
        )
    }

    /// The run whose weights are `scale * (code - zero)`.
    #[inline(always)]
    pub fn around(self, zero: u8, scale: f32) -> CodedRun {
        CodedRun {
            codes: self.0,
            zero: WHOLE + f32::from(zero),
            scale,
            offset: -0.0,
            has_offset: false,
        }
    }

    /// The run whose weights are `scale * code + offset`.
    #[inline(always)]
    pub fn above(self, offset: f32, scale: f32) -> CodedRun {
        CodedRun { offset, has_offset: true, ..self.around(0, scale) }
    }

    #[inline(always)]
    fn map(self, f: impl Fn(u32) -> u32) -> Self {
        Self([f(self.0[0]), f(self.0[1]), f(self.0[2]), f(self.0[3])])
    }
}

impl BitOr for Codes {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, Self([a, b, c, d]): Self) -> Self {
        Self([self.0[0] | a, self.0[1] | b, self.0[2] | c, self.0[3] | d])
    }
}

/// The entries of a table that a word's low nibbles name, and its high ones, in few of a GPU's instructions.
#[inline(always)]
fn look_up_by_permutes([a, b, c, d]: [u32; 4], nibbles: u32) -> [u32; 2] {
    let (within, which) = (nibbles & 0x7777_7777, 0x3210_3210 | (nibbles >> 1 & 0x4444_4444));
    let four = |shift: u32| {
        let within = within >> shift;
        permute_bytes(permute_bytes(a, b, within), permute_bytes(c, d, within), which >> shift)
    };
    let (first, last) = (four(0), four(16));
    [permute_bytes(first, last, 0x6420), permute_bytes(first, last, 0x7531)]
}

/// `2^23`: a whole number that is added to it stands in the lowest bits. So a code becomes a float with
/// no conversion, which a GPU does at an eighth of the rate of an addition.
const WHOLE: f32 = (1 << 23) as f32;

/// Weights that are `scale * (code - zero) + offset`.
#[derive(Clone, Copy, Default)]
pub struct CodedRun {
    codes: [u32; 4],
    /// With [`WHOLE`] added.
    pub(super) zero: f32,
    pub(super) scale: f32,
    pub(super) offset: f32,
    /// A constant of the format. With an offset, codes are below 128.
    pub(super) has_offset: bool,
}

/// Two neighbouring runs, which share their scales or their bytes.
pub type Pair = [CodedRun; 2];

/// The pair of `run(0)` and `run(1)`.
#[inline(always)]
pub(super) fn both(run: impl Fn(u32) -> CodedRun) -> Pair {
    [run(0), run(1)]
}

impl CodedRun {
    /// Their values, rounded once.
    #[inline(always)]
    pub fn weights(&self) -> [f32; RUN] {
        let mut weights = [0.0; RUN];
        for i in 0..RUN {
            let code = match cfg!(target_arch = "nvptx64") {
                true => permute_bytes(self.codes[i / 4], WHOLE.to_bits(), 0x7650 + i as u32 % 4),
                false => {
                    WHOLE.to_bits()
                        | u32::from(bytemuck::must_cast_ref::<_, [u8; RUN]>(&self.codes)[i])
                }
            };
            weights[i] = fma(self.scale, f32::from_bits(code) - self.zero, self.offset);
        }
        weights
    }

    /// The same weights, with as much of the offset as can be moved into the zero. Products with the
    /// codes and with the offset then cannot cancel.
    #[inline(always)]
    pub(super) fn centred(self) -> Self {
        if !self.has_offset {
            return self;
        }
        #[allow(clippy::manual_clamp, reason = "the NaN of a scale of 0 must not stay")]
        let zero = (-self.offset * recip_approx(self.scale)).max(0.0).min(127.0) + WHOLE;
        CodedRun { zero, offset: fma(self.scale, zero - WHOLE, self.offset), ..self }
    }

    /// `code - zero` for the first four, as halves, which hold it exactly.
    #[inline(always)]
    pub(super) fn first_levels<T: Float>(&self, zero: f32) -> HalfStrip<T> {
        // As with `WHOLE`: under this byte, a code counts from 1,024 in f16 and from 128 in bf16.
        let high_byte = if T::DTYPE == DType::F16 { 0x64 } else { 0x43 };
        let halves = |bytes: u32, selector: u32| -> [T; 2] {
            bytemuck::cast(permute_bytes(bytes, high_byte, selector))
        };
        let outgrows = T::DTYPE == DType::BF16 && !self.has_offset && self.zero == WHOLE + 128.0;
        let two = |selector: u32| {
            let word = self.codes[0];
            bytemuck::cast(match outgrows {
                // A bf16 has room for seven bits. The eighth says whether to take away 128 or 256.
                true => packed::sub(
                    halves(word & (0x7f * EACH_BYTE), selector),
                    halves(!word & (0x80 * EACH_BYTE), selector),
                ),
                false => packed::sub(halves(word, selector), halves(zero.to_bits(), 0x4040)),
            })
        };
        HalfStrip::from_words([two(0x4140), two(0x4342)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permutes_find_every_entry_of_a_table() {
        let table: [u8; 16] = core::array::from_fn(|i| 200 - 7 * i as u8);
        for nibbles in (0..1 << 16).map(|low: u32| low | (low.wrapping_mul(40_503) << 16)) {
            let entries = |shift: u8| {
                nibbles.to_le_bytes().map(|byte| table[usize::from(byte >> shift & 15)])
            };
            let found = look_up_by_permutes(bytemuck::must_cast(table), nibbles);
            assert_eq!(found.map(u32::to_le_bytes), [entries(0), entries(4)]);
        }
    }
}
