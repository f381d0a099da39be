//! Drawing a token from a row of logits, with no sort.
//!
//! The row is cut into *strands*. Each draws one of its own tokens, and they race: a strand takes an
//! exponential time whose rate is its mass, so it wins with its share of the row's. That is one pass, in
//! any order.
//!
//! For top-p the token is kept if the tokens that rank above it have less than p of the mass. If they have
//! more, the whole nucleus is among them, and the next draw is from them alone. Either way the
//! tokens of the nucleus keep their odds. A low p would take many draws so. A search on a ladder of logits therefore first
//! leaves out most of the tokens that cannot be kept.

use core::f32::consts::{LN_2, LOG2_E};

use bytemuck::{Pod, Zeroable};
use warpsmith_device::math::{exp2_approx, fma, max_nan, recip_approx};
use warpsmith_device::{rolled, warp};

use super::philox::{Stream, exponential, fraction};

/// The tokens of a strand.
const STRAND_LEN: usize = 32;

/// The rungs of a ladder. The next one divides a gap between them.
const RUNGS: usize = 4;
/// The first one's gaps, in halvings of a token's weight.
const FIRST_GAP: f32 = 4.0;
/// No ladder parts equal logits, so there is a last one.
const MOST_LADDERS: u32 = 5;

/// How logits become odds.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// One over the temperature. It is finite.
    pub sharpness: f32,
    /// The share of the mass that the nucleus must reach.
    pub top_p: f32,
}

/// Tokens that lie a warp apart, so that neighbouring strands read neighbouring logits.
#[derive(Clone, Copy)]
pub struct Strand {
    pub(super) first: u32,
    logits: [f32; STRAND_LEN],
}

impl Strand {
    /// The first token of the strand with this number.
    #[inline(always)]
    pub fn first_token(number: u32) -> u32 {
        number / warp::SIZE * warp::SIZE * STRAND_LEN as u32 + number % warp::SIZE
    }

    /// `logit` gets a token's distance from the `first`, and gives -∞ past the row's end.
    #[inline(always)]
    pub fn new(first: u32, logit: impl Fn(u32) -> f32) -> Self {
        let mut logits = [0.0; STRAND_LEN];
        (0..STRAND_LEN).for_each(|i| logits[i] = logit(i as u32 * warp::SIZE));
        Strand { first, logits }
    }

    /// The mass of the tokens that reach each of these logits.
    #[inline(always)]
    fn masses(&self, weight: impl Fn(f32) -> f32, rungs: &[f32; RUNGS]) -> [f32; RUNGS] {
        let mut masses = Summary::NONE;
        for &logit in &self.logits {
            let weight = weight(logit);
            masses =
                Summary::merge(masses, rungs.map(|rung| if logit >= rung { weight } else { -0.0 }));
        }
        masses
    }

    /// One of the tokens that rank above `bar`: by logit, and then by the lower index.
    #[inline(always)]
    fn draw(&self, weight: impl Fn(f32) -> f32, bar: &Draw, [pick, pace, ..]: [u32; 4]) -> Draw {
        let token = |i: usize| self.first + i as u32 * warp::SIZE;
        let (mut running, mut mass) = ([0.0; STRAND_LEN], 0.0);
        for (i, &logit) in self.logits.iter().enumerate() {
            let counts = (logit > bar.logit) | ((logit == bar.logit) & (token(i) < bar.token));
            mass += if counts { weight(logit) } else { 0.0 };
            running[i] = mass;
        }
        let (mut picked, share) = ((0, 0.0), mass * fraction(pick));
        for i in (0..STRAND_LEN).rev() {
            picked = if running[i] > share { (i, self.logits[i]) } else { picked };
        }
        let time = exponential(pace) * recip_approx(mass);
        Draw { mass, time, token: token(picked.0), logit: picked.1 }
    }
}

/// What a pass finds out about some strands. Any order of merging gives the same, but for rounding.
pub trait Summary: Pod {
    /// That of no strands.
    const NONE: Self;
    /// That of both.
    fn merge(self, other: Self) -> Self;
}

/// The largest logit, or NaN if there is one.
impl Summary for f32 {
    const NONE: Self = f32::NEG_INFINITY;

    #[inline(always)]
    fn merge(self, other: Self) -> Self {
        max_nan(self, other)
    }
}

/// The mass at each rung of a ladder.
impl Summary for [f32; RUNGS] {
    const NONE: Self = [0.0; RUNGS];

    #[inline(always)]
    fn merge(self, other: Self) -> Self {
        core::array::from_fn(|rung| self[rung] + other[rung])
    }
}

