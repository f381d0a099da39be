//! A thin product of the RMS norm of one token.
//!
//! A norm of its own would stand between two streams of weights, and memory would idle while it ran. So each block
//! works it out again, in shared memory, while its first weights are on their way.

use core::marker::PhantomData;

use warpsmith_device::math::fma;
use warpsmith_device::{Float, Global, Shared, bf16, f16, kernel, thread};
use warpsmith_tile::{PaddedTile, RegisterTile, Strip};

use super::Params;
use super::thin_kernel::{THREADS, WarpShare};
use super::thin_sums::{Held, ThinSums, Tokens};
use crate::math::widen_afresh;
use crate::staged::Teams;
use crate::staged::moments::{Moments, standardizer};

/// The halves that a thread moves together, and the most such groups that it takes.
const GROUP: usize = 8;
const GROUPS: usize = 2;

/// The longest token.
pub const MAX_NORMED_DEPTH: u32 = THREADS * (GROUPS * GROUP) as u32;

/// The parameters of [`thin_normed`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct NormedParams<T> {
    /// Of one matrix and one slice. The lhs is one row of whole, aligned groups.
    pub product: Params<T>,
    /// The norm's, which lies as that row does.
    pub weight: Global<T>,
    /// Added to the mean square.
    pub eps: f32,
}

/// Tiles of 1 by `N`, and otherwise as [`thin`](super::thin()).
#[kernel(
    threads = THREADS,
    min_blocks = 3,
    shared = shared_bytes::<T, N, STRIPS>(),
    tiers = [Sm80, Sm90a],
    for T in [f16, bf16],
    for (N, STRIPS) in [(8, 8)],
)]
pub fn thin_normed<T: Float, const N: usize, const STRIPS: usize>(p: &NormedParams<T>) {
    run::<T, N, STRIPS, false>(p);
}

/// As [`thin_normed`], where the right half of the sums comes from second weights and multiplies the left.
#[kernel(
    threads = THREADS,
    min_blocks = 3,
    shared = shared_bytes::<T, N, STRIPS>(),
    tiers = [Sm80, Sm90a],
    for T in [f16, bf16],
    for (N, STRIPS) in [(16, 4)],
)]
pub fn thin_normed_gated<T: Float, const N: usize, const STRIPS: usize>(p: &NormedParams<T>) {
    run::<T, N, STRIPS, true>(p);
}

/// The normed token is last.
#[inline(always)]
const fn shared_bytes<T: Float, const N: usize, const STRIPS: usize>() -> u32 {
    WarpShare::<OfNorm<T, N>, STRIPS, false>::SHARED_BYTES
        + MAX_NORMED_DEPTH * size_of::<T>() as u32
}

#[inline(always)]
fn run<T: Float, const N: usize, const STRIPS: usize, const GATED: bool>(p: &NormedParams<T>) {
    if thread::block_idx_x() == 0 {
        p.for_each_group(|_, start| p.weight.add(start).prefetch());
    }
    let row =
        Shared::<u8>::base().add(WarpShare::<OfNorm<T, N>, STRIPS, GATED>::SHARED_BYTES).cast();
    WarpShare::<OfNorm<T, N>, STRIPS, GATED>::run(&p.product, |_, start| NormedToken {
        p,
        row,
        start,
        is_ready: false,
    });
}

impl<T: Float> NormedParams<T> {
    /// Visits the thread's groups that are inside the token: the number of each, and its start.
    #[inline(always)]
    fn for_each_group(&self, mut visit: impl FnMut(usize, u32)) {
        for k in 0..GROUPS {
            if group_start(k) < self.product.depth {
                visit(k, group_start(k));
            }
        }
    }

    /// Fills `row` with the norm and then zeros, and calls `meanwhile` when it has asked for the token.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn normalize(&self, row: Shared<T>, meanwhile: impl FnOnce()) {
        // A second trip to memory would wait behind the weights of other blocks.
        let [mut token, mut weight] = [[[T::zeroed(); GROUP]; GROUPS]; 2];
        self.for_each_group(|k, start| {
            token[k] = self.product.lhs.data.add(start).load_array();
            weight[k] = self.weight.add(start).load_array();
        });
        meanwhile();

        let own = Moments::in_range(0.0, self.eps, |scale| {
            let mut squares = 0.0;
            self.for_each_group(|k, _| {
                for x in widen_afresh(token[k]) {
                    squares = fma(x * scale, x * scale, squares);
                }
            });
            [0.0, squares]
        });
        let all = own.pooled_among_neighbours(&Teams::new(THREADS, 1).mine());
        let standard = standardizer(all.about(0.0), self.product.depth as f32, self.eps);
        self.for_each_group(|k, _| {
            let (mut values, factors) = (widen_afresh(token[k]), T::widen(weight[k]));
            for i in 0..GROUP {
                values[i] = fma(standard(values[i]), factors[i], 0.0);
            }
            token[k] = T::narrow(values);
        });
        for k in 0..GROUPS {
            row.add(group_start(k)).store_array(token[k]);
        }
        thread::sync_threads();
    }
}

#[inline(always)]
fn group_start(k: usize) -> u32 {
    (k as u32 * THREADS + thread::thread_idx()) * GROUP as u32
}

/// A warp's share of the normed token.
struct NormedToken<'a, T> {
    p: &'a NormedParams<T>,
    row: Shared<T>,
    start: u32,
    /// Whether `row` is filled, as it is after the first step.
    is_ready: bool,
}

impl<T: Float> Tokens for NormedToken<'_, T> {
    #[inline(always)]
    fn deeper(&self, by: u32) -> Self {
        NormedToken { start: self.start + by, is_ready: true, ..*self }
    }
}

/// `N` sums, which every row of the tile repeats.
struct OfNorm<'a, T, const N: usize>(RegisterTile<16, N>, PhantomData<&'a T>);

impl<'a, T: Float, const N: usize> ThinSums for OfNorm<'a, T, N> {
    type Token = T;
    type Weight = T;
    type Tokens = NormedToken<'a, T>;

    const SHAPE: [u32; 2] = [1, N as u32];
    const STORED_ROWS: u32 = 16;
    const ZERO: Self = Self(RegisterTile::ZERO, PhantomData);

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn add<const STRIPS: usize>(
        &mut self,
        token: &Self::Tokens,
        weights: &Held<T, STRIPS>,
        meanwhile: impl FnOnce(),
    ) {
        const {
            assert!(
                MAX_NORMED_DEPTH.is_multiple_of(super::thin_step(STRIPS as u32, size_of::<T>()))
            )
        };
        if token.is_ready {
            meanwhile();
        } else {
            token.p.normalize(token.row, meanwhile);
        }
        for along in 0..STRIPS {
            let strip =
                Strip::repeating(token.row.add(token.start + along as u32 * Strip::<T>::DEPTH));
            for across in 0..N / 8 {
                self.0.add_strips([&strip, &Strip::ZERO], &weights[along][across], across);
            }
        }
    }

    #[inline(always)]
    fn store(&self, to: &PaddedTile) {
        self.0.store_padded(to);
    }
}
