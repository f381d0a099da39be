//! Snake on the input, a bias that is loaded early, and an activation at the end.

use warpsmith::DType::{BF16, F16, F32};
use warpsmith::{Activation, Conv1d, Device, Graph, PackedWeight, Result, Tensor, f16, tuning};
use warpsmith_check::matrix::conv::layer;
use warpsmith_check::{Case, on_every_backend};

use crate::assert_by_each_loader;

on_every_backend!(
    an_activation_follows_the_residuals_and_the_scale,
    every_way_out_ends_with_an_activation,
    every_loader_applies_snake,
    snake_leaves_the_padding_zero,
    a_bias_that_a_graph_writes_is_waited_for,
);

fn an_activation_follows_the_residuals_and_the_scale(device: &Device) -> Result<()> {
    let x = Tensor::from_slice(device, &[1.0f32, -4.0, 3.0, f32::NAN], [1, 4])?;
    let weight = Tensor::full(device, [1, 1, 1], 2.0f32)?;
    let block =
        Conv1d::new(&x, &weight).activation(Activation::Relu).residual(&x).output_scale(-0.5);
    for (then, expected) in
        [(Activation::Relu, [0.0, 2.0, 0.0]), (Activation::LeakyRelu(0.5), [-0.75, 2.0, -2.25])]
    {
        let y = block.clone().then(then).run()?.to_vec()?;
        assert_eq!((&y[..3], y[3].is_nan()), (&expected[..], true));
    }
    Ok(())
}

/// Without it, these leave by bulk copies, in quads, in vectors of channels, and from the depthwise kernel.
fn every_way_out_ends_with_an_activation(device: &Device) {
    for then in ["relu", "gelu"] {
        let wide =
            layer("conv1d", BF16, &[1, 32, 264], 72, &[1], 1).arg("then", then).sampled(2000);
        assert_by_each_loader(&wide, device);
        assert_by_each_loader(&wide.arg("channels_last", true), device);
        layer("conv1d", F16, &[1, 2, 1100], 2, &[3], 2).arg("then", then).assert_on(device);
    }
}

fn every_loader_applies_snake(device: &Device) {
    let snaking = |case: Case, dtype, channels: usize| {
        case.random("input_alpha", dtype, [channels]).random("input_inv_beta", dtype, [channels])
    };
    for (dtype, parameters, tf32) in [(F16, F16, false), (BF16, F32, false), (F32, F32, true)] {
        // Each group ends in part of a chunk.
        let case = layer("conv_transpose", dtype, &[1, 54, 140], 80, &[4], 2).arg("tf32", tf32);
        let case = case.arg("stride", 2).arg("packed", true).sampled(2000);
        assert_by_each_loader(&snaking(case, parameters, 54), device);
    }
    let in_parts = layer("conv1d", F16, &[1, 272, 2], 400, &[3], 2).arg("padding", 1);
    snaking(in_parts, F32, 272).assert_on(device);
    snaking(layer("conv1d", F32, &[2, 0, 5], 4, &[3], 1), F32, 0).assert_on(device);
}

/// With an infinite `inv_beta`, Snake of zero is NaN.
fn snake_leaves_the_padding_zero(device: &Device) -> Result<()> {
    for channels in [1, 32] {
        let x = Tensor::full(device, [channels, 64], f16::ONE)?;
        let weight = Tensor::full(device, [channels, channels, 1], f16::ONE)?;
        let parameter = |value: f32| Tensor::full(device, [1], value);
        let conv =
            Conv1d::new(&x, &weight).input_snake(&parameter(1.0)?, &parameter(f32::INFINITY)?);
        let y = conv.padding(1).run()?.select(0, 0)?.to_vec()?;
        assert_eq!([y[0], y[1], y[65]], [f16::ZERO, f16::INFINITY, f16::ZERO]);
    }
    Ok(())
}

fn a_bias_that_a_graph_writes_is_waited_for(device: &Device) -> Result<()> {
    let ones = |shape: &[usize]| Tensor::full(device, shape, f16::ONE);
    let (x, bias) = (ones(&[32, 64])?, ones(&[32])?);
    let weight = PackedWeight::conv1d(&ones(&[32, 32, 3])?).pack()?;
    let layer = |bias: &Tensor<f16>| Conv1d::new(&x, &weight).padding(1).bias(bias);
    let plans =
        tuning::limits(device).map_or(Ok(Vec::new()), |gpu| layer(&bias).candidates(&gpu))?;
    for plan in
        plans.iter().filter(|plan| plan.kernel().contains("resident")).map(Some).chain([None])
    {
        let mut graph = Graph::capture(device, || {
            plan.inspect(|plan| plan.impose());
            layer(&layer(&bias).run()?.select(1, 5)?).run()
        })?;
        graph.replay()?;
        assert_eq!(graph.outputs()?.select(1, 5)?.to_vec()?, [f16::from_f32(193.0); 32]);
    }
    Ok(())
}
