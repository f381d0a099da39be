//! Inputs, outputs and memory of a graph, and what a capture refuses.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use warpsmith::{Arch, Device, Graph, PinnedBuffer, Result, Tensor};
use warpsmith_check::backends::small_sim;

use crate::{message, records, replay, vector};

warpsmith_check::on_every_backend!(
    a_graph_follows_its_inputs,
    a_graph_keeps_its_memory_alive,
    a_graph_updates_state_once_per_run,
    a_failed_capture_leaves_the_device_usable,
    results_stay_until_the_next_replay,
    a_closure_that_only_reads_is_called_once,
    a_capture_refuses_to_wait_and_disturbs_no_other_thread,
);

fn a_graph_follows_its_inputs(device: &Device) -> Result<()> {
    let example = (vector(device, &[0.0, 0.0])?, vector(device, &[0.0])?);
    let mut graph = Graph::with_inputs(device, &example, |(x, y)| {
        let constant = vector(device, &[10.0, 20.0])?;
        Ok(vec![x.mul(y)?.add(&constant)?, x.clone()])
    })?;
    assert_eq!(graph.outputs()?[0].to_vec()?, [10.0, 20.0]);

    let first = graph.run(&(vector(device, &[1.0, 2.0])?, vector(device, &[3.0])?))?;
    let second = graph
        .run(&(vector(&Device::cpu(), &[5.0])?.broadcast_to([2])?, vector(device, &[2.0])?))?;
    assert_eq!([first[0].to_vec()?, first[1].to_vec()?], [[13.0, 26.0], [1.0, 2.0]]);
    assert_eq!([second[0].to_vec()?, second[1].to_vec()?], [[20.0, 30.0], [5.0, 5.0]]);
    assert_eq!(example.0.to_vec()?, [0.0, 0.0]);

    let refusal = message(graph.set_inputs(&(example.0.clone(), example.0.clone())));
    assert_eq!(refusal, "set_inputs: the graph was captured with shape [1], and got [2]");
    graph.replay()?;
    assert_eq!(graph.outputs()?[0].to_vec()?, [20.0, 30.0]);
    Ok(())
}

fn a_graph_keeps_its_memory_alive(device: &Device) -> Result<()> {
    let mut weight = Tensor::full(device, [100], 3.0f32)?;
    let captured = weight.clone();
    let mut graph = Graph::capture(device, move || captured.sqr()?.neg()?.add(&captured))?;
    weight.upload(&[0.0; 100])?;
    drop(weight);
    device.trim_memory()?;
    let bystanders =
        (0..8).map(|_| Tensor::full(device, [100], 7.0f32)).collect::<Result<Vec<_>>>()?;

    graph.replay()?;
    assert_eq!(graph.outputs()?.to_vec()?, [-6.0; 100]);
    for bystander in bystanders {
        assert_eq!(bystander.to_vec()?, [7.0; 100]);
    }
    Ok(())
}

fn a_graph_updates_state_once_per_run(device: &Device) -> Result<()> {
    let mut state = vector(device, &[1.0])?;
    let mut graph = Graph::capture(device, || {
        let doubled = state.scale(2.0)?;
        state.copy_from(&doubled)
    })?;
    graph.replay()?;
    graph.replay()?;
    drop(graph);
    assert_eq!(state.item()?, 8.0);
    Ok(())
}

fn a_failed_capture_leaves_the_device_usable(device: &Device) -> Result<()> {
    let x = vector(device, &[2.0, 3.0])?;
    let mut escaped = None;
    let refused = Graph::capture(device, || escaped.insert(x.sqr()?).reshape([3]));
    assert!(message(refused).starts_with("reshape"));
    assert_eq!(escaped.unwrap().to_vec()?, [4.0, 9.0]);

    let panics =
        || Graph::capture(device, || x.sqr().map(|_| -> () { panic!("on purpose") })).is_ok();
    assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
    assert_eq!(x.neg()?.to_vec()?, [-2.0, -3.0]);
    Ok(())
}

