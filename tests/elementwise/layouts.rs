//! Layouts, the forms of each call, and refusals.

use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use warpsmith::{DType, Device, Element, Float, Result, Tensor, bf16, f16};
use warpsmith_check::{Case, FLOATS, matrix, on_every_backend};

on_every_backend!(
    the_matrix_passes,
    any_views_broadcast_together,
    heads_and_tails_at_every_alignment,
    writes_stay_inside_any_view,
    writes_in_place_never_show_through_another_handle,
    operators_take_every_kind_of_operand,
    copies_keep_every_bit,
    large_transposed_inputs,
    bad_calls_are_refused_and_change_nothing,
);

fn the_matrix_passes(device: &Device) {
    for case in matrix::elementwise::cases() {
        case.assert_on(device);
    }
}

/// A view of `shape` with its axes stored in any order, with gaps, and at any offset.
fn view_of(shape: Vec<usize>) -> impl Strategy<Value = (Vec<usize>, Vec<usize>, usize)> {
    let rank = shape.len();
    let row_major = Just((0..rank).rev().collect::<Vec<_>>());
    let order = prop_oneof![row_major.clone(), row_major.prop_shuffle()];
    let gaps = vec(prop_oneof![4 => Just(0), 1 => 0..9usize], rank);
    let broadcast = vec(proptest::bool::weighted(0.25), rank);
    (order, gaps, broadcast, 0..9usize).prop_map(move |(order, gaps, broadcast, offset)| {
        let shape: Vec<_> =
            shape.iter().zip(broadcast).map(|(&n, one)| if one { 1 } else { n }).collect();
        let (mut strides, mut stride) = (vec![0; rank], 1);
        for axis in order {
            strides[axis] = stride;
            stride = stride * shape[axis] + gaps[axis];
        }
        (shape, strides, offset)
    })
}

fn any_views_broadcast_together(device: &Device) {
    let shape = prop_oneof![
        vec(1..4usize, 0..=8),
        vec(1..20usize, 3),
        (1..5usize, 200..700usize).prop_map(|(a, b)| vec![a, b])
    ];
    let views = shape.prop_flat_map(|shape| (view_of(shape.clone()), view_of(shape)));
    let config =
        Config { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Config::with_cases(96) };
    let outcome = TestRunner::new(config).run(&(views, 0..3usize), |((lhs, rhs), dtype)| {
        Case::new("sub")
            .strided("lhs", FLOATS[dtype], lhs.0, lhs.1, lhs.2)
            .strided("rhs", FLOATS[dtype], rhs.0, rhs.1, rhs.2)
            .assert_on(device);
        Ok(())
    });
    outcome.unwrap();
}

/// Whole numbers that every float type holds exactly.
fn counting<T: Float>(device: &Device, shape: &[usize]) -> Result<Tensor<T>> {
    let values = (0..shape.iter().product()).map(|i| T::from_f32((i % 251) as f32));
    Tensor::from_slice(device, &values.collect::<Vec<_>>(), shape)
}

fn heads_and_tails_at_every_alignment(device: &Device) -> Result<()> {
    fn negate<T: Float>(device: &Device, part: Range<usize>) -> Result<()> {
        let mut x = counting::<T>(device, &[1200])?;
        let mut expected = x.to_vec()?;
        expected[part.clone()].iter_mut().for_each(|x| *x = T::from_f32(-x.to_f32()));
        x.narrow_mut(0, part.start, part.len())?.neg_in_place()?;
        assert_eq!(x.to_vec()?, expected, "{} {part:?}", T::DTYPE);
        Ok(())
    }
    for start in (0..9).chain([31, 63, 64]) {
        for end in [start, start + 1, 511, 512, 513, 1024, 1024 + start, 1199] {
            negate::<f32>(device, start..end)?;
            negate::<bf16>(device, start..end)?;
        }
    }
    Ok(())
}

fn writes_stay_inside_any_view(device: &Device) -> Result<()> {
    const ROWS: usize = 24;
    const PITCH: usize = 96;
    for (start, len) in [(0, PITCH), (8, 64), (8, 61), (3, 64), (95, 1)] {
        for transposed in [false, true] {
            let (x, bias) =
                (counting::<f16>(device, &[ROWS, len])?, counting::<f16>(device, &[len])?);
            let mut out = Tensor::full(device, [ROWS, PITCH], f16::NEG_ONE)?;
            let mut view = out.narrow_mut(1, start, len)?;
            match transposed {
                false => x.add_into(&bias, &mut view)?,
                true => x.t()?.add_into(&bias.unsqueeze(1)?, &mut view.t()?)?,
            }
            let expected = (0..ROWS * PITCH).map(|i| match (i % PITCH).checked_sub(start) {
                Some(column) if column < len => ((i / PITCH * len + column) % 251 + column) as f32,
                _ => -1.0,
            });
            assert!(
                out.to_vec()?.into_iter().map(f32::from).eq(expected),
                "{start} {len} {transposed}"
            );
        }
    }
    Ok(())
}

