//! Random layers against the f64 definition.

use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;
use warpsmith::DType::{self, BF16, F16, F32};
use warpsmith::{Arch, Device, SimOptions, tuning};
use warpsmith_check::matrix::conv::layer;
use warpsmith_check::{Case, gpu_test, on_every_backend};

on_every_backend!(
    matches_the_definition_with_few_channels,
    matches_the_definition_with_many_channels,
);

/// The options of one spatial axis.
#[derive(Clone, Copy, Debug)]
struct Axis {
    size: usize,
    taps: usize,
    stride: usize,
    padding: usize,
    dilation: usize,
    output_padding: usize,
}

fn axis(sizes: Range<usize>, taps: usize, stride: usize) -> impl Strategy<Value = Axis> {
    let dilation = prop_oneof![3 => Just(1), 2 => 2..5usize];
    (sizes, 1..=taps, 1..=stride, 0..7usize, dilation, 0..8usize).prop_map(
        |(size, taps, stride, padding, dilation, extra)| Axis {
            size,
            taps,
            stride,
            padding,
            dilation,
            output_padding: extra % stride.max(dilation),
        },
    )
}

/// Stores `name` contiguously, with its channels last, with gaps and an offset, or reversed.
fn with_layout(case: Case, name: &str, dtype: DType, shape: &[usize], layout: usize) -> Case {
    let mut order: Vec<_> = (0..shape.len()).collect();
    match layout {
        1 => order[1..].rotate_left(1),
        3 => order.reverse(),
        _ => {}
    }
    let gap = usize::from(layout == 2);
    let (mut strides, mut stride) = (vec![0; shape.len()], 1 + gap);
    for &axis in order.iter().rev() {
        strides[axis] = stride;
        stride = stride * shape[axis] + gap;
    }
    case.strided(name, dtype, shape, strides, gap)
}

prop_compose! {
    /// Any convolution whose groups have `channels` on each side. Some have no output, and are refused.
    fn convolution(channels: Range<usize>, length: usize)(
        (op, axes) in prop_oneof![
            axis(1..2 * length, 9, 4).prop_map(|axis| ("conv1d", vec![axis])),
            (axis(1..16, 4, 3), axis(1..20, 4, 3)).prop_map(|(y, x)| ("conv2d", vec![y, x])),
            (axis(1..16, 4, 1), axis(1..20, 4, 1)).prop_map(|(y, x)| ("conv2d", vec![y, x])),
            axis(1..length, 12, 8).prop_map(|axis| ("conv_transpose", vec![axis])),
            (axis(1..12, 4, 3), axis(1..14, 4, 3)).prop_map(|(y, x)| ("conv_transpose", vec![y, x])),
        ],
        (dtype, weight_dtype, precision) in prop::sample::select(&[
            (F32, F32, "full"), (F32, F32, "tf32"), (F32, F32, "split"), (F16, F16, "full"), (BF16, BF16, "full"),
            (F32, F16, "full"), (F32, BF16, "tf32"),
        ][..]),
        (images, groups, inputs, outputs) in (1..3usize, 1..3usize, channels.clone(), channels),
        layouts in [0..4usize, 0..4],
        [bias, residual, leaky, snakes, channels_last, packed] in any::<[bool; 6]>(),
        activation in prop::option::of(prop::sample::select(&["relu", "silu", "tanh", "snake"][..])),
        then in prop::option::of(prop::sample::select(&["relu", "leaky_relu", "gelu"][..])),
        seed in any::<u64>(),
    ) -> Case {
        let each = |of: fn(&Axis) -> usize| axes.iter().map(of).collect::<Vec<_>>();
        let all_outputs = groups * outputs;
        let channels = if op != "conv_transpose" { [all_outputs, inputs] } else { [groups * inputs, outputs] };
        let mut case = Case::new(op).seed(seed).sampled(1500)
            .arg("stride", each(|axis| axis.stride))
            .arg("padding", each(|axis| axis.padding))
            .arg("dilation", each(|axis| axis.dilation))
            .arg("groups", groups)
            .arg("precision", precision)
            .arg("channels_last", channels_last)
            .arg("packed", packed)
            .arg("activation", activation)
            .arg("then", then)
            .arg("input_slope", leaky.then_some(0.2));
        let x = [vec![images, groups * inputs], each(|axis| axis.size)].concat();
        case = with_layout(case, "x", dtype, &x, layouts[0]);
        case = with_layout(case, "weight", weight_dtype, &[&channels[..], &each(|axis| axis.taps)].concat(), layouts[1]);
        if op == "conv_transpose" {
            case = case.arg("output_padding", each(|axis| axis.output_padding));
        }
        if bias {
            case = case.strided("bias", dtype, [all_outputs], [layouts[0]], 1);
        }
        if residual {
            let per_channel = case.clone().random("residual", dtype, [vec![all_outputs], each(|_| 1)].concat());
            case = match warpsmith_check::Reference::of(&case) {
                Ok(output) if layouts[1] > 0 => with_layout(case, "residual", dtype, output.shape(), layouts[1] - 1),
                _ => per_channel,
            };
            case = case.arg("output_scale", -0.75);
        }
        if snakes && !leaky {
            let parameters = if residual { F32 } else { dtype };
            case = case.strided("input_alpha", parameters, [groups * inputs], [layouts[1]], 1);
            case = case.random("input_inv_beta", parameters, [vec![groups * inputs], each(|_| 1)].concat());
        }
        if activation == Some("snake") {
            let parameters = if bias { F32 } else { dtype };
            case = case.random("alpha", parameters, [all_outputs]).random("inv_beta", parameters, [1]);
        }
        case
    }
}

