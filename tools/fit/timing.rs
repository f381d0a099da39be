//! Times every plan of a shape as `warpsmith bench` would: graphs that take turns, on rotating copies.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use warpsmith::tuning::{self, Candidate, Costs};
use warpsmith::{Arch, Device, Graph};

use crate::samples::{Card, Timings};
use crate::shape::{Call, Shape};

/// A replay should last this long, so that the gap between replays counts for little.
const REPLAY: Duration = Duration::from_micros(400);
const MOST_CALLS: usize = 32;
const ROUNDS: usize = 3;
/// The copies together are this many times the size of the L2 cache, unless they are too many.
const CACHE_OVERFLOW: usize = 3;
const MOST_COPIES: usize = 128;
/// A plan whose single call takes this many times the best one's needs no better measure.
const HOPELESS: u32 = 2;
/// Unless its estimate is within this factor of the least.
const PROMISING: f64 = 1.5;

/// Times the `listed` shapes, and then `drawn` ones until the time is up. Each is written at once, so
/// that an interrupted run loses nothing.
pub fn record(
    device: &Device,
    listed: Vec<Shape>,
    drawn: impl Iterator<Item = (Arch, Shape)>,
    duration: Duration,
    path: &Path,
) -> Result<()> {
    let card = Card::of(device)?;
    let mut file =
        File::create_new(path).with_context(|| format!("creating {}", path.display()))?;
    writeln!(file, "{}", serde_json::to_string(&card)?)?;
    let (start, own) = (Instant::now(), card.limits()?.arch);
    let tiers = Arch::ALL
        .iter()
        .filter(|&&arch| arch <= own)
        .map(|&arch| Ok((arch, device.with_arch(arch)?)));
    let tiers = tiers.collect::<Result<BTreeMap<_, _>>>()?;
    let drawn = drawn.take_while(|_| start.elapsed() < duration);
    for (arch, shape) in listed.into_iter().map(|shape| (own, shape)).chain(drawn) {
        let microseconds = time_plans(&tiers[&arch], &shape)
            .with_context(|| format!("timing {shape:?} on {arch}"))?;
        let timings = Timings { tier: arch.to_string(), shape, microseconds };
        writeln!(file, "{}", serde_json::to_string(&timings)?)?;
    }
    Ok(())
}

/// Each plan's microseconds for one call, by its name.
fn time_plans(device: &Device, shape: &Shape) -> Result<BTreeMap<String, f64>> {
    let gpu = tuning::limits(device).context("the device is not a GPU")?;
    let mut first = shape.call(device)?;
    let mut plans = first.candidates(&gpu)?;
    if shape.has_many_plans() {
        plans = thinned(plans, Costs::shipped(&gpu));
    }
    if plans.is_empty() {
        return Ok(BTreeMap::new());
    }
    let single = plans
        .iter()
        .map(|plan| time_alone(device, &**plan, &mut *first))
        .collect::<Result<Vec<_>>>()?;
    let best = single.iter().copied().min().unwrap_or_default().max(Duration::from_nanos(1));

    let wanted = (CACHE_OVERFLOW * gpu.l2_bytes).div_ceil(first.bytes().max(1)).min(MOST_COPIES);
    let mut copies = vec![first];
    while copies.len() < wanted {
        let mut copy = shape.call(device)?;
        plans[single.iter().position(|&time| time <= best).unwrap_or(0)].impose();
        copy.run()?;
        copies.push(copy);
    }
    // A single call may be held up on the host, so a plan that is expected to be quick races anyway.
    let estimates: Vec<_> = plans.iter().map(|plan| plan.cycles(Costs::shipped(&gpu))).collect();
    let least = estimates.iter().copied().fold(f64::INFINITY, f64::min);
    let has_hope =
        |&plan: &usize| single[plan] <= HOPELESS * best || estimates[plan] <= PROMISING * least;
    let contenders: Vec<_> = (0..plans.len()).filter(has_hope).collect();
    let calls = (REPLAY.div_duration_f64(best).ceil() as usize).clamp(1, MOST_CALLS);
    let raced = race(device, contenders.iter().map(|&plan| &*plans[plan]), copies, calls)?;

    let mut times = single;
    contenders.iter().zip(raced).for_each(|(&plan, time)| times[plan] = time);
    Ok(plans
        .iter()
        .zip(times)
        .map(|(plan, time)| (plan.to_string(), time.as_nanos() as f64 / 1e3))
        .collect())
}

