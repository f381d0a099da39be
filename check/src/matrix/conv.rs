//! The matrix's cases for convolutions.

use warpsmith::DType::{self, BF16, F16, F32};

use crate::Case;

/// The input's type and the precision: each way to multiply.
const ARITHMETIC: [(DType, &str); 4] =
    [(F32, "full"), (F32, "tf32"), (F16, "full"), (BF16, "full")];

const SIMULATED_MULTIPROCESSORS: usize = 4;

/// A convolution with a bias, of random values.
pub fn layer(
    op: &str,
    dtype: DType,
    x: &[usize],
    outputs: usize,
    kernel: &[usize],
    groups: usize,
) -> Case {
    let inputs = x[x.len() - kernel.len() - 1];
    let channels = if op != "conv_transpose" {
        [outputs, inputs / groups]
    } else {
        [inputs, outputs / groups]
    };
    Case::new(op)
        .random("x", dtype, x)
        .random("weight", dtype, [&channels, kernel].concat())
        .random("bias", dtype, [outputs])
        .arg("groups", groups)
}

/// Cases for each kind of kernel, epilogue and access.
pub fn cases() -> Vec<Case> {
    let each = ARITHMETIC.into_iter().flat_map(|(dtype, precision)| {
        let cases = [direct(dtype), gemm(dtype), fused(dtype), vectors(dtype)].concat();
        cases.into_iter().map(move |case| case.arg("precision", precision).sampled(2048))
    });
    let split = [gemm(F32), fused(F32)]
        .concat()
        .into_iter()
        .map(|case| case.arg("precision", "split").sampled(2048));
    each.chain(split).chain(mixed()).chain(filling(SIMULATED_MULTIPROCESSORS)).collect()
}

/// Cases that fill a GPU of this size with each of the larger tiles, which only then are chosen.
pub fn filling(multiprocessors: usize) -> Vec<Case> {
    let mut cases = Vec::new();
    for (dtype, precision) in ARITHMETIC {
        // Channels in and out, and columns for each multiprocessor.
        let narrow = [(32, 32, 2 * 256), (32, 32, 2 * 224)];
        let wide = [64, 128, 192, 256].map(|columns| (96, 128, columns));
        let on_fma_units = dtype == F32 && precision == "full";
        for &(inputs, outputs, columns) in
            narrow.iter().chain(wide.iter().filter(|_| !on_fma_units))
        {
            let case = layer(
                "conv1d",
                dtype,
                &[1, inputs, columns * multiprocessors - 3],
                outputs,
                &[3],
                1,
            );
            cases.push(
                case.arg("padding", 1).arg("precision", precision).sampled(1024).label("filling"),
            );
        }
    }
    cases.extend([F16, BF16].into_iter().flat_map(|dtype| pointwise(dtype, multiprocessors)));
    let deep = layer("conv2d", F16, &[1, 512, 7, 7], 40, &[3, 3], 1).arg("padding", 1);
    let deep = deep.arg("channels_last", true);
    cases.push(deep.clone().arg("activation", "relu").label("patches"));
    let summed = deep.permuted("residual", F16, [1, 7, 7, 40], [0, 3, 1, 2]);
    cases.push(summed.arg("then", "relu").label("rectified patches"));
    cases
}

/// 1x1 layers with a residual, which on Hopper are large enough to be matmuls in either layout.
fn pointwise(dtype: DType, multiprocessors: usize) -> [Case; 3] {
    let (length, outputs) = (8 * (6 * multiprocessors + 65), 136);
    let plain = layer("conv1d", dtype, &[2, 40, length], outputs, &[1], 1).sampled(4096);
    let planes = plain.clone().random("residual", dtype, [2, outputs, length]);
    let last =
        |case: Case, (name, channels)| case.permuted(name, dtype, [2, length, channels], [0, 2, 1]);
    let pixels =
        [("x", 40), ("residual", outputs)].into_iter().fold(plain, last).arg("channels_last", true);
    [
        planes.clone().arg("activation", "gelu").label("planes"),
        planes.arg("then", "relu").label("rectified planes"),
        pixels.arg("then", "relu").label("rectified pixels"),
    ]
}