prop_compose! {
    /// Layers as models have them: in whole vectors more often than not, and in the same layout throughout.
    fn model_layer()(
        (op, size, taps, stride) in prop_oneof![
            (1..700usize, 1..12usize, 1..3usize).prop_map(|(x, taps, stride)| ("conv1d", vec![x], taps, stride)),
            (1..9usize, 1..40usize, 1..4usize, 1..3usize).prop_map(|(y, x, taps, stride)| ("conv2d", vec![y, x], taps, stride)),
            (2..5usize, 96..200usize).prop_map(|(y, x)| ("conv2d", vec![y, x], 3, 1)),
            (1..300usize, 0..4u32).prop_map(|(x, power)| ("conv_transpose", vec![x], 2 << power, 1 << power)),
            (1..5usize, 1..120usize, 2..5usize).prop_map(|(y, x, taps)| ("conv_transpose", vec![y, x], taps, 2)),
        ],
        (dtype, precision) in prop::sample::select(&[(F32, "tf32"), (F32, "split"), (F16, "full"), (BF16, "full")][..]),
        [inputs, outputs] in [prop::sample::select(&[3, 8, 24, 48, 80, 144][..]), prop::sample::select(&[3, 16, 36, 64, 136][..])],
        [images, groups, dilation] in [1..3usize, 1..3, 1..3],
        (grain, padding) in (prop::sample::select(&[1, 2, 4, 4][..]), 0..4usize),
        [is_last, residual, relu] in any::<[bool; 3]>(),
        on_input in 0..5,
        seed in any::<u64>(),
    ) -> Case {
        let size = Vec::from_iter(size.iter().map(|size| size.next_multiple_of(grain)));
        let (x, kernel) = ([&[images, groups * inputs], &size[..]].concat(), vec![taps; size.len()]);
        let dilation = if op == "conv_transpose" { 1 } else { dilation };
        let mut case = with_layout(layer(op, dtype, &x, groups * outputs, &kernel, groups), "x", dtype, &x, is_last.into())
            .seed(seed).sampled(3000)
            .arg("stride", stride)
            .arg("padding", if padding == 3 { 0 } else if op == "conv_transpose" { (taps - stride).div_ceil(2) } else { taps / 2 * dilation })
            .arg("dilation", dilation)
            .arg("precision", precision)
            .arg("channels_last", is_last)
            .arg("packed", true)
            .arg("then", relu.then_some("relu"))
            .arg("input_slope", (on_input == 0).then_some(0.2));
        if on_input == 1 {
            case = case.random("input_alpha", F32, [groups * inputs]).random("input_inv_beta", F32, [groups * inputs]);
        }
        match warpsmith_check::Reference::of(&case) {
            Ok(output) if residual => with_layout(case.clone(), "residual", dtype, output.shape(), is_last.into()),
            _ => case,
        }
    }
}