fn writes_in_place_never_show_through_another_handle(device: &Device) -> Result<()> {
    let original = counting::<f32>(device, &[2, 2])?;
    let mut x = original.clone();
    x.add_in_place(&original.t()?)?;
    assert_eq!(x.to_vec()?, [0.0, 3.0, 3.0, 6.0]);

    let mut repeated = original.select(0, 1)?.broadcast_to([2, 2])?;
    repeated.mul_in_place(&original)?;
    assert_eq!(repeated.to_vec()?, [0.0, 3.0, 4.0, 9.0]);

    let mut out = original.clone();
    original.t()?.sqr_into(&mut out)?;
    assert_eq!(out.to_vec()?, [0.0, 4.0, 1.0, 9.0]);
    assert_eq!(original.to_vec()?, [0.0, 1.0, 2.0, 3.0]);
    Ok(())
}

fn operators_take_every_kind_of_operand(device: &Device) -> Result<()> {
    let scalar = |value: f32| Tensor::full(device, [], bf16::from_f32(value));
    let (a, b) = (scalar(6.0)?, scalar(4.0)?);
    let results = [
        (&a + &b, 10.0),
        (a.clone() - &b, 2.0),
        (&a * b.clone(), 24.0),
        (a.clone() / b.clone(), 1.5),
        (&a * &b - &a, 18.0),
        (&a - (&a * &b), -18.0),
        (&a + 1.0, 7.0),
        (&a - 1.0, 5.0),
        (&a / 4.0, 1.5),
        (1.0 - &a, -5.0),
        (3.0 / a.clone(), 0.5),
        (2.0 * &a, 12.0),
        (-&a, -6.0),
        (-a.clone(), -6.0),
        // The scalar stays f32: rounded to bf16 first, 257 would be 256 and the result -252.
        (&b - 257.0, -253.0),
    ];
    for (index, (result, expected)) in results.into_iter().enumerate() {
        assert_eq!(result?.item()?.to_f32(), expected, "entry {index}");
    }
    let failed = Tensor::<bf16>::zeros(device, [2])? + Tensor::zeros(device, [3])?;
    assert!((failed * &a).is_err());
    Ok(())
}

fn copies_keep_every_bit(device: &Device) -> Result<()> {
    fn copy_and_fill<T: Element>(device: &Device, [a, b]: [T; 2]) -> Result<()> {
        let mut x = Tensor::<T>::zeros(device, [3, 700])?;
        x.copy_from(&Tensor::from_slice(device, &[a], [1])?)?;
        x.narrow_mut(1, 1, 698)?.fill(b)?;
        let expected: Vec<T> = (0..2100).map(|i| if i % 700 % 699 == 0 { a } else { b }).collect();
        let bytes = |values: &[T]| bytemuck::cast_slice::<T, u8>(values).to_vec();
        assert_eq!(bytes(&x.to_vec()?), bytes(&expected), "{}", T::DTYPE);
        Ok(())
    }
    // Signalling NaNs, which any arithmetic would change.
    copy_and_fill(device, [0x7f80_0001, 0xffa0_0002].map(f32::from_bits))?;
    copy_and_fill(device, [0x7c01, 0xfd02].map(f16::from_bits))?;
    copy_and_fill(device, [0x7f81, 0xffa2].map(bf16::from_bits))?;
    copy_and_fill(device, [i32::MIN + 1, i32::MAX])?;
    copy_and_fill(device, [i64::MIN + 1, i64::MAX - 1])
}

/// These are past the size at which the CPU uses threads and a GPU transposes first.
fn large_transposed_inputs(device: &Device) {
    let lhs = Case::new("sub").permuted("lhs", DType::BF16, [520, 513], [1, 0]);
    lhs.random("rhs", DType::BF16, [520]).assert_on(device);
}

fn bad_calls_are_refused_and_change_nothing(device: &Device) -> Result<()> {
    let zeros = |shape: &[usize]| Tensor::<f32>::zeros(device, shape);
    let elsewhere = Device::sim(warpsmith::Arch::Sm75);
    let foreign = Tensor::<f32>::zeros(&elsewhere, [2, 3])?;
    let huge = |shape: [usize; 2]| zeros(&[1, 1])?.broadcast_to(shape);
    let mut x = counting::<f32>(device, &[2, 3])?;
    let refusals = [
        (x.add(&zeros(&[4])?).err(), "add: shapes [2, 3] and [4] do not broadcast"),
        (
            x.mul_in_place(&zeros(&[2, 2, 3])?).err(),
            "mul: shape [2, 2, 3] does not broadcast to [2, 3]",
        ),
        (
            zeros(&[3])?.exp_into(&mut x).err(),
            "exp: the result has shape [3] and the output [2, 3]",
        ),
        (x.copy_from(&zeros(&[2])?).err(), "copy_from: shape [2] does not broadcast to [2, 3]"),
        (x.div(&foreign).err(), "div: "),
        (foreign.cast_into(&mut x).err(), "cast: "),
        (huge([1 << 40, 1])?.sub(&huge([1, 1 << 40])?).err(), "sub: the size of shape"),
    ];
    for (error, start) in refusals {
        let message = error.expect(start).to_string();
        assert!(message.starts_with(start), "{message}");
    }
    assert_eq!(x.to_vec()?, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
    Ok(())
}
