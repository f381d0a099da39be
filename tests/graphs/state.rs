//! Closures that carry state from one call to the next.

use std::mem;
use std::sync::{Mutex, mpsc};

use warpsmith::{Device, Graph, Result, Tensor};

use crate::{records, replay, vector};

warpsmith_check::on_every_backend!(
    every_way_to_count_ends_in_one_launch,
    a_clone_from_before_the_capture_keeps_its_value,
    a_clone_taken_between_replays_keeps_its_value,
    shared_state_can_be_written_and_replaced,
    state_that_changes_places_is_not_replayed,
    a_position_on_the_host_is_not_replayed,
    results_that_the_closure_hands_out_keep_their_values,
    a_kept_input_keeps_its_value,
    tensors_of_the_cpu_are_followed,
    two_graphs_share_one_state,
    a_failed_replay_can_be_repeated,
);

type Step = fn(&mut Tensor<f32>, &Tensor<f32>) -> Result<Tensor<f32>>;

fn every_way_to_count_ends_in_one_launch(device: &Device) -> Result<()> {
    let steps: [Step; 6] = [
        |s, x| s.add_in_place(x).and_then(|()| s.abs()),
        |s, x| s.add_in_place(x).map(|()| s.clone()),
        |s, x| {
            let old = s.reshape([1])?;
            s.copy_from(&old.add(x)?)?;
            s.abs()
        },
        |s, x| {
            *s = s.add(x)?;
            Ok(s.clone())
        },
        |s, x| {
            let (old, one) = (s.clone(), x.broadcast_to([2])?);
            s.upload(&[0.0])?;
            s.add_in_place(&old.add(&one)?.narrow(0, 1, 1)?)?;
            s.abs()
        },
        |s, x| {
            s.add_in_place(x)?;
            *s = s.reshape([1])?;
            s.abs()
        },
    ];
    for (way, step) in steps.into_iter().enumerate() {
        for replays in [3, 9] {
            let (mut s, x) = (vector(device, &[0.0])?, vector(device, &[1.0])?);
            let (mut calls, count) = (0, replays as f32 + 1.0);
            let mut graph = Graph::capture(device, || {
                calls += 1;
                step(&mut s, &x)
            })?;
            replay(&mut graph, replays)?;
            assert_eq!(graph.outputs()?.item()?, count, "way {way}");
            drop(graph);
            assert_eq!(s.item()?, count, "way {way}");
            assert_eq!(calls, if records(device) { 2 } else { replays + 1 }, "way {way}");
        }
    }
    Ok(())
}

fn a_clone_from_before_the_capture_keeps_its_value(device: &Device) -> Result<()> {
    let (mut s, x) = (vector(device, &[0.0])?, vector(device, &[1.0])?);
    let before = s.clone();
    let mut graph = Graph::capture(device, || s.add_in_place(&x))?;
    replay(&mut graph, 3)?;
    assert_eq!(graph.fallback_reason().is_none(), records(device));
    drop(graph);
    assert_eq!((s.item()?, before.item()?), (4.0, 0.0));
    Ok(())
}

fn a_clone_taken_between_replays_keeps_its_value(device: &Device) -> Result<()> {
    let (s, x) = (Mutex::new(vector(device, &[0.0])?), vector(device, &[1.0])?);
    let mut graph = Graph::capture(device, || s.lock().unwrap().add_in_place(&x))?;
    let mut clones = Vec::new();
    // Both while the graph is settled and at every replay, for longer than it keeps recording.
    for replays in [3, 4, 1, 1, 1, 1, 1, 1, 20] {
        replay(&mut graph, replays)?;
        clones.push(s.lock().unwrap().clone());
        assert!(graph.fallback_reason().is_some());
    }
    let values = clones.iter().map(Tensor::item).collect::<Result<Vec<_>>>()?;
    assert_eq!(values, [4.0, 8.0, 9.0, 10.0, 11.0, 12.0, 13.0, 14.0, 34.0]);
    drop(clones);
    assert_eq!(graph.fallback_reason().is_none(), records(device));
    Ok(())
}

fn shared_state_can_be_written_and_replaced(device: &Device) -> Result<()> {
    let state = Mutex::new([vector(device, &[0.0])?, vector(device, &[1.0])?]);
    let mut graph = Graph::capture(device, || {
        let [s, x] = &mut *state.lock().unwrap();
        s.add_in_place(x)
    })?;
    let after_four = |graph: &mut Graph| {
        replay(graph, 4)?;
        state.lock().unwrap()[0].item()
    };
    assert_eq!(after_four(&mut graph)?, 5.0);

    state.lock().unwrap()[1].fill(10.0)?;
    assert_eq!(graph.fallback_reason().is_none(), records(device));
    assert_eq!(after_four(&mut graph)?, 45.0);

    state.lock().unwrap()[1] = vector(device, &[100.0])?;
    assert_eq!(after_four(&mut graph)?, 445.0);

    // The old storage keeps one handle, but not the closure's.
    let old = state.lock().unwrap()[0].clone();
    state.lock().unwrap()[0].fill(0.0)?;
    assert_eq!((after_four(&mut graph)?, old.item()?), (400.0, 445.0));

    let moved = mem::replace(&mut state.lock().unwrap()[0], old);
    graph.forget_recording();
    assert_eq!((after_four(&mut graph)?, moved.item()?), (845.0, 400.0));
    Ok(())
}

