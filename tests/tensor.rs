//! Constructors, views, copy-on-write and printing.

use ndarray::{ArrayD, Axis, IxDyn, Slice};
use proptest::prelude::*;
use warpsmith::{Device, PinnedBuffer, Result, Tensor, bf16, f16};

warpsmith_check::on_every_backend!(
    constructors_fill_every_element,
    randn_is_the_same_everywhere,
    writes_never_show_through_another_handle,
    repeated_elements_are_separated_before_a_write,
    mutable_views_write_only_their_part,
    tensors_move_between_devices,
    pinned_transfers_round_trip,
    large_tensors_print_their_corners,
);

fn counting(device: &Device, shape: &[usize]) -> Result<Tensor<i32>> {
    let values: Vec<_> = (0..shape.iter().product::<usize>() as i32).collect();
    Tensor::from_slice(device, &values, shape)
}

fn constructors_fill_every_element(device: &Device) -> Result<()> {
    // Leaves a dirty block for `zeros` to reuse.
    drop(Tensor::full(device, [3, 5], 7.0f32)?);
    assert_eq!(Tensor::<f32>::zeros(device, [3, 5])?.to_vec()?, [0.0; 15]);
    assert_eq!(Tensor::full(device, [3], f16::PI)?.to_vec()?, [f16::PI; 3]);
    assert_eq!(Tensor::full(device, [3], -1.5f32)?.to_vec()?, [-1.5; 3]);
    assert_eq!(Tensor::full(device, [3], 1i64 << 40)?.to_vec()?, [1 << 40; 3]);
    assert_eq!(Tensor::full(device, [], 4)?.item()?, 4);
    assert_eq!(Tensor::full(device, [2, 0], 4)?.to_vec()?, [0; 0]);
    Ok(())
}

fn randn_is_the_same_everywhere(device: &Device) -> Result<()> {
    let samples = Tensor::<f32>::randn(&Device::cpu(), [10_000], 7)?.to_vec()?;
    assert_eq!(Tensor::<f32>::randn(device, [90, 100], 7)?.to_vec()?, samples[..9000]);
    let rounded: Vec<_> = samples.iter().map(|&sample| bf16::from_f32(sample)).collect();
    assert_eq!(Tensor::<bf16>::randn(device, [10_000], 7)?.to_vec()?, rounded);
    Ok(())
}

#[test]
fn randn_is_standard_normal_and_seeds_are_unrelated() -> Result<()> {
    const LEN: usize = 1 << 20;
    let draw = |seed| Tensor::<f32>::randn(&Device::cpu(), [LEN + 4096], seed)?.to_vec();
    let (a, b) = (draw(0)?, draw(1)?);
    let mean = |term: &dyn Fn(usize) -> f32| {
        (0..LEN).map(|i| f64::from(term(i))).sum::<f64>() / LEN as f64
    };
    assert!(mean(&|i| a[i]).abs() < 0.005);
    assert!((mean(&|i| a[i].powi(2)) - 1.0).abs() < 0.007);
    assert!((mean(&|i| a[i].powi(4)) - 3.0).abs() < 0.05);
    assert!(mean(&|i| a[i] * b[i]).abs() < 0.005);
    assert!(mean(&|i| a[i + 4096] * b[i]).abs() < 0.005);
    Ok(())
}

fn writes_never_show_through_another_handle(device: &Device) -> Result<()> {
    let original = counting(device, &[2, 3])?;
    let (mut clone, mut view) = (original.clone(), original.t()?);
    clone.select_mut(0, 1)?.upload(&[7, 8, 9])?;
    view.select_mut(0, 0)?.upload(&[-1, -2])?;
    assert_eq!(original.to_vec()?, [0, 1, 2, 3, 4, 5]);
    assert_eq!(clone.to_vec()?, [0, 1, 2, 7, 8, 9]);
    assert_eq!(view.to_vec()?, [-1, -2, 1, 4, 2, 5]);
    Ok(())
}