/// The plans with the least estimates, and as many that are spread over the next ones.
fn thinned(mut plans: Vec<Box<dyn Candidate>>, costs: &Costs) -> Vec<Box<dyn Candidate>> {
    const BEST: usize = 10;
    plans.sort_by_cached_key(|plan| plan.cycles(costs) as u64);
    let step = (plans.len() / (3 * BEST)).max(1);
    let is_kept = |&(rank, _): &(usize, _)| rank < BEST || rank % step == 0;
    plans.into_iter().enumerate().filter(is_kept).map(|(_, plan)| plan).take(2 * BEST).collect()
}

/// The quickest of a few calls: the first loads the kernels, and any may wait for the host.
fn time_alone(device: &Device, plan: &dyn Candidate, call: &mut dyn Call) -> Result<Duration> {
    plan.impose();
    let mut quickest = Duration::MAX;
    for _ in 0..3 {
        let start = device.record()?;
        call.run()?;
        quickest = quickest.min(device.record()?.elapsed_since(&start)?);
    }
    Ok(quickest)
}

/// Each plan's median time for a call.
fn race<'a>(
    device: &Device,
    plans: impl Iterator<Item = &'a dyn Candidate>,
    copies: Vec<Box<dyn Call>>,
    calls: usize,
) -> Result<Vec<Duration>> {
    let (count, copies) = (copies.len(), &Mutex::new(copies));
    let graph = |(index, plan): (usize, &'a dyn Candidate)| {
        Graph::capture(device, move || {
            plan.impose();
            let mut copies = copies.lock().expect("no call panics");
            (index * calls..(index + 1) * calls).try_for_each(|call| copies[call % count].run())
        })
    };
    let mut graphs = plans.enumerate().map(graph).collect::<Result<Vec<_>, _>>()?;

    // Nothing waits from here to the last event, so the GPU never idles while the host launches.
    graphs.iter_mut().try_for_each(Graph::replay)?;
    let mut laps: Vec<_> = graphs.iter().map(|_| Vec::new()).collect();
    for _ in 0..ROUNDS {
        for (graph, laps) in graphs.iter_mut().zip(&mut laps) {
            let start = device.record()?;
            graph.replay()?;
            laps.push((start, device.record()?));
        }
    }
    let median = |laps: &Vec<(warpsmith::Event, warpsmith::Event)>| {
        let mut times = laps
            .iter()
            .map(|(start, end)| end.elapsed_since(start))
            .collect::<Result<Vec<_>, _>>()?;
        times.sort();
        Ok(times[ROUNDS / 2] / calls as u32)
    };
    laps.iter().map(median).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use warpsmith::SimOptions;

    use super::*;
    use crate::samples::Role;

    #[test]
    fn what_is_recorded_can_be_read_without_a_gpu() -> Result<()> {
        let device =
            Device::sim_with(Arch::Sm90a, SimOptions::new().multiprocessors(1).record_graphs(true));
        let shapes: Vec<Shape> = serde_json::from_value(json!([
            {"op": "matmul", "name": "a", "dtype": "bf16", "m": 2, "n": 8, "k": 8, "layout": "nt"},
            {"op": "conv1d", "name": "b", "dtype": "f16", "c_in": 16, "c_out": 32, "size": [9], "kernel": [1], "packed": true},
        ]))?;
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("timings.jsonl");
        record(&device, shapes, std::iter::empty(), Duration::ZERO, &path)?;
        let (section, samples) = crate::samples::read(&[path])?;
        assert_eq!((section.as_str(), samples.len()), ("9.0", 2));
        assert!(samples.iter().all(|sample| sample.plans.len() > 1 && sample.role == Role::Listed));
        Ok(())
    }
}
