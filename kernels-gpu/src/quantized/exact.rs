//! Tokens of any type times weights of f32, on the FMA units. The lanes of a line take different pairs.

use warpsmith_device::math::fma;
use warpsmith_device::{rolled, unhoisted};
use warpsmith_tile::{Dots, PaddedTile, Strip};

use super::product::{Sums, Task};
use super::stream::{QUARTERS, STEP_PAIRS, Stream};
use super::{Format, RUN};

pub(super) struct Exact<const TOKENS: usize>([[Dots; 2]; TOKENS]);

impl<F: Format, const TOKENS: usize> Sums<F> for Exact<TOKENS> {
    const TOKENS: u32 = TOKENS as u32;
    const OWN_BYTES: u32 = 0;

    #[inline(always)]
    fn new(_: &Task) -> Self {
        Self([[Dots::ZERO; 2]; TOKENS])
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn add(&mut self, task: &Task, stream: &Stream<F>, step: u32) {
        let [_, quarter] = Strip::<u8>::own_place();
        for pair in rolled(0..STEP_PAIRS / QUARTERS).map(|turn| turn * QUARTERS + quarter) {
            let column = (step * STEP_PAIRS + pair) * 2 * RUN as u32;
            for run in 0..2 {
                let weights =
                    [stream.pair(0, pair)[run].weights(), stream.pair(1, pair)[run].weights()];
                for token in 0..TOKENS {
                    if column < task.depth && (token as u32) < task.rows {
                        let row = task.first + token as u64 * unhoisted(task.depth.into());
                        let x = task.x.load::<RUN>(row + u64::from(column) + (run * RUN) as u64);
                        for strip in 0..2 {
                            // A sum of its own keeps the chain of roundings short.
                            let part =
                                (0..RUN).fold(0.0, |part, i| fma(x[i], weights[strip][i], part));
                            self.0[token][strip].add_own(part);
                        }
                    }
                }
            }
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn store(&self, to: &PaddedTile, rows: u32) {
        for token in 0..TOKENS as u32 {
            if token < rows {
                for strip in 0..2 {
                    self.0[token as usize][strip].store(to.at([token, 8 * strip as u32]));
                }
            }
        }
    }
}