prop_compose! {
    /// Depthwise layers, small groups and few outputs, with all that can be fused.
    fn stencil_layer()(
        (op, size, taps) in prop_oneof![
            (1..300usize, 1..12usize).prop_map(|(x, taps)| ("conv1d", vec![x], vec![taps])),
            (1..20usize, 1..40usize, 1..5usize, 1..4usize).prop_map(|(y, x, down, across)| ("conv2d", vec![y, x], vec![down, across])),
            (1..9usize, 1..20usize, 3..20usize).prop_map(|(y, x, across)| ("conv2d", vec![y, x], vec![2, across])),
        ],
        (dtype, weight_dtype) in prop::sample::select(&[(F32, F32), (F16, F16), (BF16, BF16), (F32, BF16)][..]),
        [groups, inputs, outputs] in prop::sample::select(&[
            [1, 1, 1], [5, 1, 1], [8, 1, 1], [36, 1, 1], [6, 1, 3], [3, 4, 4], [5, 8, 8], [2, 8, 6], [1, 3, 20],
            [1, 150, 1], [2, 44, 2], [1, 41, 3],
        ][..]),
        (images, grain, is_same) in (1..3usize, prop::sample::select(&[1, 4, 4][..]), prop::bool::weighted(0.7)),
        (stride, dilation, padding) in (prop::sample::select(&[[1, 1], [1, 1], [2, 2], [3, 4]][..]), 1..3usize, 0..6usize),
        (layout, is_last, residuals, on_input) in (0..3usize, any::<bool>(), 0..3usize, 0..5),
        activation in prop::option::of(prop::sample::select(&["relu", "silu", "snake"][..])),
        then in prop::sample::select(&[None, None, Some("relu"), Some("gelu")][..]),
        seed in any::<u64>(),
    ) -> Case {
        let (axes, [all_inputs, all_outputs]) = (2 - size.len().., [inputs, outputs].map(|each| groups * each));
        let x = Vec::from_iter([images, all_inputs].into_iter().chain(size.iter().map(|size| size.next_multiple_of(grain))));
        let case = layer(op, dtype, &x, all_outputs, &taps, groups).seed(seed).sampled(3000);
        let mut case = with_layout(case, "x", dtype, &x, layout)
            .random("weight", weight_dtype, [&[all_outputs, inputs], &taps[..]].concat())
            .arg("stride", &stride[axes.clone()])
            .arg("dilation", &[dilation, 1][axes])
            .arg("padding", Vec::from_iter(taps.iter().map(|taps| if is_same { taps / 2 } else { padding })))
            .arg("channels_last", is_last)
            .arg("activation", activation)
            .arg("then", then)
            .arg("input_slope", (on_input == 0).then_some(0.2));
        if on_input == 1 {
            case = case.random("input_alpha", F32, [all_inputs]).random("input_inv_beta", F32, [all_inputs]);
        }
        if activation == Some("snake") {
            case = case.random("alpha", dtype, [all_outputs]).random("inv_beta", dtype, [all_outputs]);
        }
        let Ok(output) = warpsmith_check::Reference::of(&case) else { return case };
        let names = ["residual", "second_residual"].into_iter().take(residuals);
        names.fold(case.arg("output_scale", 0.5), |case, name| with_layout(case, name, dtype, output.shape(), is_last.into()))
    }
}

prop_compose! {
    /// Layers whose every phase has one tap, mostly on planes that are whole panels.
    fn pointwise_layer()(
        (op, stride) in prop::sample::select(&[("conv2d", 1), ("conv_transpose", 2), ("conv_transpose", 3)][..]),
        size in prop::sample::select(&[[8, 8], [4, 48], [1, 200], [6, 12], [20, 32]][..]),
        [images, groups] in [1..4usize, 1..3],
        [inputs, outputs] in [prop::sample::select(&[56, 64, 192][..]), prop::sample::select(&[24, 64, 136, 256][..])],
        (dtype, seed) in (prop::sample::select(&[F16, BF16][..]), any::<u64>()),
    ) -> Case {
        let x = [images, groups * inputs, size[0], size[1]];
        layer(op, dtype, &x, groups * outputs, &[stride; 2], groups).seed(seed).sampled(3000).arg("stride", stride)
    }
}

prop_compose! {
    /// Narrow filters along aligned signals of halves, with all that can be fused into whole vectors.
    fn signal_layer()(
        (octets, taps, dilation) in (1..80usize, 1..9usize, prop::sample::select(&[1, 1, 2, 3, 12][..])),
        [inputs, outputs] in [prop::sample::select(&[24, 32, 56, 96][..]), prop::sample::select(&[1, 16, 37, 72][..])],
        [images, groups] in [1..3usize, 1..3],
        (padding, residuals) in (prop::option::of(0..20usize), 0..3usize),
        [is_packed, is_rectified, is_scaled, is_shared] in any::<[bool; 4]>(),
        activation in prop::option::of(prop::sample::select(&["relu", "gelu", "tanh"][..])),
        then in prop::option::of(Just("relu")),
        (dtype, seed) in (prop::sample::select(&[F16, BF16][..]), any::<u64>()),
    ) -> Case {
        let (output, reach) = ([images, groups * outputs, 8 * octets], (taps - 1) * dilation);
        let padding = padding.filter(|padding| 2 * padding < 8 * octets + reach && (reach + 2 * padding) % 4 == 0);
        let length = padding.map_or(output[2], |padding| output[2] + reach - 2 * padding);
        let case = layer("conv1d", dtype, &[images, groups * inputs, length], output[1], &[taps], groups)
            .seed(seed).sampled(3000)
            .arg("padding", padding.map_or(json!("same"), |padding| json!(padding)))
            .arg("dilation", dilation)
            .arg("packed", is_packed)
            .arg("input_slope", is_rectified.then_some(0.2))
            .arg("activation", activation)
            .arg("output_scale", is_scaled.then_some(0.3))
            .arg("then", then);
        let shapes = [("residual", &output[..]), ("second_residual", &output[2 * usize::from(is_shared)..])];
        shapes.into_iter().take(residuals).fold(case, |case, (name, shape)| case.random(name, dtype, shape))
    }
}

