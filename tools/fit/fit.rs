//! Searches for the constants that choose best.
//!
//! The loss has three parts: the regret of a planner whose estimates are slightly noisy, which is
//! smooth where the real one's is not; the error of the estimates themselves, most of all for the fast
//! plans, which keeps the constants physical; and each constant's distance from its old value, which
//! decides those that the shapes say little about.
//!
//! The models have maxima and whole rounds, so the search uses no gradient: it scales one constant at a
//! time, in ever smaller steps.

use std::collections::BTreeMap;

use rayon::prelude::*;
use warpsmith::tuning::Costs;

use crate::samples::{Role, Sample};
use crate::table::Constants;

/// The noise on the logarithm of an estimate.
const TEMPERATURE: f64 = 0.03;
/// The weight of the estimates' squared error beside the regret.
const ACCURACY: f64 = 2.0;
/// The weight of a listed row's regret.
const LISTED: f64 = 8.0;
/// The regret whose loss is doubled: one bad choice is worse than several poor ones.
const DOUBLED: f64 = 0.1;
/// A larger error in the logarithm counts only linearly: it may be a timing that was disturbed.
const OUTLIER: f64 = 0.3;
/// The logarithm of the first step, and of the last.
const STEPS: [f64; 2] = [0.4, 0.01];
/// The weight of the regret in each search. Without it the loss is smooth, and poor constants move far.
const REGRET_WEIGHTS: [f64; 4] = [0.0, 0.3, 1.0, 1.0];
const SWEEPS: usize = 24;

/// One shape, with the logarithm of each plan's time over the fastest, and of its estimate over that.
struct Scored<'a> {
    sample: &'a Sample,
    regrets: Vec<f64>,
    /// The loss if each plan is chosen.
    penalties: Vec<f64>,
    /// How much each plan's error counts. They add up to 1.
    weights: Vec<f64>,
    /// The logarithm of the cycles that the fastest plan should be given.
    origin: f64,
    estimates: Vec<f64>,
    loss: f64,
}

impl<'a> Scored<'a> {
    fn new(
        sample: &'a Sample,
        costs: &Costs,
        cycles_per_microsecond: f64,
        regret_weight: f64,
    ) -> Self {
        let (fastest, times) = (sample.fastest(), sample.plans.iter().map(|&(_, time)| time));
        let total: f64 = times.clone().map(|time| (fastest / time).powi(2)).sum();
        let weight = regret_weight * if sample.role == Role::Listed { LISTED } else { 1.0 };
        let penalty = |time: f64| {
            let regret = (time / fastest).ln().min(OUTLIER);
            weight * regret * (1.0 + regret / DOUBLED)
        };
        let mut scored = Self {
            sample,
            regrets: times.clone().map(|time| (time / fastest).ln()).collect(),
            penalties: times.clone().map(penalty).collect(),
            weights: times.map(|time| (fastest / time).powi(2) / total).collect(),
            origin: (fastest * cycles_per_microsecond).ln(),
            estimates: vec![0.0; sample.plans.len()],
            loss: 0.0,
        };
        (scored.estimates, scored.loss) = scored.rescore(costs, 0..sample.plans.len());
        scored
    }

    /// The estimates and the loss, if only these plans' costs have changed.
    fn rescore(&self, costs: &Costs, plans: impl IntoIterator<Item = usize>) -> (Vec<f64>, f64) {
        let mut estimates = self.estimates.clone();
        for plan in plans {
            estimates[plan] = self.sample.plans[plan].0.cycles(costs).ln() - self.origin;
        }
        let least = estimates.iter().copied().fold(f64::INFINITY, f64::min);
        let (mut odds, mut regret, mut error) = (0.0, 0.0, 0.0);
        for (plan, estimate) in estimates.iter().enumerate() {
            let chance = ((least - estimate) / TEMPERATURE).exp();
            odds += chance;
            let miss = (estimate - self.regrets[plan]).abs();
            regret += chance * self.penalties[plan];
            error += self.weights[plan] * miss * miss.min(OUTLIER);
        }
        (estimates, regret / odds + ACCURACY * error)
    }
}

/// One constant in the search.
struct Unknown<'a> {
    row: &'a str,
    column: &'a str,
    old: f64,
    step: f64,
    /// The shapes, and the plans of each, whose estimates it enters.
    readers: Vec<(usize, Vec<usize>)>,
}

impl Unknown<'_> {
    fn set(&self, constants: &mut Constants, value: f64) {
        constants.0.entry(self.row.into()).or_default().insert(self.column.into(), value);
    }
}

/// Only the `free` part of the old constants may change. `stiffness` is the loss for a constant that moves by a factor of e; a shape's is its regret.
pub fn fit(samples: &[&Sample], old: &Constants, free: &Constants, stiffness: f64) -> Constants {
    let (mut constants, costs) = (old.clone(), old.costs());
    let clocks = clocks(samples, &costs);
    for regret in REGRET_WEIGHTS {
        let current = constants.costs();
        let scored = samples
            .iter()
            .map(|sample| Scored::new(sample, &current, clocks[sample.shape.family()], regret));
        let scored: Vec<_> = scored.collect();
        let unknowns = unknowns(old, free, &scored);
        descend(scored, unknowns, &mut constants, stiffness);
    }
    constants
}

