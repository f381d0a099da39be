//! Compares two sets of constants by their regret: the chosen plan's time over the fastest one's.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use warpsmith::tuning::Costs;

use crate::samples::{Role, Sample};

/// A listed row is named if the new constants slow it down by more than this.
const NOTABLE: f64 = 1.02;

pub fn report(samples: &[Sample], old: &Costs, new: &Costs) -> String {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for sample in samples {
        groups
            .entry((sample.role, sample.shape.family(), Reverse(sample.arch)))
            .or_default()
            .push(sample);
    }
    let mut lines = vec![
        "| Shapes | Family | Tier | Count | Old mean | New mean | Old worst | New worst |"
            .to_owned(),
        "|---|---|---|--:|--:|--:|--:|--:|".to_owned(),
    ];
    for ((role, family, Reverse(arch)), group) in groups {
        let [[old_mean, old_worst], [new_mean, new_worst]] =
            [old, new].map(|costs| summary(&group, costs));
        let (role, count) = (name(role), group.len());
        lines.push(format!("| {role} | {family} | {arch} | {count} | {old_mean:.3} | {new_mean:.3} | {old_worst:.2} | {new_worst:.2} |"));
    }
    for sample in samples.iter().filter(|sample| sample.role == Role::Listed) {
        let (shape, before, after) = (&sample.shape, sample.chosen(old), sample.chosen(new));
        if after > NOTABLE * before {
            let (name, dtype, speed) = (&shape.name, shape.dtype, before / after);
            lines.push(format!(
                "slower: {name} {dtype:?}, {before:.1} to {after:.1} µs ({speed:.3}x)"
            ));
        }
    }
    lines.join("\n") + "\n"
}

/// The geometric mean of the regrets, and the largest.
fn summary(samples: &[&Sample], costs: &Costs) -> [f64; 2] {
    let regrets = samples.iter().map(|sample| sample.chosen(costs) / sample.fastest());
    let mean = regrets.clone().map(f64::ln).sum::<f64>() / samples.len() as f64;
    [mean.exp(), regrets.fold(1.0, f64::max)]
}

fn name(role: Role) -> &'static str {
    match role {
        Role::Fitted => "fitted",
        Role::HeldOut => "held out",
        Role::Listed => "listed",
    }
}
