//! Philox4x32-10, of Salmon, Moraes, Dror and Shaw: 128 random bits for each value of a counter.

use core::f32::consts::TAU;

use warpsmith_device::Float;
use warpsmith_device::dispatch::FloatType;
use warpsmith_device::math::sqrt;

use crate::math::{cos_each, log, log_one_plus, sin_each};

/// The random bits of one call: a generator's seed, and how many calls came before.
#[derive(Clone, Copy, Debug)]
pub struct Stream(pub [i64; 2]);

/// What a tensor is filled with.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// From 0 up to, and without, 1.
    Uniform,
    /// The standard normal distribution.
    Normal,
}

impl Stream {
    /// The four words at `position`.
    #[inline(always)]
    pub fn words(self, position: u64) -> [u32; 4] {
        let halves = |word: u64| [word as u32, (word >> 32) as u32];
        let (mut key, [c, d]) = (halves(self.0[0] as u64), halves(self.0[1] as u64));
        let [a, b] = halves(position);
        let mut words = [a, b, c, d];
        for _ in 0..10 {
            let [low, high] = halves(u64::from(words[0]) * 0xd251_1f53);
            let [other_low, other_high] = halves(u64::from(words[2]) * 0xcd9e_8d57);
            words = [other_high ^ words[1] ^ key[0], other_low, high ^ words[3] ^ key[1], low];
            key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
        }
        words
    }

    /// Elements `4 * position` and the next three of a tensor.
    #[inline(always)]
    pub fn samples<T: Float>(self, distribution: Distribution, position: u64) -> [T; 4] {
        let [a, b, c, d] = self.words(position);
        if distribution == Distribution::Uniform {
            // Rounding to nearest could give 1.
            let spare_bits = match T::FLOAT_TYPE {
                FloatType::F32 => 0,
                FloatType::F16 => 13,
                FloatType::BF16 => 16,
            };
            let cut = |word| f32::from_bits(fraction(word).to_bits() >> spare_bits << spare_bits);
            return T::narrow([cut(a), cut(b), cut(c), cut(d)]);
        }
        // Box and Muller's method. All 32 bits go into the radius, for the sake of the tails.
        let radius = |word: u32| sqrt(-2.0 * log((word as f32 + 0.5) / (1u64 << 32) as f32));
        let mut sines = [TAU * fraction(b), TAU * fraction(d)];
        let mut cosines = sines;
        sin_each(&mut sines);
        cos_each(&mut cosines);
        let [r, s] = [radius(a), radius(c)];
        T::narrow([r * cosines[0], r * sines[0], s * cosines[1], s * sines[1]])
    }
}

/// A multiple of 2^-24 below 1.
#[inline(always)]
pub(super) fn fraction(word: u32) -> f32 {
    (word >> 8) as f32 / (1 << 24) as f32
}

/// A sample of the exponential distribution: above 0, finite, and finest where it is small.
#[inline(always)]
pub(super) fn exponential(word: u32) -> f32 {
    -log_one_plus(-((word as f32 + 0.5) / (1u64 << 32) as f32).min(1.0 - f32::EPSILON / 2.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The known answers that come with the authors' Random123.
    #[test]
    fn the_words_are_those_of_philox() {
        assert_eq!(Stream([0, 0]).words(0), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        assert_eq!(Stream([-1, -1]).words(!0), [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]);
        let digits_of_pi = Stream([0x299f31d0_a4093822, 0x03707344_13198a2e]);
        let expected = [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1];
        assert_eq!(digits_of_pi.words(0x85a308d3_243f6a88), expected);
    }
}
