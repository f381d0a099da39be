//! Every unary operation and cast on all 16-bit inputs, and on a sweep of f32.
//!
//! With `--nocapture` it prints the worst errors, as `docs/numerics.md` lists them.

use anyhow::Result;
use rayon::prelude::*;
use warpsmith::DType::{self, BF16, F16, F32};
use warpsmith::{Device, DeviceKind, Tensor, bf16, f16};
use warpsmith_check::{Case, CaseTensor, Reference, on_every_backend};

on_every_backend!(
    every_16_bit_input,
    a_sweep_of_f32,
    angles_closest_to_a_multiple_of_a_right_angle,
    arithmetic_on_16_bit_pairs,
    powers_and_angles,
    zeros_keep_their_sign,
);

const EXACT: [&str; 11] =
    ["neg", "abs", "sqr", "sqrt", "recip", "relu", "sign", "rsqrt", "floor", "ceil", "round"];
const IN_ULPS: [&str; 9] =
    ["exp", "log", "sin", "cos", "tanh", "sigmoid", "erf", "softplus", "elu"];
/// Their error is bounded beside the input, not the result.
const GATED: [&str; 3] = ["gelu", "gelu_tanh", "silu"];

fn all_values(dtype: DType) -> Vec<f64> {
    let value = |bits| {
        if dtype == F16 { f16::from_bits(bits).into() } else { bf16::from_bits(bits).into() }
    };
    (0..=u16::MAX).map(value).collect()
}

fn exact_calls() -> impl Iterator<Item = Case> {
    let with_options = [
        Case::new("leaky_relu").arg("slope", 0.1),
        Case::new("scale").arg("factor", 0.3),
        Case::new("clamp").arg("min", -0.3).arg("max", 7.0),
    ];
    let casts = DType::ALL.map(|to| Case::new("cast").arg("to", to.name()));
    EXACT.map(Case::new).into_iter().chain(with_options).chain(casts)
}

/// The spacing of the type's values at `value`.
fn ulp(value: f64, dtype: DType) -> f64 {
    let (lowest_exponent, fraction_bits) = match dtype {
        F16 => (-14, 10),
        BF16 => (-126, 7),
        _ => (-126, 23),
    };
    let exponent = (value.to_bits() >> 52 & 0x7ff) as i32 - 1023;
    2f64.powi(exponent.max(lowest_exponent) - fraction_bits)
}

/// Holds `op` to the contract, and gives its worst distance from the true value: in ulps, or for
/// the gated operations what exceeds half an ulp, in units of `|x| * 2^-24`.
fn worst_error(device: &Device, op: &str, dtype: DType, inputs: &[f64]) -> Result<f64> {
    let case = Case::new(op).values("x", dtype, [inputs.len()], inputs);
    let (result, reference) = (case.run(device)?, Reference::of(&case)?);
    case.judge(&result).map_err(|error| error.context(case.to_string()))?;
    let mut worst = 0f64;
    for (i, y) in result.download()?.values().enumerate() {
        let truth = reference.at(i).value;
        if y.is_finite() && truth.abs() >= f32::MIN_POSITIVE.into() {
            let (error, ulp) = ((y - truth).abs(), ulp(truth, dtype));
            let unit = inputs[i].abs() / f64::from(1 << 24);
            worst = worst.max(if GATED.contains(&op) {
                (error - ulp / 2.0) / unit
            } else {
                error / ulp
            });
        }
    }
    Ok(worst)
}

/// Checks every operation on each batch of inputs.
fn check_all(
    device: &Device,
    dtype: DType,
    batches: u32,
    batch: impl Fn(u32) -> Vec<f64> + Sync,
) -> Result<()> {
    let inexact = [&IN_ULPS[..], &GATED].concat();
    let errors = (0..batches).into_par_iter().map(|index| {
        let inputs = batch(index);
        for call in exact_calls() {
            call.values("x", dtype, [inputs.len()], &inputs).assert_on(device);
        }
        inexact.iter().map(|op| worst_error(device, op, dtype, &inputs)).collect()
    });
    let errors: Vec<Vec<f64>> = errors.collect::<Result<_>>()?;
    let mut report = format!("{device}, {dtype}:");
    for (index, op) in inexact.iter().enumerate() {
        let worst = errors.iter().map(|errors| errors[index]).fold(0.0, f64::max);
        report += &format!(" {op} {worst:.2}");
        let limit = if dtype == F32 { 4.0 } else { 1.0 };
        assert!(GATED.contains(op) || worst <= limit, "{report}");
    }
    println!("{report}");
    Ok(())
}

fn every_16_bit_input(device: &Device) -> Result<()> {
    [F16, BF16].into_iter().try_for_each(|dtype| check_all(device, dtype, 1, |_| all_values(dtype)))
}

