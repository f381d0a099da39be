//! The three ways in which a warp multiplies runs by tokens.

use warpsmith_device::dispatch::FloatType;
use warpsmith_device::math::fma;
use warpsmith_device::{Float, bf16, f16, unhoisted};
use warpsmith_tile::{Dots, PaddedTile, QuarterDots, RegisterTile, Strip};

use super::{Floats, Pair, RUN};

/// The activations that meet a lane's pair.
#[derive(Clone, Copy)]
pub(super) struct Tokens {
    pub all: Floats,
    /// The offset of the first token's.
    pub first: u64,
    /// The distance between tokens.
    pub pitch: u32,
    /// How many there are from the first on: the same in all lanes.
    pub count: u32,
    /// Whether the pair lies inside the line.
    pub is_inside: bool,
}

impl Tokens {
    #[inline(always)]
    fn offset(&self, token: u32) -> u64 {
        self.first + u64::from(token) * unhoisted(self.pitch.into())
    }

    /// A token's halves, or zeros.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn halves(&self, token: Option<u32>) -> [[u32; 4]; 4] {
        let mut vectors = [[0; 4]; 4];
        if let Some(token) = token.filter(|&token| self.is_inside & (token < self.count)) {
            let from = self.all.first.cast::<u16>().add(self.offset(token));
            for i in 0..4 {
                let [a, b, c, d] = from.cast().add(i).load();
                vectors[i] = [a, b, c, d];
            }
        }
        vectors
    }

    #[inline(always)]
    fn are_f16(&self) -> bool {
        self.all.dtype.float_type() == Some(FloatType::F16)
    }
}

/// A warp's sums.
pub(super) trait Sums {
    /// The strips of 8 lines, and the tokens, that they are for.
    const SHAPE: [u32; 2];
    const ZERO: Self;

    /// Adds this lane's pair in each strip. The lanes of a line have different pairs.
    fn add(&mut self, pair_in: impl Fn(usize) -> Pair, tokens: &Tokens);

    /// Writes a row for each of `count` tokens.
    fn store(&self, to: &PaddedTile, count: u32);
}

/// Tokens of any type times weights of f32, on the FMA units.
pub(super) struct Exact([[Dots; 2]; 4]);