fn direct(dtype: DType) -> Vec<Case> {
    let transposed = |x: &[usize], outputs, kernel: &[usize], groups| {
        layer("conv_transpose", dtype, x, outputs, kernel, groups)
    };
    let filtered =
        |stride: usize| layer("conv1d", dtype, &[1, 2, 4300], 2, &[5], 2).arg("stride", stride);
    let planes = |[height, width]: [usize; 2], taps: usize| {
        layer("conv2d", dtype, &[2, 3, height, width], 3, &[taps, taps], 3)
    };
    vec![
        transposed(&[2, 3, 2101], 3, &[12], 3).arg("stride", 2).label("depthwise"),
        transposed(&[1, 2, 700], 2, &[6], 2).arg("stride", 3).label("depthwise by 3"),
        filtered(1).label("depthwise"),
        filtered(2).label("depthwise by 2"),
        transposed(&[1, 2, 2, 601], 2, &[2, 4], 2).arg("stride", 2).label("depthwise 2-D"),
        planes([19, 5], 3).arg("padding", 1).label("planes"),
        planes([9, 10], 7).arg("padding", 3).arg("channels_last", true).label("planes, 7 taps"),
        planes([20, 7], 5).arg("stride", 2).arg("padding", 2).label("planes by 2"),
        planes([9, 10], 3).arg("dilation", 2).label("dilated planes"),
        layer("conv2d", dtype, &[2, 24, 9, 12], 24, &[3, 3], 3)
            .arg("padding", 1)
            .label("small groups"),
        layer("conv2d", dtype, &[2, 24, 9, 12], 24, &[3, 3], 6)
            .permuted("x", dtype, [2, 9, 12, 24], [0, 3, 1, 2])
            .arg("channels_last", true)
            .label("small groups, last"),
        layer("conv1d", dtype, &[1, 96, 1200], 1, &[7], 1).arg("padding", 3).label("many inputs"),
        layer("conv1d", dtype, &[1, 10, 700], 2, &[7], 2).arg("padding", 3).label("one output"),
        layer("conv2d", dtype, &[2, 3, 13, 12], 2, &[5, 4], 1)
            .arg("stride", [2, 3])
            .arg("padding", 2)
            .label("two outputs"),
        transposed(&[2, 2, 5, 7], 6, &[3, 2], 2)
            .arg("stride", [2, 3])
            .arg("dilation", [3, 2])
            .arg("output_padding", [1, 2])
            .label("few channels"),
    ]
}

fn gemm(dtype: DType) -> Vec<Case> {
    let transposed = |x: &[usize], outputs, kernel: &[usize], groups| {
        layer("conv_transpose", dtype, x, outputs, kernel, groups)
    };
    let forward = |x: &[usize], outputs, taps| layer("conv1d", dtype, x, outputs, &[taps], 1);
    vec![
        transposed(&[2, 40, 61], 16, &[16], 1).arg("stride", 8).arg("padding", 4).label("vocoder"),
        transposed(&[1, 32, 90], 14, &[11], 2)
            .arg("stride", 5)
            .arg("padding", 3)
            .label("two bands"),
        transposed(&[1, 16, 150], 16, &[2], 1).arg("stride", 3).label("bare phases"),
        transposed(&[2, 24, 9, 11], 20, &[3, 3], 1)
            .arg("stride", 2)
            .arg("padding", 1)
            .arg("output_padding", 1)
            .label("four bands"),
        transposed(&[1, 16, 12, 12], 16, &[3, 3], 1)
            .arg("stride", 3)
            .arg("dilation", 2)
            .label("nine bands"),
        transposed(&[3, 32, 8, 8], 32, &[4, 4], 1)
            .arg("stride", 2)
            .arg("padding", 1)
            .arg("packed", true)
            .label("packed"),
        layer("conv2d", dtype, &[2, 32, 9, 12], 32, &[3, 3], 1).arg("padding", 1).label("rows"),
        layer("conv2d", dtype, &[2, 3, 23, 20], 32, &[7, 7], 1)
            .arg("stride", 2)
            .arg("padding", 3)
            .label("stem"),
        layer("conv2d", dtype, &[2, 48, 20, 27], 128, &[3, 4], 1)
            .arg("stride", [2, 3])
            .arg("padding", 1)
            .label("six planes"),
        forward(&[2, 32, 1001], 32, 7).arg("padding", 36).arg("dilation", 12).label("dilated"),
        forward(&[1, 20, 803], 24, 7).arg("stride", 3).arg("padding", 2).label("planes"),
        transposed(&[2, 64, 16, 32], 40, &[2, 2], 1).arg("stride", 2).label("whole rows"),
        layer("conv2d", dtype, &[3, 128, 10, 20], 256, &[1, 1], 1).label("pointwise"),
        transposed(&[2, 64, 701], 48, &[8], 1)
            .arg("stride", 4)
            .arg("padding", 1)
            .label("long rows"),
        forward(&[1, 64, 1023], 128, 3).label("odd rows"),
        forward(&[1, 16, 700], 16, 70).label("long filter"),
        forward(&[1, 136, 4], 200, 3).arg("padding", 1).label("split"),
    ]
}

