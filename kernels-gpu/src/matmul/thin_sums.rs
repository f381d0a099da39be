//! How a warp of the thin kernels multiplies: on the tensor cores, or in true f32.

use core::marker::PhantomData;

use warpsmith_device::Float;
use warpsmith_tile::{
    Dots, GlobalTile, PaddedTile, RegisterTile, SpreadRow, Strip, StripRow, Strips,
};

/// No tile has more strips down or across.
pub(super) const MAX_STRIPS: usize = 4;

/// The strips of an operand in one step: along the depth, and then down its rows.
pub(super) type Held<T, const STRIPS: usize> = [[Strip<T>; MAX_STRIPS]; STRIPS];

/// A warp's share of the lhs, from some step on.
pub(super) trait Tokens {
    /// The share that is so much further along the depth.
    fn deeper(&self, by: u32) -> Self;
}

impl<T: Float> Tokens for GlobalTile<T> {
    #[inline(always)]
    fn deeper(&self, by: u32) -> Self {
        self.along_rows(by)
    }
}

/// A warp's sums of a tile, over its share of the depth.
pub(super) trait ThinSums {
    /// The type of the lhs, and of the results.
    type Token: Float;
    /// The type of the rhs.
    type Weight: Float;
    type Tokens: Tokens;

    /// The tile's rows and columns.
    const SHAPE: [u32; 2];
    /// The rows that [`store`](Self::store) writes.
    const STORED_ROWS: u32;
    const ZERO: Self;
    /// The time between the warps' early loads, if they trickle.
    const TRICKLE_CYCLES: Option<u32> = None;

    /// Adds a step, and calls `meanwhile` when it has asked for the tokens.
    fn add<const STRIPS: usize>(
        &mut self,
        tokens: &Self::Tokens,
        weights: &Held<Self::Weight, STRIPS>,
        meanwhile: impl FnOnce(),
    );

    fn store(&self, to: &PaddedTile);
}

/// `M` by `N` sums of halves.
pub(super) struct OnTensorCores<T, const M: usize, const N: usize>(
    [RegisterTile<16, N>; 2],
    PhantomData<T>,
);

impl<T: Float, const M: usize, const N: usize> ThinSums for OnTensorCores<T, M, N> {
    type Token = T;
    type Weight = T;
    type Tokens = GlobalTile<T>;

    const SHAPE: [u32; 2] = [M as u32, N as u32];
    const STORED_ROWS: u32 = (M as u32).next_multiple_of(16);
    const ZERO: Self = Self([RegisterTile::ZERO; 2], PhantomData);

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn add<const STRIPS: usize>(
        &mut self,
        tokens: &GlobalTile<T>,
        weights: &Held<T, STRIPS>,
        meanwhile: impl FnOnce(),
    ) {
        let (tokens, mut held) = (Strips::new(tokens), [[Strip::ZERO; MAX_STRIPS]; STRIPS]);
        for along in 0..STRIPS {
            for down in 0..M / 8 {
                held[along][down] = tokens.load([down as u32, along as u32]);
            }
        }
        meanwhile();
        for along in 0..STRIPS {
            for pair in 0..M.div_ceil(16) {
                let rows = [&held[along][2 * pair], &held[along][2 * pair + 1]];
                for across in 0..N / 8 {
                    self.0[pair].add_strips(rows, &weights[along][across], across);
                }
            }
        }
    }

    #[inline(always)]
    fn store(&self, to: &PaddedTile) {
        for pair in 0..M.div_ceil(16) {
            self.0[pair].store_padded(&to.moved([16 * pair as u32, 0]));
        }
    }
}

/// Eight sums of one token of halves, which every row of the tile repeats, in steps of `DEEP` strips.
pub(super) struct OfOneToken<T, const DEEP: usize>(RegisterTile<16, 8>, PhantomData<T>);

impl<T: Float, const DEEP: usize> ThinSums for OfOneToken<T, DEEP> {
    type Token = T;
    type Weight = T;
    type Tokens = GlobalTile<T>;

    const SHAPE: [u32; 2] = [1, 8];
    const STORED_ROWS: u32 = 16;
    const ZERO: Self = Self(RegisterTile::ZERO, PhantomData);
    /// The quickest in a language model on an H100.
    const TRICKLE_CYCLES: Option<u32> = Some(if DEEP > 8 { 1000 } else { 700 });

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn add<const STRIPS: usize>(
        &mut self,
        token: &GlobalTile<T>,
        weights: &Held<T, STRIPS>,
        meanwhile: impl FnOnce(),
    ) {
        let (first, span) = (SpreadRow::load(token), SpreadRow::<T>::STRIPS);
        let rest = token.along_rows(span as u32 * Strip::<T>::DEPTH);
        let token = [first, if STRIPS > span { SpreadRow::load(&rest) } else { first }];
        meanwhile();
        for along in 0..STRIPS {
            let strip = token[along / span].strip(along % span);
            self.0.add_strips([&strip, &Strip::ZERO], &weights[along][0], 0);
        }
    }

    #[inline(always)]
    fn store(&self, to: &PaddedTile) {
        self.0.store_padded(to);
    }
}

/// `M` by `N` sums of f32 tokens with weights of `W`.
pub(super) struct Exactly<W, const M: usize, const N: usize>(
    [[Dots; MAX_STRIPS]; M],
    PhantomData<W>,
);

impl<W: Float, const M: usize, const N: usize> ThinSums for Exactly<W, M, N> {
    type Token = f32;
    type Weight = W;
    type Tokens = GlobalTile<f32>;

    const SHAPE: [u32; 2] = [M as u32, N as u32];
    const STORED_ROWS: u32 = M as u32;
    const ZERO: Self = Self([[Dots::ZERO; MAX_STRIPS]; M], PhantomData);

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn add<const STRIPS: usize>(
        &mut self,
        tokens: &GlobalTile<f32>,
        weights: &Held<W, STRIPS>,
        meanwhile: impl FnOnce(),
    ) {
        let mut held = [[StripRow::ZERO; M]; STRIPS];
        for along in 0..STRIPS {
            for row in 0..M {
                held[along][row] =
                    StripRow::load(&tokens.moved([row as u32, along as u32 * Strip::<W>::DEPTH]));
            }
        }
        meanwhile();
        for along in 0..STRIPS {
            for across in 0..N / 8 {
                for row in 0..M {
                    self.0[row][across].add(&held[along][row], &weights[along][across]);
                }
            }
        }
    }

    #[inline(always)]
    fn store(&self, to: &PaddedTile) {
        for row in 0..M {
            for across in 0..N / 8 {
                self.0[row][across].store(to.at([row as u32, 8 * across as u32]));
            }
        }
    }
}
