//! The first call of a seeded generator.

use std::f64::consts::{LN_2, TAU};

use anyhow::{Context, Result, ensure};

use super::Reference;
use super::operand::Operand;
use super::scalar::{Estimate, pow2, ulp};
use crate::Case;

/// Philox4x32-10, with `position` in the counter's first half and zeros in the second.
fn philox(seed: u64, position: u64) -> [u32; 4] {
    (0..10u32).fold([position as u32, (position >> 32) as u32, 0, 0], |[a, b, c, d], round| {
        let key = |half: u64, step: u32| (half as u32).wrapping_add(step.wrapping_mul(round));
        let (p, q) = (0xD251_1F53 * u64::from(a), 0xCD9E_8D57 * u64::from(c));
        let (first, second) = (key(seed, 0x9E37_79B9), key(seed >> 32, 0xBB67_AE85));
        [(q >> 32) as u32 ^ b ^ first, q as u32, (p >> 32) as u32 ^ d ^ second, p as u32]
    })
}

fn fraction(word: u32) -> f64 {
    f64::from(word >> 8) * pow2(-24)
}

pub fn noise(case: &Case) -> Result<Reference> {
    let (x, seed) = (Operand::float(case, "x")?, case.option("seed")?.unwrap_or(0));
    let dtype = case.output_dtype()?;
    let word = move |i: usize| philox(seed, i as u64 / 4)[i % 4];
    if case.op() == "rand_like" {
        return Reference::exact(dtype, x.shape, move |i| {
            fraction(word(i)) - fraction(word(i)) % ulp(fraction(word(i)), dtype)
        });
    }
    Reference::rounded(dtype, x.shape, move |i| {
        let share = f64::from(word(i & !1) as f32 + 0.5) * pow2(-32);
        let (radius, (sin, cos)) =
            ((-2.0 * share.ln()).sqrt(), (TAU * fraction(word(i | 1))).sin_cos());
        Estimate { value: radius * [cos, sin][i % 2], slack: radius * pow2(-20) }
    })
}

pub fn sample(case: &Case) -> Result<Reference> {
    let (x, seed) = (Operand::float(case, "x")?, case.option("seed")?.unwrap_or(0));
    let (&tokens, shape) =
        x.shape.split_last().filter(|(tokens, _)| **tokens > 0).context("there are no tokens")?;
    let (temperature, top_p) = (case.number("temperature", 1.0)?, case.number("top_p", 1.0)?);
    let top_k = case.option("top_k")?.unwrap_or(tokens);
    ensure!(
        (0.0..f64::INFINITY).contains(&temperature) && (0.0..=1.0).contains(&top_p) && top_k > 0,
        "an option is out of range"
    );
    let (shape, top_k) = (shape.to_vec(), if temperature == 0.0 { 1 } else { top_k.min(tokens) });
    let logits =
        move |row: usize| Vec::from_iter((0..tokens).map(|token| x.at(row * tokens + token)));
    let is_sound = |logits: Vec<f64>| {
        !logits.iter().any(|x| x.is_nan()) && logits.iter().any(|&x| x > f64::NEG_INFINITY)
    };
    ensure!((0..shape.iter().product()).map(&logits).all(is_sound), "a row has no token");

    let reference = Reference::exact(case.output_dtype()?, shape, move |row| {
        let logits = logits(row);
        let mut ranked: Vec<usize> = (0..tokens).collect();
        ranked.sort_by(|&i, &j| (logits[j] + 0.0).total_cmp(&(logits[i] + 0.0)));
        let largest = logits[ranked[0]];
        let weight = |token: usize| {
            if logits[token] == largest {
                1.0
            } else {
                ((logits[token] - largest) / temperature).exp()
            }
        };
        let mut ranks = vec![0; tokens];
        (0..tokens).for_each(|rank| ranks[ranked[rank]] = rank);
        let mass_above =
            |rank: usize| ranked[..rank].iter().map(|&token| weight(token)).sum::<f64>();

        // Top-k lists its tokens by rank. Otherwise they stay as they are.
        let listed = if top_k < tokens { ranked[..top_k].to_vec() } else { (0..tokens).collect() };
        let reaching =
            |floor: f64| ranked[..top_k].partition_point(|&token| logits[token] >= floor);
        let floor = floor(largest, temperature, top_p, &|floor| mass_above(reaching(floor)));
        let mut bar = reaching(floor);
        for round in 0.. {
            let token = race(
                &listed,
                &|token| if ranks[token] < bar { weight(token) } else { 0.0 },
                &|first| philox(seed, (round << 48) + (row * top_k + first) as u64),
            );
            bar = ranks[token];
            if bar == 0 || top_p == 1.0 || mass_above(bar) < top_p * mass_above(top_k) {
                break;
            }
        }
        ranked[bar] as f64
    });
    Ok(reference?.costing(16 * tokens))
}

/// The logit that a token must reach to take part in the first draw. Under a `top_p` of a half, up to five searches
/// each try three logits, from four halvings of a weight apart, and keep the highest whose `mass` holds the nucleus.
fn floor(largest: f64, temperature: f64, top_p: f64, mass: &dyn Fn(f64) -> f64) -> f64 {
    let (mut top, mut floor) = (largest, f64::NEG_INFINITY);
    let nucleus = top_p * mass(floor);
    for search in 0..if top_p < 0.5 { 5 } else { 0 } {
        let gap = temperature * LN_2 * pow2(2 - 2 * search);
        for logit in [1.0, 2.0, 3.0].map(|gaps| f64::from((top - gaps * gap) as f32)) {
            if mass(logit) < nucleus {
                top = logit;
            } else {
                floor = floor.max(logit);
            }
        }
        if mass(floor) <= 1.5 * nucleus.max(1.0) {
            break;
        }
    }
    floor
}

/// Draws one of `tokens` by its weight. Each 1,024 fall into 32 strands of every 32nd, and a strand has the
/// `words` of its first place. They give it a time, and choose among its tokens if that is the shortest.
fn race(
    tokens: &[usize],
    weight: &dyn Fn(usize) -> f64,
    words: &dyn Fn(usize) -> [u32; 4],
) -> usize {
    let strand = |first: usize| tokens[first..].iter().copied().step_by(32).take(32);
    let mass = |first: usize| strand(first).map(weight).sum::<f64>();
    let time = |first: usize| {
        let share = (f64::from(words(first)[1]) + 0.5) * pow2(-32);
        -(-share).ln_1p() / mass(first)
    };
    let firsts = (0..tokens.len()).filter(|place| place % 1024 < 32);
    let first = firsts.min_by(|&a, &b| time(a).total_cmp(&time(b))).expect("there are tokens");
    let mut rest = mass(first) * fraction(words(first)[0]);
    let picked = strand(first).find(|&token| {
        rest -= weight(token);
        rest < 0.0
    });
    picked.expect("a fraction is below 1")
}