fn repeated_elements_are_separated_before_a_write(device: &Device) -> Result<()> {
    let mut rows = counting(device, &[2])?.broadcast_to([2, 2])?;
    rows.select_mut(0, 0)?.upload(&[8, 9])?;
    assert_eq!(rows.to_vec()?, [8, 9, 0, 1]);

    let mut windows = counting(device, &[3])?.as_strided([2, 2], [1, 1], 0)?;
    windows.select_mut(0, 0)?.upload(&[8, 9])?;
    assert_eq!(windows.to_vec()?, [8, 9, 1, 2]);
    Ok(())
}

fn mutable_views_write_only_their_part(device: &Device) -> Result<()> {
    let mut x = Tensor::<i32>::zeros(device, [3, 4])?;
    x.narrow_mut(1, 1, 2)?.t()?.upload(&[1, 2, 3, 4, 5, 6])?;
    assert_eq!(x.to_vec()?, [0, 1, 4, 0, 0, 2, 5, 0, 0, 3, 6, 0]);
    assert!(x.narrow_mut(1, 1, 2)?.reshape([6]).is_err());
    Ok(())
}

fn tensors_move_between_devices(device: &Device) -> Result<()> {
    let there = counting(&Device::cpu(), &[2, 3])?.t()?.to_device(device)?;
    assert!(there.device().shares_memory_with(device));
    assert_eq!(there.narrow(0, 1, 2)?.t()?.to_device(&Device::cpu())?.to_vec()?, [1, 2, 4, 5]);
    Ok(())
}

fn pinned_transfers_round_trip(device: &Device) -> Result<()> {
    let len = if device.info().memory_bytes > 0 { 1 << 24 } else { 100 };
    let mut staging = PinnedBuffer::zeros(device, len)?;
    let mut x = Tensor::<i32>::zeros(device, [len])?;

    // Each write to the buffer must wait for the transfer before it.
    staging.as_mut_slice()?.fill(1);
    x.upload_pinned(&mut staging)?;
    staging.as_mut_slice()?[len - 1] = 2;
    let y = Tensor::from_slice(device, staging.as_slice()?, [len])?;
    staging.as_mut_slice()?[len - 1] = 3;

    for (tensor, last) in [(x, 1), (y, 2)] {
        tensor.download_pinned(&mut staging)?;
        assert_eq!(staging.as_slice()?[len - 2..], [1, last]);
    }
    Ok(())
}

fn large_tensors_print_their_corners(device: &Device) -> Result<()> {
    let wide =
        "[[   0,    1,    2, ...,  597,  598,  599],\n [ 600,  601,  602, ..., 1197, 1198, 1199]]";
    assert_eq!(
        counting(device, &[2, 600])?.to_string(),
        format!("{wide}\ni32 [2, 600] on {device}")
    );
    assert_eq!(counting(device, &[])?.to_string(), format!("0\ni32 [] on {device}"));
    assert_eq!(counting(device, &[0, 9])?.to_string(), format!("[]\ni32 [0, 9] on {device}"));
    let endless = counting(device, &[1])?.broadcast_to([1 << 50])?;
    assert!(endless.to_string().starts_with("[0, 0, 0, ..., 0, 0, 0]"));
    Ok(())
}

#[test]
fn printing_is_bounded_in_axes_and_survives_any_precision() -> Result<()> {
    let cpu = &Device::cpu();
    // Each element is the sum of its coordinates.
    let sums = counting(cpu, &[57])?.as_strided([8; 8], [1; 8], 0)?.to_string();
    assert!(
        sums.starts_with("[[[[[[[[ 0,  1,  2, ...,  5,  6,  7],\n       ...,\n       [ 7,  8,")
    );
    assert!(sums.contains("[49, 50, 51, ..., 54, 55, 56]]]]]]]]\n"));
    assert_eq!(sums.lines().filter(|line| line.contains(", ..., ")).count(), 128);

    let (x, zeros) = (Tensor::from_slice(cpu, &[0.5f32, -1.0], [2])?, "0".repeat(65_534));
    assert!(format!("{x:.65535}") == format!("[ 0.5{zeros}, -1.0{zeros}]\nf32 [2] on cpu"));
    Ok(())
}

#[test]
fn reshape_copies_only_where_strides_cannot_express_it() -> Result<()> {
    let x = counting(&Device::cpu(), &[4, 6, 10])?.narrow(2, 1, 8)?;
    let view = x.reshape([2, 12, 2, -1])?;
    assert_eq!((view.strides(), view.offset()), (&[120, 10, 4, 1][..], 1));
    assert_eq!(x.reshape([4, 48])?.strides(), [48, 1]);
    Ok(())
}

