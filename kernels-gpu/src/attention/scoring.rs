//! From a product of a query and a key to a score: the scale, the soft cap and the mask.

use core::f32::consts::LOG2_E;

use warpsmith_device::dispatch::WordType;
use warpsmith_device::{Bool, DType, Float, Global, rolled, warp};
use warpsmith_tile::{RegisterTile, SharedTile};

use super::work::Work;
use crate::math::tanh;

/// The scale and the soft cap.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Scoring {
    scale: f32,
    /// 0 for none.
    cap: f32,
    gain: f32,
    /// Whether a product can stand for its score, with the scale left to the exponent.
    pub is_plain: bool,
}

impl Scoring {
    /// `cap` is positive. `adds` says whether a mask adds to the scores.
    pub fn new(scale: f32, cap: Option<f32>, adds: bool) -> Self {
        let is_plain = scale > 0.0 && (scale * LOG2_E).is_finite() && cap.is_none() && !adds;
        let gain = if is_plain { scale * LOG2_E } else { LOG2_E };
        Scoring { scale: scale / cap.unwrap_or(1.0), cap: cap.unwrap_or(0.0), gain, is_plain }
    }

    /// From a difference of scores to a power of two.
    #[inline(always)]
    pub fn gain(&self) -> f32 {
        self.gain
    }

    /// The score of one product.
    #[inline(always)]
    pub fn score(&self, product: f32) -> f32 {
        match self.cap {
            _ if self.is_plain => product,
            0.0 => product * self.scale,
            cap => cap * tanh(product * self.scale),
        }
    }

    /// Turns a tile of products into scores.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn apply<const ROWS: usize, const KEYS: usize>(
        &self,
        products: &mut RegisterTile<ROWS, KEYS>,
    ) {
        if !self.is_plain {
            products.map(|product| product * self.scale);
        }
        if self.cap != 0.0 {
            products.map(|scaled| self.cap * tanh(scaled));
        }
    }
}

/// A tensor of `[batch, heads, queries, keys]` that is true where a key may be seen, or is added.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Mask {
    /// The first element, or null.
    pub first: Global<u8>,
    /// Bool, f32 or the queries' type.
    pub dtype: DType,
    /// The strides.
    pub strides: [u64; 4],
}

impl Mask {
    /// `score` under a mask's `term`. -∞ hides even a NaN.
    #[inline(always)]
    pub fn masked(score: f32, term: f32) -> f32 {
        if term == f32::NEG_INFINITY { term } else { score + term }
    }

    /// The term of a flag.
    #[inline(always)]
    pub fn term(flag: Bool) -> f32 {
        if flag.get() { 0.0 } else { f32::NEG_INFINITY }
    }

    /// Masks a warp's scores. The terms pass through `scratch`, so that reads follow the mask's rows.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn apply<T: Float, const ROWS: usize, const KEYS: usize>(
        &self,
        scores: &mut RegisterTile<ROWS, KEYS>,
        work: &Work,
        (top, first_key): (u32, i32),
        scratch: &SharedTile<f32>,
    ) {
        warp::sync();
        let at = (work, work.walk.first_row + top, first_key);
        match self.dtype.word_type() {
            WordType::U8 => self.stage(at, scratch, Self::term),
            WordType::U16 => self.stage(at, scratch, T::to_f32),
            WordType::U32 | WordType::U64 => self.stage(at, scratch, |term: f32| term),
        }
        warp::sync();
        scores.map_with(&RegisterTile::load_shared(scratch), Self::masked);
    }

    /// Rows and keys outside the mask repeat its edge: nothing comes of their scores.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn stage<M: bytemuck::Pod>(
        &self,
        (work, first_row, first_key): (&Work, u32, i32),
        to: &SharedTile<f32>,
        term: impl Fn(M) -> f32,
    ) {
        const BATCH: usize = 8;
        let [rows, keys] = to.shape();
        let across = keys / warp::SIZE;
        for batch in rolled(0..rows * across / BATCH as u32) {
            let place = |i: usize| {
                [
                    batch * (BATCH as u32 / across) + i as u32 / across,
                    i as u32 % across * warp::SIZE + warp::lane(),
                ]
            };
            let mut held = [M::zeroed(); BATCH];
            for i in 0..BATCH {
                let [row, key] = place(i);
                let [a, b, c] =
                    work.p.locate(work.problem, (first_row + row).min(work.p.rows() - 1));
                let index = [a, b, c, (first_key + key as i32).max(0) as u32];
                let offset: u64 =
                    (0..4).map(|axis| u64::from(index[axis]) * self.strides[axis]).sum();
                held[i] = self.first.cast().add(offset).load_readonly();
            }
            for i in 0..BATCH {
                to.at(place(i)).store(term(held[i]));
            }
        }
    }
}
