//! Halves times the whole-number codes on the tensor cores, and those sums times the scales. No weight is rounded.
//!
//! The four lanes of a line share each run, so that one product has one scale for the line, and all its
//! columns are tokens.

use core::ops::Range;

use warpsmith_device::dispatch::FloatType;
use warpsmith_device::{
    Float, Shared, bf16, cp_async, f16, grid, opaque, rolled, thread, warm_parameters_among, warp,
};
use warpsmith_tile::{PaddedTile, RegisterTile, SharedRows, SharedStrip};

use super::product::{LINES, PAIRS, ProductParams, SUMS_PITCH, Task, WARPS};
use super::run::level_unit;
use super::scales::Scales;
use super::stream::Stream;
use super::tokens::Tokens;
use super::{Format, Pair, RUN};

/// A row for each line, and a column for each token.
type Sums<const TOKENS: usize> = RegisterTile<{ LINES as usize }, TOKENS>;

/// The shared memory of one warp. That of the tokens follows all the warps'.
pub(super) const fn warp_bytes<F: Format>() -> u32 {
    (Stream::<F>::SHARED_BYTES + Scales::<F>::SHARED_BYTES).next_multiple_of(SharedRows::PANEL)
}

/// The pairs of a *part* of a step. A branch follows each, or ptxas would start more products than it has registers for.
const fn part<F: Format>(tokens: usize) -> u32 {
    let sums_of_pair =
        tokens / 8 * (2 * RUN / F::GEOMETRY.scaled) * (1 + F::GEOMETRY.has_offset as usize);
    let has_wide_codes = 2 * F::GEOMETRY.plane_bytes()[0] > F::GEOMETRY.weights;
    match sums_of_pair {
        1 => 4,
        2 => 2,
        4 if !has_wide_codes => 2,
        _ => 1,
    }
}

#[inline(always)]
pub(super) fn multiply<F: Format, const TOKENS: usize>(p: &ProductParams) {
    let task = Task::new(p, TOKENS as u32);
    let memory = |warp: u32| Shared::base().add(warp * const { warp_bytes::<F>() });
    let stream = Stream::<F>::new(&task, memory(task.warp));
    let scales = Scales::<F>::new(memory(task.warp).add(Stream::<F>::SHARED_BYTES), p.x.float);
    let tokens = Tokens::new(&task, memory(WARPS));
    // No kernel writes quantised weights.
    for turn in rolled(0..2) {
        in_a_group(
            turn < p.turns,
            #[inline(always)]
            || stream.fetch(turn),
        );
    }
    warm_parameters_among(p, task.warp, WARPS);
    grid::wait_for_previous();
    grid::release_next();
    in_a_group(
        true,
        #[inline(always)]
        || tokens.fetch(&task, 0),
    );
    cp_async::commit();
    // At the end it would wait behind the next kernel's weights.
    let residual = (TOKENS == 8).then(
        #[inline(always)]
        || task.start_first_residual(),
    );

    let part = const { part::<F>(TOKENS) };
    let mut sums = Sums::<TOKENS>::ZERO;
    for turn in rolled(0..p.turns) {
        // The latest groups are this turn's tokens, and the next one's weights.
        cp_async::wait::<2>();
        warp::sync();
        let staged = stream.read(turn);
        scales.fill(&staged);
        cp_async::wait::<1>();
        thread::sync_threads();
        in_a_group(
            turn + 1 < p.turns,
            #[inline(always)]
            || tokens.fetch(&task, turn + 1),
        );
        let codes = [staged.own_codes(0), staged.own_codes(1)];
        let step = Step { codes, tokens: tokens.read(&task, turn), scales: &scales };
        for first in (0..PAIRS / part).map(|number| number * part) {
            let pairs = first..first + part;
            match opaque(p.x.float as u32) == FloatType::F16 as u32 {
                true => step.add::<f16, _>(&mut sums, pairs),
                false => step.add::<bf16, _>(&mut sums, pairs),
            }
        }
        warp::sync();
        in_a_group(
            turn + 2 < p.turns,
            #[inline(always)]
            || stream.fetch(turn + 2),
        );
    }

    let sums_of = |warp: u32| PaddedTile::new(memory(warp), SUMS_PITCH);
    sums.map(|sum| sum * level_unit(p.x.float).recip());
    sums.store_padded_transposed(&sums_of(task.warp));
    if TOKENS > 8 {
        task.write::<4, 2>(sums_of, None)
    } else {
        task.write::<1, 4>(sums_of, residual)
    }
}

/// Makes a group of the copies that `fetch` starts, or if they are not `needed` an empty one.
#[inline(always)]
fn in_a_group(needed: bool, fetch: impl FnOnce()) {
    if needed {
        fetch();
    }
    cp_async::commit();
}

/// The factors of a step, by strip.
struct Step<'a, F, C> {
    codes: [C; 2],
    tokens: [SharedStrip; 2],
    scales: &'a Scales<F>,
}

impl<F: Format, C: Fn(u32) -> Pair> Step<'_, F, C> {
    /// Adds some of its pairs, in the unit of their levels. An offset multiplies the sum of the tokens alone.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn add<T: Float, const TOKENS: usize>(&self, sums: &mut Sums<TOKENS>, part: Range<u32>) {
        let (has_offset, runs, units) =
            (F::GEOMETRY.has_offset, F::GEOMETRY.scaled / RUN, self.scales.units::<T>());
        let scalings =
            [0, 1].map(|strip| self.scales.four(strip, part.start * 2 / runs as u32 / 4));
        for pair in part {
            let (codes, tokens) = ([self.codes[0](pair), self.codes[1](pair)], |strip: usize| {
                self.tokens[strip].load_pair(pair * 4 * RUN as u32)
            });
            let x = [tokens(0), if TOKENS > 8 { tokens(1) } else { units }];
            for first in 0..2 / runs {
                let entry = (pair as usize * 2 / runs + first) % 4;
                let scaling = [scalings[0][entry], scalings[1][entry]];
                let (mut with_levels, mut with_units) = (RegisterTile::ZERO, RegisterTile::ZERO);
                for run in first..first + runs {
                    let levels = |strip: usize| {
                        let run = &codes[strip][run];
                        run.first_levels::<T>(match has_offset {
                            true => scaling[strip].lowest_level,
                            false => {
                                bytemuck::cast(T::narrow([run.lowest_level(T::FLOAT_TYPE); 2]))
                            }
                        })
                    };
                    let levels = [levels(0), levels(1)];
                    for across in 0..TOKENS / 8 {
                        with_levels.add_half_strips(levels, x[across][run], across);
                        if has_offset {
                            with_units.add_half_strips(units, x[across][run], across);
                        }
                    }
                }
                sums.add_scaled(&with_levels, scaling.map(|it| it.scale));
                if has_offset {
                    sums.add_scaled(&with_units, scaling.map(|it| it.offset));
                }
            }
        }
    }
}