fn results_stay_until_the_next_replay(device: &Device) -> Result<()> {
    let mut graph = Graph::with_inputs(device, &vector(device, &[1.0])?, |x| Ok(x.clone()))?;
    graph.set_inputs(&vector(device, &[2.0])?)?;
    assert_eq!(graph.outputs()?.item()?, 1.0);
    assert_eq!(graph.fallback_reason().is_none(), records(device));
    graph.replay()?;
    assert_eq!(graph.outputs()?.item()?, 2.0);
    Ok(())
}

fn a_closure_that_only_reads_is_called_once(device: &Device) -> Result<()> {
    let (calls, weight) = (AtomicUsize::new(0), vector(device, &[1.0, 2.0])?);
    let mut graph = Graph::with_inputs(device, &weight, |x| {
        calls.fetch_add(1, Relaxed);
        let mut sum = Tensor::zeros(device, [2])?;
        sum.add_in_place(&Tensor::full(device, [2], 10.0)?)?;
        sum.narrow_mut(0, 1, 1)?.upload(&[20.0])?;
        sum.add(&x.mul(&weight)?)
    })?;
    let _view = weight.narrow(0, 0, 1)?;
    replay(&mut graph, 3)?;
    assert_eq!(graph.run(&vector(device, &[3.0, 4.0])?)?.to_vec()?, [13.0, 28.0]);
    assert_eq!(calls.load(Relaxed), if records(device) { 1 } else { 5 });
    Ok(())
}

#[test]
fn the_simulator_calls_the_closure_unless_told_to_record() -> Result<()> {
    let device = Device::sim(Arch::Sm80);
    let (x, mut seen) = (vector(&device, &[3.0])?, Vec::new());
    let mut graph = Graph::capture(&device, || x.item().map(|value| seen.push(value)))?;
    replay(&mut graph, 2)?;
    drop(graph);
    assert_eq!(seen, [3.0; 3]);
    Ok(())
}

fn a_capture_refuses_to_wait_and_disturbs_no_other_thread(device: &Device) -> Result<()> {
    let (x, event) = (vector(device, &[3.0])?, device.record()?);
    let abroad = vector(&small_sim(Arch::Sm75), &[1.0])?;
    let mut staging = PinnedBuffer::zeros(device, 1)?;
    let mut inner = Graph::capture(device, || x.neg())?;
    let graph = Graph::capture(device, || {
        let square = x.sqr()?;
        let attempts = [
            square.to_vec().map(drop),
            square.to_device(&Device::cpu()).map(drop),
            device.synchronize(),
            device.record().map(drop),
            device.wait(&event),
            x.download_pinned(&mut staging),
            x.neg()?.upload_pinned(&mut staging),
            abroad.to_device(device).map(drop),
            inner.replay(),
            Graph::capture(device, || Ok(())).map(drop),
        ];
        let elsewhere = || (x.neg().and_then(|x| x.item()), square.item());
        let (ready, unwritten) = thread::scope(|scope| scope.spawn(elsewhere).join().unwrap());
        assert_eq!(ready?, -3.0);
        for attempt in attempts.into_iter().chain([unwritten.map(drop)]) {
            match records(device) {
                true => assert!(message(attempt).contains("captur")),
                false => attempt?,
            }
        }
        Ok(square)
    })?;
    assert_eq!(graph.outputs()?.item()?, 9.0);
    Graph::capture(device, || Ok(()))?.replay()
}

#[test]
fn a_capture_reuses_what_the_closure_drops() -> Result<()> {
    let device = small_sim(Arch::Sm80);
    let x = vector(&device, &[1.0; 256])?;
    let mut graph = Graph::capture(&device, || (0..20).try_fold(x.clone(), |x, _| x + 1.0))?;
    graph.replay()?;
    assert_eq!(device.memory_stats().peak_used_bytes, 3 * 1024);
    assert_eq!(graph.outputs()?.to_vec()?, [21.0; 256]);
    Ok(())
}
