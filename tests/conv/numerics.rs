//! Infinities, NaN, and the accuracy of `Precision::Split`.

use warpsmith::DType::{BF16, F16, F32};
use warpsmith::{Arch, Conv1d, ConvTranspose, Device, Precision, Result, Tensor};
use warpsmith_check::matrix::conv::layer;
use warpsmith_check::on_every_backend;

on_every_backend!(
    split_precision_keeps_infinities_and_range,
    non_finite_inputs_reach_only_their_outputs,
    a_non_finite_weight_stays_in_its_channel,
    depthwise_planes_keep_infinities_out_of_the_padding,
);

fn split_precision_keeps_infinities_and_range(device: &Device) -> Result<()> {
    let values = [f32::INFINITY, f32::NEG_INFINITY, f32::MAX, 1e-30, 1.0 / 3.0, 0.0];
    let mut x = Tensor::<f32>::zeros(device, [16, 64])?;
    let special = Tensor::from_slice(device, &[&values[..], &[f32::NAN]].concat(), [7])?;
    x.select_mut(0, 5)?.narrow(0, 0, 7)?.copy_from(&special)?;
    let weight = Tensor::full(device, [16, 16, 1], -0.5f32)?;
    let y = Conv1d::new(&x, &weight).precision(Precision::Split).run()?.to_vec()?;
    for (found, x) in y.iter().zip(values) {
        assert!(
            approx::relative_eq!(*found, -0.5 * x, epsilon = 0.0, max_relative = 2f32.powi(-21)),
            "{x} gives {found}"
        );
    }
    assert!(y[6].is_nan());
    Ok(())
}

/// Left to the tensor cores, which truncate, it would come out low by hundreds of ulps.
#[test]
fn split_precision_does_not_lose_a_long_sum_of_one_sign() -> Result<()> {
    let device = &Device::sim(Arch::Sm90a);
    let x = Tensor::<f32>::randn(device, [512, 16], 1)?.abs()?;
    let weight = Tensor::<f32>::randn(device, [16, 512, 9], 2)?.abs()?;
    let conv = Conv1d::new(&x, &weight).precision(Precision::Split);
    let (found, x, weight) = (conv.run()?.to_vec()?, x.to_vec()?, weight.to_vec()?);
    for (index, found) in found.into_iter().enumerate() {
        let term = |k: usize| {
            f64::from(weight[index / 8 * 4608 + k]) * f64::from(x[k / 9 * 16 + index % 8 + k % 9])
        };
        let exact: f64 = (0..4608).map(term).sum();
        assert!((f64::from(found) / exact - 1.0).abs() < 2e-6, "{found} for {exact}");
    }
    let launched = warpsmith_device::sim::launched_kernels();
    assert!(launched.iter().any(|(name, _)| name.starts_with("conv_split")));
    Ok(())
}

/// A GEMM that filled a short phase or line with zero weights would spread them further.
fn non_finite_inputs_reach_only_their_outputs(device: &Device) {
    for (op, dtype) in [("conv_transpose", F32), ("conv_transpose", BF16), ("conv1d", F16)] {
        let mut x = vec![1.0; 32 * 200];
        (x[50], x[31 * 200 + 121]) = (f64::NAN, f64::INFINITY);
        let case =
            layer(op, dtype, &[1, 32, 200], 32, &[3], 1).values("x", dtype, [1, 32, 200], &x);
        case.arg("stride", 2).assert_on(device);
    }
}

/// Where its tap meets an input the output is as defined. Where it meets the padding, or lies beyond
/// the input of a transposed convolution, the output is what it would be without that tap; or NaN,
/// unless the layer is depthwise.
fn a_non_finite_weight_stays_in_its_channel(device: &Device) -> Result<()> {
    const SPOILED: usize = 2;
    // A GEMM, the direct kernel, the depthwise one, and the direct kernel on a depthwise layer.
    for (channels, groups, len) in [(16, 1, 1100), (4, 2, 1100), (3, 3, 5000), (3, 3, 40)] {
        let (each, x) = (channels / groups, Tensor::full(device, [channels, len], 1.0f32)?);
        for (is_forward, spoiler) in
            [(true, f32::INFINITY), (false, f32::NEG_INFINITY), (false, f32::NAN)]
        {
            let convolve = |first_tap: f32| {
                let mut weights = vec![1.0; channels * each * 3];
                let row = if is_forward {
                    SPOILED * each
                } else {
                    SPOILED / each * each * each + SPOILED % each
                };
                weights[3 * row] = first_tap;
                let weight = Tensor::from_slice(device, &weights, [channels, each, 3])?;
                match is_forward {
                    true => Conv1d::new(&x, &weight).groups(groups).padding(1).run(),
                    false => ConvTranspose::new(&x, &weight).groups(groups).stride(2).run(),
                }?
                .to_vec()
            };
            let (spoiled, without) = (convolve(spoiler)?, convolve(0.0)?);
            let width = spoiled.len() / channels;
            for (index, (&y, &finite)) in spoiled.iter().zip(&without).enumerate() {
                let at = index % width;
                let has_tap = index / width == SPOILED && (is_forward || at % 2 == 0);
                let meets_input = if is_forward { at > 0 } else { at / 2 < len };
                let holds = match (has_tap, meets_input) {
                    (false, _) => y == finite,
                    (true, true) => y == spoiler || (y.is_nan() && spoiler.is_nan()),
                    (true, false) => y == finite || (y.is_nan() && each > 1),
                };
                assert!(
                    holds,
                    "{channels} channels, {spoiler} in the weight: output {index} is {y}"
                );
            }
        }
    }
    Ok(())
}

/// The filters are shorter and longer than the piece of one that a thread takes at a time.
fn depthwise_planes_keep_infinities_out_of_the_padding(device: &Device) {
    for (taps, stride) in [(2, 1), (3, 1), (5, 1), (9, 1), (3, 2), (7, 2)] {
        let (x, weight) = ([1, 2, 21, 6], [2, 1, taps, 3]);
        let case = layer("conv2d", F16, &x, 2, &[taps, 3], 2)
            .arg("padding", [taps / 2, 1])
            .arg("stride", stride);
        let with_infinity = |len: usize, at: usize| {
            Vec::from_iter((0..len).map(|i| if i == at { f64::INFINITY } else { 0.5 }))
        };
        case.clone().values("weight", F16, weight, &with_infinity(6 * taps, 0)).assert_on(device);
        case.values("x", F16, x, &with_infinity(252, 100)).assert_on(device);
    }
}
