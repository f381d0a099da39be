//! The copies that a write causes: counting them, refusing them, and doing without them.

use warpsmith::{Arch, Device, Graph, Result, Tensor, all_reduce};
use warpsmith_check::backends::small_sim;

use crate::{message, replay, vector};

warpsmith_check::on_every_backend!(
    a_device_can_refuse_to_copy_on_write,
    copy_within_moves_every_range,
    copy_within_refuses_what_does_not_fit,
);

fn copies(device: &Device) -> (usize, usize) {
    let stats = device.memory_stats();
    (stats.copies_on_write, stats.bytes_copied_on_write)
}

#[test]
fn copies_on_write_are_counted() -> Result<()> {
    let device = small_sim(Arch::Sm80);
    let (mut cache, row) = (Tensor::<f32>::zeros(&device, [8, 2])?, vector(&device, &[1.0, 2.0])?);
    cache.narrow_mut(0, 0, 1)?.copy_from(&row)?;
    cache.copy_within(0, 0..4, 1)?;
    assert_eq!(copies(&device), (0, 0));

    let _forgotten = cache.t()?;
    cache.narrow_mut(0, 1, 1)?.copy_from(&row)?;
    assert_eq!(copies(&device), (1, 64));
    cache.narrow(0, 0, 1)?.copy_from(&row)?;
    cache.narrow(0, 0, 1)?.upload(&[0.0; 2])?;
    assert_eq!(copies(&device), (3, 80));

    let mut graph = Graph::capture(&device, || {
        let old = cache.clone();
        cache.add_in_place(&old)
    })?;
    replay(&mut graph, 4)?;
    assert_eq!((graph.fallback_reason(), copies(&device)), (None, (8, 400)));
    Ok(())
}

fn a_device_can_refuse_to_copy_on_write(device: &Device) -> Result<()> {
    let strict = device.without_copy_on_write().new_stream()?;
    let (mut x, y) = (vector(&strict, &[1.0, 2.0])?.neg()?, vector(device, &[5.0])?);
    let mut view = x.narrow(0, 0, 1)?;
    for refusal in [
        view.copy_from(&y),
        view.upload(&[0.0]),
        y.neg_into(&mut view),
        x.narrow_mut(0, 0, 1).map(drop),
        x.copy_within(0, 0..1, 1),
        all_reduce(&mut [y.neg()?, view.clone()]),
    ] {
        assert!(message(refusal).contains("shares its storage with a clone or a view; drop that"));
    }
    drop(view);
    assert_eq!(x.to_vec()?, [-1.0, -2.0]);
    x.narrow_mut(0, 0, 1)?.copy_from(&y)?;
    assert_eq!(x.to_vec()?, [5.0, -2.0]);

    let mut repeated = vector(&strict, &[1.0])?.broadcast_to([3])?;
    assert!(message(repeated.fill(0.0)).contains("shape [3] repeats its elements"));
    y.clone().fill(0.0)?;

    // A graph's own handles on its inputs and results are no cause to refuse.
    let mut graph = Graph::with_inputs(&strict, &y, |y| {
        x.add_in_place(y)?;
        Ok([x.clone(), y.clone()])
    })?;
    replay(&mut graph, 2)?;
    assert_eq!(graph.run(&y)?[0].to_vec()?, [25.0, 18.0]);
    Ok(())
}

fn copy_within_moves_every_range(device: &Device) -> Result<()> {
    const ROWS: usize = 3;
    const LEN: usize = 5;
    let ranges = (0..=LEN).flat_map(|start| (start..=LEN).map(move |end| start..end));
    for (from, to) in
        ranges.flat_map(|from| (0..=LEN - from.len()).map(move |to| (from.clone(), to)))
    {
        let mut expected: Vec<i32> = (0..(ROWS * LEN) as i32).collect();
        let mut rows = Tensor::from_slice(device, &expected, [ROWS, LEN])?;
        let mut columns = rows.t()?.contiguous()?;
        expected.chunks_mut(LEN).for_each(|row| row.copy_within(from.clone(), to));

        rows.copy_within(-1, from.clone(), to)?;
        columns.view_mut()?.t()?.copy_within(1, from.clone(), to)?;
        assert_eq!(
            [rows.to_vec()?, columns.t()?.to_vec()?],
            [&expected[..]; 2],
            "{from:?} to {to}"
        );
    }
    Ok(())
}

fn copy_within_refuses_what_does_not_fit(device: &Device) -> Result<()> {
    let mut x = vector(device, &[1.0, 2.0, 3.0])?;
    let refusal = message(x.copy_within(0, 0..2, 2));
    assert_eq!(refusal, "copy_within: a copy of 0..2 to 2 does not fit axis 0 of shape [3]");
    for (start, end, to) in [(2, 4, 0), (2, 1, 0), (0, 1, usize::MAX), (0, usize::MAX, 1)] {
        assert!(message(x.copy_within(0, start..end, to)).contains("does not fit"));
    }
    assert!(message(x.copy_within(1, 0..1, 0)).contains("axis 1 is out of range"));
    assert_eq!(x.to_vec()?, [1.0, 2.0, 3.0]);
    Ok(())
}