impl Sums for Exact {
    const SHAPE: [u32; 2] = [2, 4];
    const ZERO: Self = Self([[Dots::ZERO; 2]; 4]);

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn add(&mut self, pair_in: impl Fn(usize) -> Pair, tokens: &Tokens) {
        let pairs = [pair_in(0), pair_in(1)];
        for run in 0..2 {
            let weights = [pairs[0][run].weights(), pairs[1][run].weights()];
            for token in 0..self.0.len() {
                if tokens.is_inside && (token as u32) < tokens.count {
                    let x =
                        tokens.all.load::<RUN>(tokens.offset(token as u32) + (run * RUN) as u64);
                    for strip in 0..2 {
                        // A sum of its own keeps the chain of roundings short.
                        let part = (0..RUN).fold(0.0, |part, i| fma(x[i], weights[strip][i], part));
                        self.0[token][strip].add_own(1.0, part);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn store(&self, to: &PaddedTile, count: u32) {
        store_dots(&self.0, to, count);
    }
}

/// Halves times the codes on the tensor cores, and those sums times the scales. No weight is rounded.
pub(super) struct Coded([[Dots; 2]; 8]);

impl Coded {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn add_halves<T: Float>(&mut self, pairs: &[Pair; 2], tokens: &Tokens) {
        let levels = [
            [pairs[0][0].levels::<T>(), pairs[0][1].levels::<T>()],
            [pairs[1][0].levels::<T>(), pairs[1][1].levels::<T>()],
        ];
        let ones = Strip::<T>::from_words([bytemuck::cast(T::narrow([1.0; 2])); 4]);
        for first in (0..self.0.len() / 2).map(|two| 2 * two) {
            if first > 0 && first as u32 >= tokens.count {
                break;
            }
            let x = tokens.halves(QuarterDots::own_vector().map(|vector| first as u32 + vector));
            for run in 0..2 {
                let (mut with_levels, mut with_ones) = (QuarterDots::ZERO, QuarterDots::ZERO);
                for half in 0..2 {
                    let x = Strip::from_words(x[2 * run + half]);
                    with_levels.add([&levels[0][run][half], &levels[1][run][half]], &x);
                    if pairs[0][run].has_offset {
                        with_ones.add([&ones, &ones], &x);
                    }
                }
                for (strip, vector) in (0..4).map(|i| (i / 2, i % 2)) {
                    let (sum, run) = (&mut self.0[first + vector][strip], &pairs[strip][run]);
                    sum.add_own(run.scale, with_levels.own(strip, vector));
                    if run.has_offset {
                        sum.add_own(run.offset, with_ones.own(strip, vector));
                    }
                }
            }
        }
    }
}

impl Sums for Coded {
    const SHAPE: [u32; 2] = [2, 8];
    const ZERO: Self = Self([[Dots::ZERO; 2]; 8]);

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn add(&mut self, pair_in: impl Fn(usize) -> Pair, tokens: &Tokens) {
        let ([a, b], [c, d]) = (pair_in(0), pair_in(1));
        let pairs = [[a.centred(), b.centred()], [c.centred(), d.centred()]];
        if tokens.are_f16() {
            self.add_halves::<f16>(&pairs, tokens)
        } else {
            self.add_halves::<bf16>(&pairs, tokens)
        }
    }

    #[inline(always)]
    fn store(&self, to: &PaddedTile, count: u32) {
        store_dots(&self.0, to, count);
    }
}

/// Halves times weights that are rounded to their type, on the tensor cores.
pub(super) struct Rounded([RegisterTile<16, 16>; 2]);

impl Rounded {
    /// `x` has, for each strip of tokens, the vectors of a pair.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn add_halves<T: Float>(
        &mut self,
        weights: &[[f32; RUN]; 2],
        [tile, run]: [usize; 2],
        x: &[[[u32; 4]; 4]; 2],
    ) {
        let rounded: [[[u32; 4]; 2]; 2] =
            [bytemuck::cast(T::narrow(weights[0])), bytemuck::cast(T::narrow(weights[1]))];
        for (half, across) in (0..4).map(|i| (i / 2, i % 2)) {
            let [upper, lower] =
                [Strip::from_words(rounded[0][half]), Strip::from_words(rounded[1][half])];
            self.0[tile].add_strips::<T>(
                [&upper, &lower],
                &Strip::from_words(x[across][2 * run + half]),
                across,
            );
        }
    }
}

impl Sums for Rounded {
    const SHAPE: [u32; 2] = [4, 16];
    const ZERO: Self = Self([RegisterTile::ZERO; 2]);

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn add(&mut self, pair_in: impl Fn(usize) -> Pair, tokens: &Tokens) {
        let [token, _] = Strip::<u8>::own_place();
        let x = [tokens.halves(Some(token)), tokens.halves(Some(token + 8))];
        for tile in 0..2 {
            let pairs = [pair_in(2 * tile), pair_in(2 * tile + 1)];
            for run in 0..2 {
                let (weights, at) =
                    ([pairs[0][run].weights(), pairs[1][run].weights()], [tile, run]);
                if tokens.are_f16() {
                    self.add_halves::<f16>(&weights, at, &x)
                } else {
                    self.add_halves::<bf16>(&weights, at, &x)
                }
            }
        }
    }

    #[inline(always)]
    fn store(&self, to: &PaddedTile, _: u32) {
        for tile in 0..2 {
            self.0[tile].store_padded_transposed(&to.moved([0, 16 * tile as u32]));
        }
    }
}

#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn store_dots<const TOKENS: usize>(sums: &[[Dots; 2]; TOKENS], to: &PaddedTile, count: u32) {
    for token in 0..TOKENS as u32 {
        if token < count {
            for strip in 0..2 {
                sums[token as usize][strip].store(to.at([token, 8 * strip as u32]));
            }
        }
    }
}
