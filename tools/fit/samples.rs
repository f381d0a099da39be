//! The file of timings, and those timings joined with the plans that they belong to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use warpsmith::tuning::{self, Candidate, Costs, GpuLimits, cheapest};
use warpsmith::{Arch, Device};

use crate::shape::Shape;

/// One random shape in this many is kept out of the fit, to judge it.
const HELD_OUT_EVERY: usize = 4;

/// The file's first line.
#[derive(Deserialize, Serialize)]
pub struct Card {
    name: String,
    tier: String,
    capability: (u32, u32),
    multiprocessors: u32,
    shared_bytes: u32,
    multiprocessor_shared_bytes: u32,
    l2_bytes: usize,
}

/// Each further line.
#[derive(Deserialize, Serialize)]
pub struct Timings {
    pub tier: String,
    pub shape: Shape,
    /// By the plan's name.
    pub microseconds: BTreeMap<String, f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Fitted,
    HeldOut,
    /// A row of a workloads file, which counts more in the fit.
    Listed,
}

/// A shape with a choice of plans.
pub struct Sample {
    pub shape: Shape,
    pub arch: Arch,
    pub role: Role,
    /// Each with its microseconds.
    pub plans: Vec<(Box<dyn Candidate>, f64)>,
}

impl Card {
    pub fn of(device: &Device) -> Result<Self> {
        let GpuLimits {
            arch,
            capability,
            multiprocessors,
            shared_bytes,
            multiprocessor_shared_bytes,
            l2_bytes,
        } = tuning::limits(device).context("the device is not a GPU")?;
        let (name, tier) = (device.info().name, arch.to_string());
        Ok(Self {
            name,
            tier,
            capability,
            multiprocessors,
            shared_bytes,
            multiprocessor_shared_bytes,
            l2_bytes,
        })
    }

    pub fn limits(&self) -> Result<GpuLimits> {
        let Self {
            capability,
            multiprocessors,
            shared_bytes,
            multiprocessor_shared_bytes,
            l2_bytes,
            ..
        } = *self;
        let arch = self.tier.parse()?;
        ensure!(multiprocessors > 0, "the card has no multiprocessors");
        ensure!(
            shared_bytes.min(multiprocessor_shared_bytes) >= Arch::max_shared_bytes(arch),
            "the card has too little shared memory for {arch}"
        );
        Ok(GpuLimits {
            arch,
            capability,
            multiprocessors,
            shared_bytes,
            multiprocessor_shared_bytes,
            l2_bytes,
        })
    }
}

impl Sample {
    pub fn fastest(&self) -> f64 {
        self.plans.iter().map(|&(_, time)| time).fold(f64::INFINITY, f64::min)
    }

    /// The time of the plan that these constants choose.
    pub fn chosen(&self, costs: &Costs) -> f64 {
        cheapest(&self.plans, |(plan, _)| plan.cycles(costs)).map_or(f64::NAN, |&(_, time)| time)
    }
}

/// The card's section of the table, and the samples of all the files.
pub fn read(paths: &[PathBuf]) -> Result<(String, Vec<Sample>)> {
    let (mut section, mut samples) = (None, Vec::new());
    for path in paths {
        let gpu =
            read_file(path, &mut samples).with_context(|| format!("reading {}", path.display()))?;
        let theirs = Costs::section(&gpu);
        let ours = section.get_or_insert_with(|| theirs.clone());
        ensure!(*ours == theirs, "the timings are of compute capabilities {ours} and {theirs}");
    }
    Ok((section.context("no timings are named")?, samples))
}

fn read_file(path: &Path, samples: &mut Vec<Sample>) -> Result<GpuLimits> {
    let text = std::fs::read_to_string(path)?;
    let mut lines = text.lines();
    let card: Card = serde_json::from_str(lines.next().unwrap_or("")).context("line 1")?;
    let gpu = card.limits()?;
    for (number, line) in (2..).zip(lines) {
        let sample = || {
            let Timings { tier, shape, microseconds } = serde_json::from_str(line)?;
            let arch = tier.parse()?;
            let timed = |plan: Box<dyn Candidate>| {
                let time = microseconds.get(&plan.to_string()).filter(|&&time| time > 0.0);
                let time =
                    *time.with_context(|| format!("the plan `{plan}` has no time; time again"))?;
                Ok((plan, time))
            };
            let plans = shape
                .candidates(&gpu.at_tier(arch))?
                .into_iter()
                .filter(|plan| {
                    !shape.has_many_plans() || microseconds.contains_key(&plan.to_string())
                })
                .map(timed)
                .collect::<Result<_>>()?;
            let role = match shape.name.is_empty() {
                true if number % HELD_OUT_EVERY == 0 => Role::HeldOut,
                true => Role::Fitted,
                false => Role::Listed,
            };
            anyhow::Ok(Sample { shape, arch, role, plans })
        };
        let sample = sample().with_context(|| format!("line {number}"))?;
        samples.extend((sample.plans.len() > 1).then_some(sample));
    }
    Ok(gpu)
}