#[test]
fn refusals_name_the_operation_the_shape_and_the_cause() -> Result<()> {
    let x = counting(&Device::cpu(), &[2, 3])?;
    let refusals = [
        (
            x.reshape([4, -1]),
            "reshape: shape [2, 3] cannot become [4, -1]: the numbers of elements differ",
        ),
        (x.permute([0, -2]), "permute: [0, -2] does not name each axis of shape [2, 3] once"),
        (x.transpose(0, 2), "transpose: axis 2 is out of range for shape [2, 3]"),
        (x.narrow(1, 2, 2), "narrow: 2 elements from 2 do not fit axis 1 of shape [2, 3]"),
        (x.select(0, -3), "select: index -3 is out of range for axis 0 of shape [2, 3]"),
        (x.broadcast_to([4, 3]), "broadcast_to: shape [2, 3] does not broadcast to [4, 3]"),
        (
            x.as_strided([3], [2], 2),
            "as_strided: shape [3] with strides [2] at offset 2 reaches outside a storage of 6 elements",
        ),
    ];
    for (result, message) in refusals {
        assert_eq!(result.unwrap_err().to_string(), message);
    }
    Ok(())
}

/// Applies the view that `kind` and two arbitrary numbers pick, to a tensor and to its model.
fn view_both(
    x: Tensor<i32>,
    mut model: ArrayD<i32>,
    [kind, a, b]: [usize; 3],
) -> Result<(Tensor<i32>, ArrayD<i32>)> {
    let rank = model.ndim();
    if rank == 0 || (kind == 0 && rank < 8) {
        let axis = a % (rank + 1);
        return Ok((x.unsqueeze(axis as isize)?, model.insert_axis(Axis(axis))));
    }
    let (axis, size) = (a % rank, model.shape()[a % rank]);
    let from_end = axis as isize - rank as isize;
    let mut shape = model.shape().to_vec();
    let reshaped =
        |shape: &[usize]| ArrayD::from_shape_vec(shape, model.iter().copied().collect()).unwrap();
    Ok(match kind {
        1 => {
            model.swap_axes(axis, b % rank);
            (x.transpose(from_end, (b % rank) as isize)?, model)
        }
        2 if size > 0 => {
            (x.select(from_end, (b % size) as isize)?, model.index_axis_move(Axis(axis), b % size))
        }
        3 if size == 1 => {
            shape[axis] = b % 4;
            (x.broadcast_to(&shape)?, model.broadcast(shape).unwrap().to_owned())
        }
        4 if axis > 0 => {
            shape[axis - 1] *= shape.remove(axis);
            (x.reshape(&shape)?, reshaped(&shape))
        }
        5 if size % 2 == 0 && rank < 8 => {
            shape.splice(axis..=axis, if b % 2 == 0 { [2, size / 2] } else { [size / 2, 2] });
            (x.reshape(&shape)?, reshaped(&shape))
        }
        _ => {
            let start = b % (size / 2 + 1);
            let end = size - (b / 8 % 2).min(size - start);
            model.slice_axis_inplace(Axis(axis), Slice::from(start..end));
            (x.narrow(from_end, start, end - start)?, model)
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn chains_of_views_agree_with_ndarray(
        shape in prop::collection::vec(1..7usize, 0..5),
        steps in prop::collection::vec([0..7usize, 0..64usize, 0..64usize], 1..9),
    ) {
        let mut x = counting(&Device::cpu(), &shape)?;
        let mut model = ArrayD::from_shape_vec(IxDyn(&shape), x.to_vec()?)?;
        for step in steps {
            (x, model) = view_both(x, model, step)?;
            prop_assert_eq!(x.shape(), model.shape());
            prop_assert_eq!(x.to_vec()?, model.iter().copied().collect::<Vec<_>>());
        }
        let fresh: Vec<_> = (0..x.len() as i32).rev().collect();
        x.view_mut()?.upload(&fresh)?;
        prop_assert_eq!(x.to_vec()?, fresh);
    }
}