fn runner(cases: u32) -> TestRunner {
    let config = Config {
        cases,
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(1),
        ..Config::default()
    };
    TestRunner::new(config)
}

/// Runs each layer by one of the plans that have `word` in their names, whichever the planner would choose.
fn any_plan_matches_the_definition(
    device: &Device,
    word: &str,
    layers: impl Strategy<Value = Case>,
    cases: u32,
) {
    let gpu = tuning::limits(device).unwrap();
    let result = runner(cases).run(&(layers, any::<prop::sample::Index>()), |(case, choice)| {
        prop_assume!(warpsmith_check::Reference::of(&case).is_ok());
        let mut plans = case.by_each_plan(&gpu);
        plans.retain(|(_, case)| case.to_string().contains(word));
        prop_assume!(!plans.is_empty());
        let (_, case) = choice.get(&plans);
        case.check(device)
            .map(drop)
            .map_err(|error| TestCaseError::fail(format!("{case}: {error:#}")))
    });
    result.unwrap();
}

#[test]
fn any_plan_of_hoppers_kernel_matches_in_the_simulator() {
    let device = Device::sim_with(Arch::Sm90a, SimOptions::new().multiprocessors(2));
    any_plan_matches_the_definition(&device, "wgmma", model_layer(), 150);
    any_plan_matches_the_definition(&device, "wgmma", convolution(1..72, 150), 150);
    any_plan_matches_the_definition(&device, "Panels", pointwise_layer(), 40);
}

#[test]
fn any_tiling_of_the_stencil_matches_in_the_simulator() {
    any_plan_matches_the_definition(&Device::sim(Arch::Sm80), "stencil", stencil_layer(), 400);
}

#[test]
fn any_block_of_the_resident_kernel_matches_in_the_simulator() {
    for arch in [Arch::Sm80, Arch::Sm90a] {
        any_plan_matches_the_definition(&Device::sim(arch), "resident", signal_layer(), 100);
    }
}

gpu_test! {
    fn any_block_of_the_resident_kernel_matches_on_this_gpu() {
        let device = Device::cuda(0).unwrap();
        if tuning::limits(&device).unwrap().arch >= Arch::Sm80 {
            any_plan_matches_the_definition(&device, "resident", signal_layer(), 600);
        }
    }
}

gpu_test! {
    fn any_tiling_of_the_stencil_matches_on_this_gpu() {
        any_plan_matches_the_definition(&Device::cuda(0).unwrap(), "stencil", stencil_layer(), 600);
    }
}

gpu_test! {
    fn any_plan_of_hoppers_kernel_matches_on_this_gpu() {
        let device = Device::cuda(0).unwrap();
        if tuning::limits(&device).unwrap().arch == Arch::Sm90a {
            any_plan_matches_the_definition(&device, "wgmma", model_layer(), 400);
            any_plan_matches_the_definition(&device, "wgmma", convolution(1..72, 150), 200);
            any_plan_matches_the_definition(&device, "Panels", pointwise_layer(), 100);
        }
    }
}

fn matches_the_definition(device: &Device, channels: Range<usize>, length: usize, cases: u32) {
    let result = runner(cases).run(&convolution(channels, length), |case| {
        case.check(device).map(drop).map_err(|error| TestCaseError::fail(format!("{error:#}")))
    });
    result.unwrap();
}

fn matches_the_definition_with_few_channels(device: &Device) {
    matches_the_definition(device, 1..6, 150, 100);
    matches_the_definition(device, 1..3, 3000, 80);
    matches_the_definition(device, 1..2, 20, 150);
}

fn matches_the_definition_with_many_channels(device: &Device) {
    matches_the_definition(device, 6..72, 150, 80);
}
