use warpsmith::{DType, Device, Graph, PinnedBuffer, Result, Tensor};
use warpsmith_check::{Case, Draw, on_every_backend};

use crate::{assert_refused, is_cpu};

on_every_backend!(
    random_calls_match_the_reference,
    a_bad_index_touches_nothing_and_is_reported_once,
    every_wait_reports_and_only_on_its_stream,
    a_replay_reports_a_bad_index,
    a_view_takes_writes,
    bad_calls_name_their_cause,
);

fn random_calls_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 1200, |draw| {
        let op = draw.pick(&["index_select", "gather", "index_copy", "index_add"]);
        let (rank, dtype) =
            (draw.size(4), draw.pick(&DType::ALL[..if op == "index_add" { 6 } else { 7 }]));
        let (mut shape, axis) = (draw.shape(rank, 300), draw.below(rank));
        shape[rank - 1] *= draw.pick(&[1, 8]);
        let case = draw.view(Case::new(op).arg("axis", axis), "x", dtype, &shape);
        let limit =
            std::mem::replace(&mut shape[axis], draw.size(20) - usize::from(draw.one_in(9)));
        let indices = match op {
            "index_select" => {
                let rank = draw.below(4);
                draw.shape(rank, 20)
            }
            "gather" => {
                shape.iter().map(|&size| draw.pick(&[size, size, size.div_ceil(2)])).collect()
            }
            _ => vec![shape[axis]],
        };
        let case = draw.indices(case, "indices", &indices, limit);
        if matches!(op, "index_copy" | "index_add") {
            draw.view(case, "source", dtype, &shape)
        } else {
            case
        }
    });
}

fn a_bad_index_touches_nothing_and_is_reported_once(device: &Device) -> Result<()> {
    let source = Tensor::from_slice(device, &[10, 20], [2])?;
    for bad in [3, -1, i64::MAX, i64::MIN, 1 << 32] {
        let (at, mut x) =
            (Tensor::from_slice(device, &[bad, 1], [2])?, Tensor::<i32>::arange(device, 1, 4, 1)?);
        let waited = |call: Result<()>| call.and_then(|()| device.synchronize());
        assert_refused(
            waited(x.index_copy(0, &at, &source)),
            &format!("index_copy: index {bad} is"),
        );
        assert_refused(waited(x.index_add(0, &at, &source)), &format!("index_add: index {bad} is"));
        assert_eq!(x.to_vec()?, [1, 40, 3]);

        let gathered = x.gather(0, &at);
        if let Ok(gathered) = &gathered {
            assert_refused(gathered.to_vec(), &format!("gather: index {bad} is"));
            assert_eq!(gathered.to_vec()?, [0, 40]);
        }
        assert_eq!(gathered.is_err(), is_cpu(device));
    }
    Ok(())
}

fn every_wait_reports_and_only_on_its_stream(device: &Device) -> Result<()> {
    let (x, at) = (Tensor::<f32>::zeros(device, [1])?, Tensor::from_slice(device, &[5], [1])?);
    let other = device.new_stream()?;
    let waits: [&dyn Fn(Tensor<f32>) -> Result<()>; 5] = [
        &|y| y.item().map(drop),
        &|y| y.to_device(&Device::cpu()).map(drop),
        &|_| device.record()?.synchronize(),
        &|_| device.record()?.elapsed_since(&device.record()?).map(drop),
        &|y| {
            let mut buffer = PinnedBuffer::zeros(device, 1)?;
            y.download_pinned(&mut buffer)?;
            buffer.as_slice().map(drop)
        },
    ];
    for wait in waits {
        let y = x.gather(0, &at);
        other.synchronize()?;
        assert_refused(y.and_then(wait), "gather: index 5");
    }
    device.synchronize()
}

fn a_replay_reports_a_bad_index(device: &Device) -> Result<()> {
    let table = Tensor::<i32>::arange(device, 10, 13, 1)?;
    let token = |token: i64| Tensor::from_slice(device, &[token], []);
    let mut graph = Graph::with_inputs(device, &token(0)?, |at| table.index_select(0, at))?;
    assert_refused(graph.run(&token(7)?).and_then(|y| y.item()), "index_select: index 7");
    assert_eq!(graph.run(&token(2)?)?.item()?, 12);
    Ok(())
}

fn a_view_takes_writes(device: &Device) -> Result<()> {
    let (mut x, at) =
        (Tensor::<u8>::zeros(device, [3, 2])?, Tensor::from_slice(device, &[2, 0, 2], [3])?);
    let source = Tensor::from_slice(device, &[200, 1, 100], [3])?;
    x.select_mut(1, 0)?.index_copy(0, &at, &source)?;
    x.select_mut(1, 1)?.index_add(0, &at, &source)?;
    assert_eq!(x.to_vec()?, [1, 1, 0, 0, 100, 44]);
    Ok(())
}

fn bad_calls_name_their_cause(device: &Device) -> Result<()> {
    let (mut x, at) =
        (Tensor::<f32>::zeros(device, [2, 3])?, Tensor::<i32>::zeros(device, [3, 1])?);
    let row = Tensor::zeros(device, [1, 3])?;
    assert_refused(x.gather(1, &at), "no more elements outside axis 1");
    assert_refused(x.gather(0, &at.squeeze(1)?), "need the rank of [2, 3]");
    assert_refused(x.narrow(0, 0, 0)?.gather(0, &at), "the axis is empty");
    assert_refused(x.index_copy(0, &at, &row), "must be a vector");
    assert_refused(x.index_add(0, &at.squeeze(1)?, &row), "the source has shape [1, 3]");
    assert_refused(x.index_select(0, &at.broadcast_to([1, 1, 1, 1, 1, 1, 3, 1])?), "rank 9");
    Ok(())
}
