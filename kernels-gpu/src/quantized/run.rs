//! The codes of a run, and the weights that they stand for.

use core::ops::BitOr;

use warpsmith_device::Float;
use warpsmith_device::dispatch::FloatType;
use warpsmith_device::math::{fma, recip_approx};
use warpsmith_device::packed::{self, permute_bytes};
use warpsmith_tile::HalfStrip;

use super::RUN;

/// Sixteen unsigned bytes, worked on four at a time. They are [interleaved](interleave).
#[derive(Clone, Copy)]
pub struct Codes {
    words: [u32; 4],
    /// The bit at which each began in its byte, if it is as it was stored.
    field: Option<u32>,
}

/// The lowest bit of each byte of a word.
const EACH_BYTE: u32 = 0x0101_0101;

/// Puts a run's bytes of codes in the order in which they are stored: those of its two halves take turns. A word
/// then has the four that one lane gives to the tensor cores, and a mask makes two halves of it.
pub fn interleave(codes: &[u8; RUN]) -> [u8; RUN] {
    core::array::from_fn(|place| codes[place / 2 + place % 2 * RUN / 2])
}

impl Codes {
    #[inline(always)]
    pub(super) fn new(words: [u32; 4]) -> Self {
        Self { words, field: Some(0) }
    }

    /// One byte, 0 or 1, for each of the low 16 bits of `bits`.
    #[inline(always)]
    pub(super) fn from_bits(bits: u32) -> Self {
        let spread = |first: u32| ((bits >> first & 0x0303) * 0x8001) & EACH_BYTE;
        Self { words: [spread(0), spread(2), spread(4), spread(6)], field: None }
    }

    /// `width` bits of each byte, from bit `first` on.
    #[inline(always)]
    pub fn bits(self, first: u32, width: u32) -> Self {
        let bits = self.map(|word| (word >> first) & (((1 << width) - 1) * EACH_BYTE));
        Self { field: self.field.map(|field| field + first), ..bits }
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
        let zero = WHOLE + f32::from(zero);
        CodedRun { codes: self.words, field: self.field, zero, scale, offset: -0.0 }
    }

    /// The run whose weights are `scale * code + offset`.
    #[inline(always)]
    pub fn above(self, offset: f32, scale: f32) -> CodedRun {
        CodedRun { offset, ..self.around(0, scale) }
    }

    #[inline(always)]
    fn map(self, f: impl Fn(u32) -> u32) -> Self {
        let [a, b, c, d] = self.words;
        Self { words: [f(a), f(b), f(c), f(d)], field: None }
    }
}

impl BitOr for Codes {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        let word = |i: usize| self.words[i] | other.words[i];
        Self { words: [word(0), word(1), word(2), word(3)], field: None }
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
    field: Option<u32>,
    /// With [`WHOLE`] added.
    zero: f32,
    pub(super) scale: f32,
    pub(super) offset: f32,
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
            let (two, half) = (i % (RUN / 2), (i / (RUN / 2)) as u32);
            let code = match cfg!(target_arch = "nvptx64") {
                true => permute_bytes(
                    self.codes[two / 2],
                    WHOLE.to_bits(),
                    0x7650 + two as u32 % 2 * 2 + half,
                ),
                false => {
                    let twos: &[u16; RUN / 2] = bytemuck::must_cast_ref(&self.codes);
                    WHOLE.to_bits() | u32::from(twos[two]) >> (8 * half) & 0xff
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
        #[allow(clippy::manual_clamp, reason = "the NaN of a scale of 0 must not stay")]
        let zero = (-self.offset * recip_approx(self.scale)).max(0.0).min(127.0) + WHOLE;
        CodedRun { zero, offset: fma(self.scale, zero - WHOLE, self.offset), ..self }
    }

    /// The level of a code of 0, for tokens of these `halves`.
    #[inline(always)]
    pub(super) fn lowest_level(&self, halves: FloatType) -> f32 {
        (self.zero - WHOLE) * -level_unit(halves)
    }

    /// The *levels* of the first word's codes: `code - zero`, in halves and in [units](level_unit). The lowest is in both halves of its word.
    #[inline(always)]
    pub(super) fn first_levels<T: Float>(&self, lowest_level: u32) -> HalfStrip<T> {
        // Under a byte of zeros, a code is a half that counts in the least subnormal. It needs no shift for that.
        let (word, first_bit) = (self.codes[0], self.field.unwrap_or(0));
        let halves = match self.field {
            Some(_) => [word << first_bit & 0x00ff_00ff, word << first_bit >> 8 & 0x00ff_00ff],
            None => [word & 0x00ff_00ff, permute_bytes(word, 0, 0x4341)],
        };
        let greatest_power: u16 = if T::FLOAT_TYPE == FloatType::F16 { 0x7800 } else { 0x7f00 };
        let halving: u16 = if T::FLOAT_TYPE == FloatType::F16 { 1 << 10 } else { 1 << 7 };
        let factor = bytemuck::cast([greatest_power - first_bit as u16 * halving; 2]);
        HalfStrip::from_words(
            halves.map(|codes| packed::exact_fma::<T>(codes, factor, lowest_level)),
        )
    }
}

/// The least subnormal of a type of halves, times its greatest power of two.
#[inline(always)]
pub(super) fn level_unit(halves: FloatType) -> f32 {
    if halves == FloatType::F16 { 1.0 / 512.0 } else { 1.0 / 64.0 }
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