fn state_that_changes_places_is_not_replayed(device: &Device) -> Result<()> {
    let (mut a, mut b) = (vector(device, &[0.0])?, vector(device, &[1.0])?);
    let mut graph = Graph::capture(device, || {
        a.add_in_place(&b)?;
        mem::swap(&mut a, &mut b);
        Ok(())
    })?;
    replay(&mut graph, 8)?;
    if records(device) {
        assert!(graph.fallback_reason().unwrap().contains("update state in place"));
    }
    drop(graph);
    assert_eq!((a.item()?, b.item()?), (34.0, 55.0));
    Ok(())
}

fn a_position_on_the_host_is_not_replayed(device: &Device) -> Result<()> {
    let (mut cache, mut position) = (Tensor::<f32>::zeros(device, [5])?, 0);
    let mut graph = Graph::with_inputs(device, &vector(device, &[1.0])?, |x| {
        position += 1;
        cache.narrow_mut(0, position - 1, 1)?.copy_from(x)
    })?;
    for value in [2.0, 3.0, 4.0] {
        graph.run(&vector(device, &[value])?)?;
    }
    drop(graph);
    assert_eq!(cache.to_vec()?, [1.0, 2.0, 3.0, 4.0, 0.0]);
    Ok(())
}

fn results_that_the_closure_hands_out_keep_their_values(device: &Device) -> Result<()> {
    let (sender, receiver) = mpsc::channel();
    let mut graph = Graph::with_inputs(device, &vector(device, &[0.0])?, move |x| {
        x.neg().map(|y| sender.send(y).unwrap())
    })?;
    let mut held = receiver.try_recv().unwrap();
    for value in [1.0, 2.0, 3.0, 4.0] {
        graph.run(&vector(device, &[value])?)?;
        assert_eq!(held.item()?, 1.0 - value);
        held = receiver.try_recv().unwrap();
    }
    Ok(())
}

fn a_kept_input_keeps_its_value(device: &Device) -> Result<()> {
    let mut previous = vector(device, &[0.0])?;
    let mut graph = Graph::with_inputs(device, &vector(device, &[0.0])?, |x| {
        x.sub(&mem::replace(&mut previous, x.clone()))
    })?;
    for (square, odd) in [(1.0, 1.0), (4.0, 3.0), (9.0, 5.0), (16.0, 7.0)] {
        assert_eq!(graph.run(&vector(device, &[square])?)?.item()?, odd);
    }
    Ok(())
}

fn tensors_of_the_cpu_are_followed(device: &Device) -> Result<()> {
    let host = Mutex::new(vector(&Device::cpu(), &[1.0])?);
    let mut reader = Graph::capture(device, || host.lock().unwrap().to_device(device)?.neg())?;
    assert_eq!(reader.fallback_reason().is_none(), records(device));

    let mut writer = Graph::capture(device, || host.lock().unwrap().scale_in_place(2.0))?;
    replay(&mut writer, 3)?;
    reader.replay()?;
    assert_eq!(reader.outputs()?.item()?, -16.0);
    Ok(())
}

fn two_graphs_share_one_state(device: &Device) -> Result<()> {
    let (s, x) = (Mutex::new(vector(device, &[0.0])?), vector(device, &[1.0])?);
    let mut add = Graph::capture(device, || s.lock().unwrap().add_in_place(&x))?;
    let mut double = Graph::capture(device, || s.lock().unwrap().scale_in_place(2.0))?;
    for _ in 0..4 {
        add.replay()?;
        double.replay()?;
    }
    assert_eq!(s.lock().unwrap().item()?, 62.0);
    assert_eq!(add.fallback_reason().or(double.fallback_reason()).is_none(), records(device));
    Ok(())
}

fn a_failed_replay_can_be_repeated(device: &Device) -> Result<()> {
    let (s, x) = (vector(device, &[1.0, 2.0])?, Mutex::new(vector(device, &[1.0])?));
    let mut graph = Graph::capture(device, || s.add(&x.lock().unwrap()))?;
    *x.lock().unwrap() = vector(device, &[1.0; 3])?;
    assert!(graph.replay().is_err() && graph.replay().is_err());
    assert_eq!(graph.outputs()?.to_vec()?, [2.0, 3.0]);
    *x.lock().unwrap() = vector(device, &[5.0])?;
    graph.replay()?;
    assert_eq!(graph.outputs()?.to_vec()?, [6.0, 7.0]);
    Ok(())
}