/// Evenly spaced bit patterns, a prime apart. `WARPSMITH_SWEEP_STEP=1` tries every f32.
fn a_sweep_of_f32(device: &Device) -> Result<()> {
    const BATCH: u64 = 1 << 17;
    let step: u64 = match (std::env::var("WARPSMITH_SWEEP_STEP"), device.info().kind) {
        (Ok(step), _) => step.parse()?,
        (_, DeviceKind::Cuda) => 251,
        (_, DeviceKind::Cpu) => 4093,
        _ => 32749,
    };
    // Beside the extremes: where exp and sigmoid overflow, and where a formula hands over to the next.
    let edges = [f32::MAX, f32::MIN_POSITIVE, 88.72284, 87.33654, 103.97208, 0.7, 1.0, 65536.0];
    let near_edges = edges.iter().flat_map(|edge| edge.to_bits() - 64..edge.to_bits() + 64);
    let near_edges: Vec<u32> =
        near_edges.chain([0]).flat_map(|bits| [bits, bits | 1 << 31]).collect();
    check_all(device, F32, (1u64 << 32).div_ceil(step * BATCH) as u32, |index| {
        let swept = (0..BATCH).map(|i| ((u64::from(index) * BATCH + i) * step) as u32);
        swept.chain(near_edges.iter().copied()).map(|bits| f32::from_bits(bits).into()).collect()
    })
}

/// There the result is tiny, and all its digits come from the far end of π.
fn angles_closest_to_a_multiple_of_a_right_angle(device: &Device) -> Result<()> {
    let multiples =
        (1..60_000).map(|k| f64::from((f64::from(k) * std::f64::consts::FRAC_PI_2) as f32));
    let hardest = [16367173.0 * 2f64.powi(72), 16367173.0 * 2f64.powi(73), 1e10];
    let angles: Vec<f64> = multiples.chain(hardest).collect();
    for op in ["sin", "cos"] {
        assert!(worst_error(device, op, F32, &angles)? <= 4.0, "{op}");
    }
    Ok(())
}

/// A GPU adds and multiplies these two at a time, without going through f32.
fn arithmetic_on_16_bit_pairs(device: &Device) {
    let shuffles = if device.info().kind == DeviceKind::Cuda { 16 } else { 1 };
    for dtype in [F16, BF16] {
        let lhs = all_values(dtype);
        let len = shuffles * lhs.len();
        let rhs: Vec<f64> = (0..len).map(|i| lhs[i * 40_503 % 65_537 % 65_536]).collect();
        for op in ["add", "sub", "mul", "div", "maximum", "minimum"] {
            Case::new(op)
                .values("lhs", dtype, [len], &lhs)
                .values("rhs", dtype, [len], &rhs)
                .assert_on(device);
        }
    }
}

/// Bases all over the range and next to 1, with exponents that take the result all over it too.
fn powers_and_angles(device: &Device) -> Result<()> {
    let count = if device.info().kind == DeviceKind::Sim { 1 << 14 } else { 1 << 20 };
    let mut rng = fastrand::Rng::with_seed(1);
    let mut pair = |i: usize| {
        let spread = [120.0, 1.0, 0.55, 1e-4][i % 4];
        let base = f64::from((spread * (2.0 * rng.f64() - 1.0)).exp2() as f32);
        (base, (2.0 * rng.f64() - 1.0) * 127.0 / base.log2())
    };
    let (bases, exponents): (Vec<_>, Vec<_>) = (0..count).map(&mut pair).unzip();
    let powers = Case::new("pow").values("lhs", F32, [count], &bases).values(
        "rhs",
        F32,
        [count],
        &exponents,
    );
    for case in [powers, Case::new("atan2").random("lhs", F32, [count]).random("rhs", F32, [count])]
    {
        let (result, reference) = (case.run(device)?, Reference::of(&case)?);
        case.judge(&result)?;
        let truths = (0..count).map(|i| reference.at(i).value);
        let normal = truths
            .zip(result.download()?.values().collect::<Vec<_>>())
            .filter(|(truth, _)| (*truth as f32).is_normal());
        let worst =
            normal.map(|(truth, y)| (y - truth).abs() / ulp(truth, F32)).fold(0.0, f64::max);
        println!("{device}, f32: {} {worst:.2}", case.op());
        assert!(worst <= 4.0, "{case}: {worst}");
    }
    let edges = [0.0, 1e-45, 0.5, 1.0, 2.0, 3.0, 2.5, 16777215.0, 3e38, f64::INFINITY, f64::NAN];
    let edges = [edges, edges.map(|edge| -edge)].concat();
    for op in ["pow", "atan2"] {
        Case::new(op)
            .values("lhs", F32, [22, 1], &edges)
            .values("rhs", F32, [22], &edges)
            .verify(device)?;
    }
    Ok(())
}

fn zeros_keep_their_sign(device: &Device) -> Result<()> {
    let x = Tensor::from_slice(device, &[bf16::ZERO, bf16::NEG_ZERO], [2])?;
    let (zero, one) = (x.narrow(0, 0, 1)?, Tensor::full(device, [], bf16::ONE)?);
    let results = [
        x.sin(),
        x.tanh(),
        x.sqrt(),
        x.gelu(),
        x.gelu_tanh(),
        x.silu(),
        &x + &x,
        &x - &zero,
        &x * &one,
        x.minimum(&zero),
    ];
    for (index, y) in results.into_iter().enumerate() {
        let bits: Vec<u16> = y?.to_vec()?.into_iter().map(bf16::to_bits).collect();
        assert_eq!(bits, [0, 0x8000], "entry {index}");
    }
    Ok(())
}
