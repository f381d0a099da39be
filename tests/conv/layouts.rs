//! Alignments, planes, destination views and packed weights.

use warpsmith::DType::{BF16, F16, F32};
use warpsmith::{
    Activation, Arch, Conv1d, ConvTranspose, Device, PackedWeight, Result, Tensor, bf16, f16,
};
use warpsmith_check::matrix::conv::layer;
use warpsmith_check::on_every_backend;

use crate::assert_by_each_loader;

on_every_backend!(
    wide_layers_match_at_every_alignment,
    vector_accesses_match_at_every_offset,
    strided_images_match_in_every_plane,
    pointwise_layers_match_with_their_channels_last,
    small_layers_are_rectified_after_their_residual,
    pointwise_layers_and_tiny_ones_pack_nothing,
    deep_filters_on_a_few_pixels_match,
    writes_only_the_destination_view,
    one_packed_weight_serves_every_input,
);

/// On Hopper, a tile that is contiguous in the output leaves by bulk copies, with ragged ends.
fn wide_layers_match_at_every_alignment(device: &Device) {
    for padding in 0..8usize {
        let (stride, dtype) = (1 << (padding % 4), [F16, BF16][padding / 4]);
        let case =
            layer("conv_transpose", dtype, &[2, 48, 300 + padding], 136 / stride, &[2 * stride], 1);
        case.arg("stride", stride)
            .arg("padding", padding)
            .arg("output_padding", stride - 1)
            .sampled(20_000)
            .assert_on(device);
    }
    for width in [8, 24, 32, 70] {
        let case = layer("conv_transpose", F16, &[2, 64, 512 / width, width], 36, &[2, 2], 1);
        case.arg("stride", 2).sampled(20_000).assert_on(device);
    }
}

/// Rows of even length are read in pairs and written in quads, whichever point a window starts at.
fn vector_accesses_match_at_every_offset(device: &Device) {
    let filters = [(1, 1), (2, 1), (3, 1), (3, 4), (4, 3), (9, 1), (41, 1)];
    for (index, (taps, dilation)) in filters.into_iter().enumerate() {
        let (dtype, outputs) = ([F16, BF16][index % 2], [16, 37, 70][index % 3]);
        for padding in 0..4 {
            for (op, stride) in [("conv1d", 1), ("conv_transpose", 1), ("conv_transpose", 2)] {
                let case =
                    layer(op, dtype, &[2, 16 + 32 * (padding % 2), 260], outputs, &[taps], 1);
                let case =
                    case.arg("stride", stride).arg("padding", padding).arg("dilation", dilation);
                case.arg("input_slope", 0.25).sampled(6_000).assert_on(device);
            }
        }
    }
    for (width, taps, padding) in [(6, 3, 1), (8, 1, 0), (10, 3, 0), (12, 5, 2), (16, 2, 1)] {
        let case = layer("conv_transpose", F16, &[2, 32, 9, width], 20, &[taps, taps], 1);
        case.arg("padding", padding).assert_on(device);
    }
}

/// Each filter falls into planes in another way.
fn strided_images_match_in_every_plane(device: &Device) {
    let filters = [
        ([3, 3], [2, 2], [1, 1], 1),
        ([1, 1], [2, 2], [1, 1], 0),
        ([4, 4], [4, 4], [1, 1], 0),
        ([5, 3], [3, 1], [1, 1], 1),
        ([3, 5], [1, 2], [2, 1], 2),
        ([3, 4], [2, 4], [2, 6], 3),
        ([2, 3], [3, 2], [2, 3], 0),
    ];
    for ((kernel, stride, dilation, padding), dtype) in
        filters.into_iter().zip([F16, BF16, F32].into_iter().cycle())
    {
        let case = layer("conv2d", dtype, &[2, 32, 17, 22], 72, &kernel, 1).arg("packed", true);
        let case = case.arg("stride", stride).arg("dilation", dilation).arg("padding", padding);
        assert_by_each_loader(&case.sampled(2000), device);
    }
}

/// Those with whole vectors of channels are matmuls.
fn pointwise_layers_match_with_their_channels_last(device: &Device) {
    for (dtype, inputs, outputs) in [(F16, 64, 72), (BF16, 520, 8), (F16, 12, 16), (BF16, 16, 12)] {
        let case = layer("conv2d", dtype, &[2, inputs, 5, 7], outputs, &[1, 1], 1)
            .permuted("x", dtype, [2, 5, 7, inputs], [0, 3, 1, 2])
            .arg("channels_last", true)
            .arg("activation", "relu");
        let summed = case.clone().permuted("residual", dtype, [2, 5, 7, outputs], [0, 3, 1, 2]);
        let broadcast = case.clone().random("residual", dtype, [outputs, 1, 1]);
        [case, summed, broadcast].iter().for_each(|case| case.assert_on(device));
    }
}

