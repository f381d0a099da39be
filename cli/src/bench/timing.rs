//! The method: device events around replays of graphs, the contestants in alternating order.

use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, bail};
use warpsmith::{Device, DeviceKind, Graph};
use warpsmith_check::AnyTensor;

/// A replay should last this long, so that the gap between replays does not count.
const REPLAY: Duration = Duration::from_millis(2);
/// The default number of rounds makes each contestant run for about this long.
const TOTAL: Duration = Duration::from_millis(30);
const MAX_CALLS_PER_REPLAY: usize = 256;

/// One way to compute a row, with several copies of its inputs and outputs to rotate among.
pub trait Contestant: Send {
    /// Queues one call on the given copy.
    fn call(&mut self, copy: usize) -> Result<()>;

    /// The latest result of the first copy.
    fn result(&self) -> Option<AnyTensor>;
}

/// Each contestant's median time per call, in microseconds.
pub fn race(
    device: &Device,
    contestants: &mut [Box<dyn Contestant + '_>],
    copies: usize,
    rounds: Option<usize>,
) -> Result<Vec<f64>> {
    let mut slowest_call = Duration::from_nanos(1);
    for contestant in contestants.iter_mut() {
        // The first call on each copy loads modules and packs weights, which a graph must not.
        (0..copies).try_for_each(|copy| contestant.call(copy))?;
        device.synchronize()?;
        let start = device.record()?;
        contestant.call(0)?;
        slowest_call = slowest_call.max(device.record()?.elapsed_since(&start)?);
    }
    let wanted_calls = REPLAY.div_duration_f64(slowest_call).ceil() as usize;
    let calls = wanted_calls.min(MAX_CALLS_PER_REPLAY).next_multiple_of(copies);
    let affordable_rounds = TOTAL.div_duration_f64(slowest_call) as usize / calls;
    let rounds = rounds.unwrap_or(affordable_rounds.clamp(5, 15));

    // A graph's body can return only the library's errors, so a contestant's goes around it.
    let (report, failures) = mpsc::channel::<anyhow::Error>();
    let first_failure = || failures.try_recv().map_or(Ok(()), Err);
    let mut graphs = Vec::new();
    for contestant in contestants.iter_mut() {
        let report = report.clone();
        let graph = Graph::capture(device, move || {
            if let Err(error) = (0..calls).try_for_each(|call| contestant.call(call % copies)) {
                report.send(error).ok();
            }
            Ok(())
        });
        first_failure()?;
        graphs.push(graph?);
    }
    if device.info().kind != DeviceKind::Cpu {
        // A closure that keeps its results is called once more, which must not be timed.
        for graph in &mut graphs {
            graph.replay()?;
            if let Some(reason) = graph.fallback_reason() {
                bail!("the calls cannot be timed as one launch: {reason}");
            }
        }
    }
    // Nothing waits from here to the last event, so the GPU never idles while the host launches.
    graphs.iter_mut().try_for_each(Graph::replay)?;
    let mut laps = Vec::new();
    let mut order: Vec<usize> = (0..graphs.len()).collect();
    for _ in 0..rounds {
        for &index in &order {
            let start = device.record()?;
            graphs[index].replay()?;
            laps.push((index, start, device.record()?));
        }
        order.reverse();
    }
    first_failure()?;

    let mut times = vec![Vec::new(); graphs.len()];
    for (index, start, end) in &laps {
        times[*index].push(end.elapsed_since(start)?);
    }
    Ok(times.into_iter().map(|times| median(times).as_secs_f64() * 1e6 / calls as f64).collect())
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    struct Failing {
        calls_left: usize,
    }

    impl Contestant for Failing {
        fn call(&mut self, _copy: usize) -> Result<()> {
            self.calls_left = self.calls_left.checked_sub(1).context("worn out")?;
            Ok(())
        }

        fn result(&self) -> Option<AnyTensor> {
            None
        }
    }

    #[test]
    fn a_failure_in_a_capture_or_a_replay_ends_the_race() {
        for calls_left in [2, 2 + MAX_CALLS_PER_REPLAY] {
            let mut contestants: [Box<dyn Contestant>; 1] = [Box::new(Failing { calls_left })];
            let error = race(&Device::cpu(), &mut contestants, 1, Some(300)).unwrap_err();
            assert_eq!(error.to_string(), "worn out");
        }
    }
}