/// The mass of some strands, and the token of the fastest.
#[repr(C, align(16))]
#[derive(Clone, Copy)]
struct Draw {
    mass: f32,
    time: f32,
    token: u32,
    logit: f32,
}

// SAFETY: a `Draw` is four words with no padding, and any bits in them are harmless.
unsafe impl Zeroable for Draw {}
// SAFETY: as above.
unsafe impl Pod for Draw {}

impl Summary for Draw {
    const NONE: Self = Draw { mass: 0.0, time: f32::INFINITY, token: 0, logit: f32::NEG_INFINITY };

    #[inline(always)]
    fn merge(self, other: Self) -> Self {
        let wins =
            (self.time < other.time) | ((self.time == other.time) & (self.token < other.token));
        Draw { mass: self.mass + other.mass, ..if wins { self } else { other } }
    }
}

/// A row of logits, on a GPU or the CPU.
pub trait Logits {
    /// Merges the summaries of all its strands.
    fn summarise<S: Summary>(&mut self, summary: impl Fn(&Strand) -> S) -> S;
}

/// A token of the row that has so many logits `before` it; `None` if it has a NaN, or no logit above -∞.
#[inline(always)]
pub fn draw(row: &mut impl Logits, how: Sampling, stream: Stream, before: u64) -> Option<u32> {
    let largest = row.summarise(
        #[inline(always)]
        |strand| strand.logits.iter().fold(f32::NONE, |largest, &logit| largest.merge(logit)),
    );
    let largest = Some(largest).filter(|&largest| largest > f32::NEG_INFINITY)?;
    // The largest weighs 1, even if it is infinite.
    let weight = |logit: f32| {
        let weight = exp2_approx((logit - largest) * how.sharpness * LOG2_E);
        if logit == largest { 1.0 } else { weight }
    };
    let edge = if how.top_p < 0.5 { Edge::find(row, how, largest, weight) } else { Edge::UNKNOWN };
    let mut candidate = Draw { token: u32::MAX, logit: edge.floor, ..Draw::NONE };
    let (mut nucleus, mut round) = (edge.nucleus, 0u64);
    loop {
        let words =
            |strand: &Strand| stream.words((round << 48) + before + u64::from(strand.first));
        let above = row.summarise(
            #[inline(always)]
            |strand| strand.draw(weight, &candidate, words(strand)),
        );
        if round == 0 {
            nucleus = nucleus.max(how.top_p * above.mass);
        } else if above.mass < nucleus {
            return Some(candidate.token);
        }
        if how.top_p == 1.0 || above.logit >= edge.ceiling {
            return Some(above.token);
        }
        (candidate, round) = (above, round + 1);
    }
}

/// Two logits between which the nucleus ends.
struct Edge {
    /// Every token that reaches it is in the nucleus. It is NaN, which none reaches, while no such logit is known.
    ceiling: f32,
    /// Every token of the nucleus reaches it.
    floor: f32,
    /// No more than the mass that the nucleus must reach, and above 0.
    nucleus: f32,
}

impl Edge {
    const UNKNOWN: Self =
        Edge { ceiling: f32::NAN, floor: f32::NEG_INFINITY, nucleus: f32::MIN_POSITIVE };

    /// Raises the floor until the nucleus has two thirds of what is above it.
    #[inline(always)]
    fn find(
        row: &mut impl Logits,
        how: Sampling,
        largest: f32,
        weight: impl Fn(f32) -> f32 + Copy,
    ) -> Self {
        let (mut edge, mut top, mut gap) =
            (Self::UNKNOWN, largest, FIRST_GAP * LN_2 / how.sharpness);
        for _ in rolled(0..MOST_LADDERS) {
            let rung = |number: usize| {
                if number + 1 < RUNGS { fma(-gap, (number + 1) as f32, top) } else { edge.floor }
            };
            let rungs = core::array::from_fn(rung);
            let masses = row.summarise(
                #[inline(always)]
                |strand| strand.masses(weight, &rungs),
            );
            let mut kept = masses[RUNGS - 1];
            edge.nucleus = edge.nucleus.max(how.top_p * kept);
            for number in 0..RUNGS - 1 {
                if masses[number] < edge.nucleus {
                    (top, edge.ceiling) = (rungs[number], rungs[number]);
                } else if rungs[number] > edge.floor {
                    (kept, edge.floor) = (masses[number], rungs[number]);
                }
            }
            // The largest, of weight 1, is always kept.
            if kept <= 1.5 * edge.nucleus.max(1.0) {
                break;
            }
            gap /= RUNGS as f32;
        }
        edge
    }
}
