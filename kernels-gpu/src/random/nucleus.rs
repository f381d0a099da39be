//! Drawing a token from a row of logits, with no sort.
//!
//! The row is cut into [`PARTS`], one is drawn by its mass, and so on down to one token. For top-p
//! that token is kept if the tokens that rank above it have less than p of the mass. If they have
//! more, the whole nucleus is among them, and the next draw is from them alone. Either way the
//! tokens of the nucleus keep their odds.

use core::f32::consts::LOG2_E;
use core::ops::Range;

use warpsmith_device::math::exp2_approx;

use super::philox::{Stream, fraction};

/// The parts that a range of tokens is cut into.
pub const PARTS: usize = 32;

/// How logits become odds.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// One over the temperature. It is finite.
    pub sharpness: f32,
    /// The share of the mass that the nucleus must reach.
    pub top_p: f32,
}

/// The weights of the tokens that rank above one token: by logit, and then by the lower index.
#[derive(Clone, Copy)]
pub struct Weights {
    largest: f32,
    sharpness: f32,
    above: (f32, u32),
}

impl Weights {
    /// The weight of one token, which is 1 for the largest logit, even if that is infinite.
    #[inline(always)]
    pub fn of(&self, logit: f32, token: u32) -> f32 {
        let weight = exp2_approx((logit - self.largest) * self.sharpness * LOG2_E);
        let counts = (logit > self.above.0) | ((logit == self.above.0) & (token < self.above.1));
        let weight = if logit == self.largest { 1.0 } else { weight };
        if counts { weight } else { 0.0 }
    }
}

/// A row of logits, on a GPU or the CPU.
pub trait Logits {
    /// The number of tokens.
    fn tokens(&self) -> u32;
    /// One logit.
    fn logit(&self, token: u32) -> f32;
    /// The largest logit, or NaN if there is one.
    fn largest(&self) -> f32;
    /// The sum of the weights of `tokens`, and the [`part`] in which their running sum passes `share` of
    /// it. That is never a part with no weight, unless all are.
    fn pick(&self, tokens: &Range<u32>, weights: &Weights, share: f32) -> (f32, u32);
}

/// One of the [`PARTS`] of `tokens`. The last ones may be empty.
#[inline(always)]
pub fn part(tokens: &Range<u32>, number: u32) -> Range<u32> {
    let len = (tokens.end - tokens.start).div_ceil(PARTS as u32);
    let start = |number: u32| tokens.end.min(tokens.start + number * len);
    start(number)..start(number + 1)
}

/// A token of row number `row`; `None` if it has a NaN, or no logit above -∞.
#[inline(always)]
pub fn draw(logits: &impl Logits, how: Sampling, stream: Stream, row: u32) -> Option<u32> {
    let largest = Some(logits.largest()).filter(|&largest| largest > f32::NEG_INFINITY)?;
    let mut weights = Weights { largest, sharpness: how.sharpness, above: (f32::NEG_INFINITY, 0) };
    let (all, mut position) = (0..logits.tokens(), u64::from(row) << 32);
    let (mut tokens, mut candidate, mut nucleus) = (all.clone(), None, 0.0);
    loop {
        let (mass, picked) = logits.pick(&tokens, &weights, fraction(stream.words(position)[0]));
        if tokens == all {
            match candidate {
                None => nucleus = how.top_p * mass,
                Some(_) if mass < nucleus || mass == 0.0 => return candidate,
                Some(_) => {}
            }
        }
        tokens = part(&tokens, picked);
        position += 1;
        if tokens.end - tokens.start == 1 {
            candidate = Some(tokens.start);
            if how.top_p == 1.0 {
                return candidate;
            }
            weights.above = (logits.logit(tokens.start), tokens.start);
            tokens = all.clone();
        }
    }
}
