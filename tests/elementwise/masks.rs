//! Masks and integers.

use warpsmith::{Bool, DType, Device, Fused, Result, Tensor, bf16, f16};
use warpsmith_check::{Case, Draw, INTEGERS, on_every_backend};

on_every_backend!(
    random_calls_match_the_reference,
    integers_wrap_and_divide_as_stated,
    casts_of_integers_round_once,
    constants_are_not_rounded_to_the_tensor,
    any_byte_but_zero_is_true,
    a_choice_keeps_every_bit,
);

fn random_calls_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 1200, |draw| {
        let op = draw.pick(&["lt", "ne", "where", "where", "sub", "div", "rem", "cast"]);
        let dtype = draw.pick(if matches!(op, "sub" | "div" | "rem") {
            &INTEGERS[..]
        } else {
            &DType::ALL
        });
        let rank = draw.below(5);
        let shape = draw.shape(rank, 6_000);
        let mut case = Case::new(op);
        if op == "cast" {
            case = case.arg("to", draw.pick(&DType::ALL).name());
            return draw.view(case, "x", dtype, &shape);
        }
        let inputs = [("lhs", dtype), ("rhs", dtype), ("condition", DType::Bool)];
        for &(name, dtype) in &inputs[..2 + usize::from(op == "where")] {
            let own = Vec::from_iter(shape.iter().map(|&size| draw.pick(&[size, size, size, 1])));
            case = draw.view(case, name, dtype, &own);
        }
        case
    });
}

fn integers_wrap_and_divide_as_stated(device: &Device) -> Result<()> {
    let x = Tensor::from_slice(device, &[i64::MIN, i64::MAX, -7], [3])?;
    assert_eq!((&x + 1)?.to_vec()?, [i64::MIN + 1, i64::MIN, -6]);
    assert_eq!((&x / -1)?.to_vec()?, [i64::MIN, -i64::MAX, 7]);
    assert_eq!(((&x / 0)?.to_vec()?, (&x % 0)?.to_vec()?), (vec![0; 3], x.to_vec()?));
    assert_eq!(x.rem(&Tensor::full(device, [], -1)?)?.to_vec()?, [0; 3]);
    assert_eq!(x.abs()?.to_vec()?, [i64::MIN, i64::MAX, 7]);
    assert_eq!(x.eq(i64::MAX - 1)?.to_vec()?, [false; 3]);
    let bytes = Tensor::<u8>::from_slice(device, &[0, 200], [2])?;
    assert_eq!(((&bytes - 1)?.to_vec()?, (100 / &bytes)?.to_vec()?), (vec![255, 199], vec![0, 0]));
    let words = Tensor::<i32>::from_slice(device, &[i32::MIN, 5], [2])?;
    assert_eq!((-&words)?.clamp(-3, i32::MAX)?.to_vec()?, [-3, -3]);
    Ok(())
}

fn casts_of_integers_round_once(device: &Device) -> Result<()> {
    // Each is just past a tie of bf16, and f32 would round it to the tie itself.
    let (tie, above) = ((1 << 60) + (1 << 52), bf16::from_f32(((1u64 << 60) + (1 << 53)) as f32));
    let x = Tensor::from_slice(device, &[tie + 1, -tie - 1, tie, i64::MIN], [4])?;
    let powers = [60, 63].map(|exponent| bf16::from_f32(2f32.powi(exponent)));
    assert_eq!(x.cast::<bf16>()?.to_vec()?, [above, -above, powers[0], -powers[1]]);
    assert_eq!(x.cast::<i32>()?.to_vec()?, [1, -1, 0, 0]);
    assert_eq!(x.cast::<Bool>()?.to_vec()?, [true; 4]);
    assert_eq!(x.cast::<f16>()?.to_vec()?[1], f16::NEG_INFINITY);
    let odd = Tensor::from_slice(device, &[(1 << 24) + 1, i32::MIN], [2])?;
    assert_eq!(odd.cast::<i64>()?.to_vec()?, [(1 << 24) + 1, i32::MIN.into()]);
    Ok(())
}

fn constants_are_not_rounded_to_the_tensor(device: &Device) -> Result<()> {
    let one = Tensor::full(device, [1], bf16::ONE)?;
    assert!(one.lt(1.001)?.item()?.get() && !one.eq(1.001)?.item()?.get());
    Ok(())
}

fn any_byte_but_zero_is_true(device: &Device) -> Result<()> {
    let mask = Tensor::<Bool>::from_slice(device, bytemuck::cast_slice(&[2u8, 1, 0, 255]), [4])?;
    let truth = Tensor::full(device, [], Bool::TRUE)?;
    assert_eq!(mask.cast::<u8>()?.to_vec()?, [1, 1, 0, 1]);
    assert_eq!((&mask ^ &truth)?.to_vec()?, (!&mask)?.to_vec()?);
    assert_eq!(mask.sum([])?.item()?, 3);
    assert_eq!(mask.sort(0)?.1.to_vec()?, [2, 0, 1, 3]);
    assert_eq!(
        Fused::new(|[flag]| flag * 2.0)?.run_as::<f32>([&mask])?.to_vec()?,
        [2.0, 2.0, 0.0, 2.0]
    );
    assert_eq!(format!("{mask:.1}").lines().next(), Some("[ true,  true, false,  true]"));
    Ok(())
}

fn a_choice_keeps_every_bit(device: &Device) -> Result<()> {
    let odd = [0xffc0_1234, 0x8000_0000, 1];
    let mut x = Tensor::from_slice(device, &odd.map(f32::from_bits), [3])?;
    let (mask, bits) = (x.isnan()?, |y: &Tensor<f32>| {
        y.to_vec().map(|y| Vec::from_iter(y.into_iter().map(f32::to_bits)))
    });
    assert_eq!(bits(&mask.where_cond(&x, &x)?)?, odd);
    let finite = Fused::new(|[x]| (!x.isnan()).where_cond(x, 0.0))?.run([&x])?;
    x.masked_fill_in_place(&mask, 0.0)?;
    assert_eq!([bits(&x)?, bits(&finite)?], [[0, odd[1], odd[2]]; 2]);
    Ok(())
}