/// On Hopper they are matmuls of their patches.
fn deep_filters_on_a_few_pixels_match(device: &Device) {
    let square = |x: &[usize]| layer("conv2d", F16, x, 24, &[3, 3], 1);
    let last = || square(&[2, 464, 5, 4]).permuted("x", F16, [2, 5, 4, 464], [0, 3, 1, 2]);
    let cases = [
        last().arg("padding", 1).arg("activation", "relu").permuted(
            "residual",
            F16,
            [2, 5, 4, 24],
            [0, 3, 1, 2],
        ),
        last().arg("padding", [0, 3]).arg("stride", [3, 2]).arg("dilation", [1, 2]),
        square(&[464, 3, 3]),
        layer("conv1d", BF16, &[3, 600, 9], 8, &[7], 1).arg("padding", 3).arg("stride", 2),
    ];
    cases.into_iter().for_each(|case| case.arg("channels_last", true).assert_on(device));
}

/// On Hopper they are matmuls of one wave, in which a cluster divides a long depth.
fn small_layers_are_rectified_after_their_residual(device: &Device) {
    for (dtype, [inputs, outputs], side, taps, activation) in [
        (F16, [64, 256], 14, 1, None),
        (BF16, [2048, 72], 9, 1, Some("gelu")),
        (F16, [8, 8], 1, 1, None),
        (BF16, [256, 64], 7, 3, None),
    ] {
        let mut case = layer("conv2d", dtype, &[1, inputs, side, side], outputs, &[taps, taps], 1)
            .permuted("x", dtype, [1, side, side, inputs], [0, 3, 1, 2])
            .permuted("residual", dtype, [1, side, side, outputs], [0, 3, 1, 2])
            .arg("padding", taps / 2)
            .arg("channels_last", true);
        if let Some(name) = activation {
            case = case.arg("activation", name);
        }
        case.arg("then", "relu").assert_on(device);
    }
}

fn pointwise_layers_and_tiny_ones_pack_nothing(device: &Device) -> Result<()> {
    let launches = |conv: Conv1d<f16>| {
        let before = device.launch_count();
        conv.run().map(|_| device.launch_count() - before)
    };
    let (info, ones) = (device.info(), |shape: [usize; 3]| Tensor::full(device, shape, f16::ONE));
    if info.arch.is_some() {
        assert_eq!(launches(Conv1d::new(&ones([1, 32, 32])?, &ones([32, 32, 3])?))?, 1);
    }
    if info.arch == Some(Arch::Sm90a) {
        let x = ones([1, 96, 128 * info.multiprocessors as usize])?;
        let unit = Conv1d::new(&x, &ones([96, 96, 1])?).residual(&x).then(Activation::Relu);
        assert_eq!(launches(unit)?, 1);
        let few = ones([1, 49, 512])?.transpose(1, 2)?;
        let unit = Conv1d::new(&few, &ones([512, 512, 1])?).residual(&few).then(Activation::Relu);
        assert_eq!(launches(unit.channels_last())?, 1);
    }
    Ok(())
}

fn writes_only_the_destination_view(device: &Device) {
    let check = |channels: usize| -> Result<()> {
        let x = Tensor::<f16>::randn(device, [2, channels, 75], 1)?;
        let weight = Tensor::<f16>::randn(device, [channels, channels, 4], 2)?;
        let conv = ConvTranspose::new(&x, &weight).stride(2).padding(1);
        let guard = f16::from_f32(7.0);
        let mut whole = Tensor::full(device, [2, channels + 2, 153], guard)?;
        conv.run_into(&mut whole.narrow_mut(1, 1, channels)?.narrow(2, 1, 150)?)?;
        let padded = conv.run()?.pad(&[[1, 1], [1, 2]], guard)?;
        assert_eq!(whole.to_vec()?, padded.to_vec()?);

        let last = conv.channels_last().run()?;
        assert_eq!(last.strides(), [150 * channels, 1, channels]);
        Ok(())
    };
    [1, 3, 24].into_iter().try_for_each(check).unwrap();
}

fn one_packed_weight_serves_every_input(device: &Device) {
    let weight = Tensor::from_slice(device, &vec![bf16::ONE; 32 * 16 * 4], [32, 16, 4]).unwrap();
    let packed = PackedWeight::<f32>::conv_transpose(&weight).stride(2).pack().unwrap();
    for (images, length, padding) in [(1, 2, 2), (3, 50, 2), (1, 400, 7)] {
        let x = Tensor::full(device, [images, 32, length + padding], 0.5f32).unwrap();
        let y = ConvTranspose::new(&x, &packed).padding(padding).run().unwrap();
        assert_eq!(y.to_vec().unwrap(), vec![32.0; images * 16 * (2 * length + 2)]);
    }
}