/// Each path with every fused operation, and with its channels last.
fn fused(dtype: DType) -> Vec<Case> {
    let paths = [(32, 1), (6, 6)].map(|(channels, groups)| {
        let shape = [2, channels, 150];
        let plain = layer("conv1d", dtype, &shape, channels, &[3], groups).arg("padding", 1);
        let residual = plain.clone().random("residual", dtype, shape).random(
            "second_residual",
            dtype,
            [channels, 1],
        );
        let residual =
            residual.arg("input_slope", 0.1).arg("activation", "gelu").arg("output_scale", 0.3);
        let snake = plain
            .random("alpha", F32, [channels])
            .random("inv_beta", F32, [channels])
            .arg("activation", "snake")
            .permuted("x", dtype, [2, 150, channels], [0, 2, 1])
            .arg("channels_last", true);
        [
            residual.clone().label("residuals"),
            residual.arg("then", "silu").label("residuals then"),
            snake.clone().label("snake"),
            snake
                .random("input_alpha", dtype, [channels])
                .random("input_inv_beta", dtype, [channels])
                .label("two snakes"),
        ]
    });
    paths.concat()
}

/// Layouts that are read in pairs, and written in quads or in vectors of channels.
fn vectors(dtype: DType) -> Vec<Case> {
    let unit = |shape: [usize; 3]| {
        let case = layer("conv1d", dtype, &shape, shape[1], &[3], 1).arg("padding", 1);
        case.arg("input_slope", 0.1).random("residual", dtype, shape)
    };
    let last = |case: Case, name| case.permuted(name, dtype, [2, 100, 40], [0, 2, 1]);
    let channels_last = last(last(unit([2, 40, 100]), "x"), "residual").arg("channels_last", true);
    vec![
        unit([2, 32, 520]).random("second_residual", dtype, [32, 520]).label("quads"),
        unit([1, 112, 1000]).arg("activation", "tanh").label("wide quads"),
        layer("conv1d", dtype, &[1, 72, 300], 256, &[3], 1)
            .random("input_alpha", F32, [72])
            .random("input_inv_beta", F32, [72])
            .label("wide snake"),
        unit([2, 32, 520]).arg("then", "relu").label("rectified quads"),
        channels_last.clone().label("last"),
        channels_last.arg("then", "relu").label("rectified last"),
    ]
}

fn mixed() -> Vec<Case> {
    let case = |weight: DType, channels: usize| {
        let case = Case::new("conv_transpose").random("x", F32, [1, channels, 70]);
        case.random("weight", weight, [channels, channels, 4]).arg("stride", 2).label("mixed")
    };
    vec![case(F16, 2), case(BF16, 2), case(F16, 24), case(BF16, 24)]
}