fn descend(
    mut shapes: Vec<Scored>,
    mut unknowns: Vec<Unknown>,
    constants: &mut Constants,
    stiffness: f64,
) {
    for _ in 0..SWEEPS {
        for unknown in unknowns.iter_mut().filter(|unknown| unknown.step.abs() >= STEPS[1]) {
            let value = constants.0[unknown.row][unknown.column];
            let strain = |value: f64| stiffness * (value / unknown.old).ln().powi(2);
            let better = [unknown.step, -unknown.step].into_iter().find_map(|step| {
                let trial = three_digits(value * step.exp());
                unknown.set(constants, trial);
                let costs = constants.costs();
                let rescore = |(shape, plans): &(usize, Vec<usize>)| {
                    (*shape, shapes[*shape].rescore(&costs, plans.iter().copied()))
                };
                let scores: Vec<_> = unknown.readers.par_iter().map(rescore).collect();
                let gain: f64 =
                    scores.iter().map(|(shape, (_, loss))| shapes[*shape].loss - loss).sum();
                (gain > strain(trial) - strain(value) + 1e-9).then_some((step, scores))
            });
            match better {
                Some((step, scores)) => {
                    unknown.step = (1.5 * step).clamp(-STEPS[0], STEPS[0]);
                    for (shape, score) in scores {
                        (shapes[shape].estimates, shapes[shape].loss) = score;
                    }
                }
                None => {
                    unknown.set(constants, value);
                    unknown.step *= 0.7;
                }
            }
        }
    }
}

/// For each family, the cycles in a microsecond that suit the old constants best.
fn clocks(samples: &[&Sample], costs: &Costs) -> BTreeMap<&'static str, f64> {
    let mut ratios = BTreeMap::<_, Vec<_>>::new();
    for sample in samples {
        // The chosen plan alone would not do: it is the one whose estimate errs most downwards.
        let fastest = sample.fastest();
        let quick = sample.plans.iter().filter(|(_, time)| time.ln() < fastest.ln() + OUTLIER);
        let own = quick.map(|(plan, time)| plan.cycles(costs) / time);
        ratios.entry(sample.shape.family()).or_default().extend(own);
    }
    let median = |mut ratios: Vec<f64>| {
        ratios.sort_by(f64::total_cmp);
        ratios[ratios.len() / 2]
    };
    ratios.into_iter().map(|(family, ratios)| (family, median(ratios))).collect()
}

fn unknowns<'a>(old: &Constants, free: &'a Constants, shapes: &[Scored]) -> Vec<Unknown<'a>> {
    let costs = old.costs();
    let unknown = |row: &'a str, column: &'a str, value: f64| {
        let mut unknown = Unknown { row, column, old: value, step: STEPS[0], readers: Vec::new() };
        // Far enough each way to come out from under any maximum or minimum.
        let probes = [1e-6, 1e6].map(|factor| {
            let mut constants = old.clone();
            unknown.set(&mut constants, value * factor);
            constants.costs()
        });
        let readers = shapes.iter().enumerate().map(|(index, shape)| {
            let plans = &shape.sample.plans;
            let reads = |&plan: &usize| {
                let usual = plans[plan].0.cycles(&costs);
                probes.iter().any(|probe| plans[plan].0.cycles(probe) != usual)
            };
            (index, (0..plans.len()).filter(reads).collect::<Vec<_>>())
        });
        unknown.readers = readers.filter(|(_, plans)| !plans.is_empty()).collect();
        unknown
    };
    let cells = free.0.iter().flat_map(|(row, columns)| {
        columns.iter().map(move |(column, &value)| (row, column, value))
    });
    cells.map(|(row, column, value)| unknown(row, column, value)).collect()
}

fn three_digits(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use warpsmith::Arch;
    use warpsmith::tuning::GpuLimits;

    use super::*;
    use crate::table::{self, Table};

    /// A made-up card, on which the best tiles of an H100 are slow.
    #[test]
    fn the_fit_learns_a_card_that_the_table_does_not_know() -> anyhow::Result<()> {
        let old = Table::read(table::SHIPPED.as_ref())?.constants("9.0")?;
        let mut truth = old.clone();
        for (row, column) in
            [("wgmma_64x64", "launch"), ("wgmma_128x256", "step_busy"), ("conv_wgmma", "launch")]
        {
            truth.0.entry(row.into()).or_default().insert(column.into(), 4.0 * old.0[row][column]);
        }
        let (gpu, truth) = (GpuLimits::smallest(Arch::Sm90a, 132), truth.costs());
        let mut samples = Vec::new();
        for (arch, shape) in crate::draw::shapes(1, gpu.arch, Vec::new()).take(360) {
            let timed =
                shape.candidates(&gpu)?.into_iter().map(|plan| (plan.cycles(&truth) / 1e3, plan));
            let plans: Vec<_> = timed.map(|(time, plan)| (plan, time)).collect();
            samples.extend((plans.len() > 1).then_some(Sample {
                shape,
                arch,
                role: Role::Fitted,
                plans,
            }));
        }
        let (held_out, fitted) = samples.split_at(180);
        let new = fit(&fitted.iter().collect::<Vec<_>>(), &old, &old, 0.01);
        let [before, after] = [old, new].map(|constants| {
            let costs = constants.costs();
            held_out
                .iter()
                .map(|sample| (sample.chosen(&costs) / sample.fastest()).ln())
                .sum::<f64>()
        });
        assert!(before > 0.5 && after < before / 3.0, "the regret went from {before} to {after}");
        Ok(())
    }
}
