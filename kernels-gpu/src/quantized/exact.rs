//! Tokens of any type times weights of f32, on the FMA units. The lanes of a line take different pairs.

use warpsmith_device::math::fma;
use warpsmith_device::{Shared, rolled, unhoisted};
use warpsmith_tile::{Dots, PaddedTile, Strip};

use super::product::{PAIRS, ProductParams, SUMS_PITCH, Task};
use super::{Format, RUN};

const PAIR: u32 = 2 * RUN as u32;
/// The lanes that share a line.
const QUARTERS: u32 = 4;

/// The shared memory of one warp.
pub(super) const fn warp_bytes(tokens: usize) -> u32 {
    PaddedTile::bytes(tokens as u32, SUMS_PITCH)
}

#[inline(always)]
pub(super) fn multiply<F: Format, const TOKENS: usize>(p: &ProductParams) {
    let (task, [line, quarter]) = (Task::new(p, TOKENS as u32), Strip::<u8>::own_place());
    let (lines, mut sums) =
        ([task.line::<F>(0, line), task.line::<F>(1, line)], [[Dots::ZERO; 2]; TOKENS]);
    let (rounds, stride) = (PAIRS / QUARTERS, task.splits * PAIRS);
    let is_inside = |pair: u32| (pair as i32) < task.depth_left() / PAIR as i32;
    for round in rolled(0..p.turns * rounds) {
        let pair = round / rounds * stride + round % rounds * QUARTERS + quarter;
        if is_inside(pair + stride) {
            lines.iter().for_each(|line| line.prefetch::<F>(pair + stride));
        }
        if !is_inside(pair) {
            continue;
        }
        let pairs = [lines[0].pair::<F>(pair), lines[1].pair::<F>(pair)];
        for run in 0..2 {
            let weights = [pairs[0][run].weights(), pairs[1][run].weights()];
            for token in 0..TOKENS {
                if (token as u32) < task.rows {
                    let row = task.token(0) + token as u64 * unhoisted(p.depth.into());
                    let x = p.x.load::<RUN>(row + u64::from(pair * PAIR) + (run * RUN) as u64);
                    for strip in 0..2 {
                        // A sum of its own keeps the chain of roundings short.
                        let part = (0..RUN).fold(0.0, |part, i| fma(x[i], weights[strip][i], part));
                        sums[token][strip].add_own(part);
                    }
                }
            }
        }
    }

    let sums_of =
        |warp: u32| PaddedTile::new(Shared::base().add(warp * warp_bytes(TOKENS)), SUMS_PITCH);
    for token in 0..TOKENS {
        for strip in 0..2 {
            sums[token][strip].store(sums_of(task.warp).at([token as u32, 8 * strip as u32]));
        }
    }
    task.write::<1, 2>(sums_of, None);
}
