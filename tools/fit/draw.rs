//! Random shapes: the kinds that models have, and ragged ones.

use fastrand::Rng;
use warpsmith::Arch;

use crate::shape::Arithmetic::{self, Bf16, F16, F32, Split, Tf32};
use crate::shape::Curve::{Gelu, Silu};
use crate::shape::{Channels, ConvSizes, Fusion, MatmulSizes, Shape, Sizes};

/// The most multiply-adds on tensor cores, and on the FMA units. Larger shapes teach nothing new.
const MOST_PRODUCTS: [usize; 2] = [80_000_000_000, 8_000_000_000];
/// The most elements in one tensor.
const MOST_ELEMENTS: usize = 1 << 26;

/// Shapes without end, each with the tier to run it on.
pub fn shapes(seed: u64, own: Arch, lower: Vec<Arch>) -> impl Iterator<Item = (Arch, Shape)> {
    let mut rng = Rng::with_seed(seed);
    let draws = std::iter::repeat_with(move || {
        let arch = rng.choice(&lower).filter(|_| rng.u8(..6) == 0).copied().unwrap_or(own);
        let shape = if rng.bool() { matmul(&mut rng) } else { convolution(&mut rng) };
        (arch, shape)
    });
    draws.filter(|(arch, shape)| is_affordable(shape, *arch))
}

fn matmul(rng: &mut Rng) -> Shape {
    let dtype = match rng.u8(..16) {
        0..2 => F32,
        2 | 3 => Tf32,
        4 => Split,
        _ => pick(rng, &[Bf16, F16]),
    };
    let width =
        |rng: &mut Rng| spread(rng, 256, 16384).next_multiple_of(pick(rng, &[64, 128, 256, 512]));
    let any_layout = pick(rng, &["nn", "nt", "tn", "tt"]);
    let (batch, [m, n, k], layout) = match rng.u8(..16) {
        // A transformer's: one side is the model's width, and the other a small multiple of it.
        10.. => {
            let width = spread(rng, 320, 5120).next_multiple_of(pick(rng, &[64, 128, 128, 256]));
            let [n, k] = pick(rng, &[[1, 1], [3, 1], [4, 1], [1, 4]]).map(|widths| widths * width);
            let (least, most) = pick(rng, &[(1, 32), (32, 600), (32, 600), (600, 8192)]);
            let tokens = spread(rng, least, most);
            (1, [tokens.next_multiple_of(pick(rng, &[1, 1 << tokens.ilog2()])), n, k], "nt")
        }
        // A linear layer, of any number of tokens or of a round one.
        0..3 => (1, [spread(rng, 1, 8192), width(rng), width(rng)], "nt"),
        3..5 => (1, [1 << rng.u8(..14), width(rng), width(rng)], pick(rng, &["nt", "nt", "nn"])),
        5 => (1, [(); 3].map(|()| width(rng)), any_layout),
        6 => (
            spread(rng, 2, 256),
            [(); 3].map(|()| spread(rng, 16, 2048).next_multiple_of(8)),
            any_layout,
        ),
        7 => (1, [(); 3].map(|()| rng.usize(1..=4096)), any_layout),
        _ => (1, [(); 3].map(|()| spread(rng, 1, 16384)), any_layout),
    };
    let fusion = match rng.u8(..12) {
        _ if !matches!(dtype, Bf16 | F16) => Fusion::default(),
        0 | 1 => Fusion { activation: Some(pick(rng, &[Gelu, Silu])), ..Fusion::default() },
        2 => Fusion { residual: true, ..Fusion::default() },
        3 => Fusion { activation: Some(Silu), gated: true, residual: false },
        _ => Fusion::default(),
    };
    unnamed(dtype, batch, Sizes::Matmul(MatmulSizes { m, n, k, layout: layout.into(), fusion }))
}

fn convolution(rng: &mut Rng) -> Shape {
    let dtype = pick(rng, &[Bf16, Bf16, Bf16, F16, F32, F32, Split, Tf32]);
    let c_in = pick(rng, &[2, 2, 3]) << rng.u8(4..10);
    let mut sizes = ConvSizes {
        c_in,
        c_out: pick(rng, &[c_in, c_in / 2, c_in / 2]),
        size: vec![spread(rng, 100, 250_000).next_multiple_of(pick(rng, &[1, 2, 8]))],
        kernel: Vec::new(),
        stride: 1,
        padding: 0,
        output_padding: 0,
        dilation: 1,
        groups: 1,
        packed: rng.u8(..3) == 0,
        layout: if rng.u8(..4) == 0 { Channels::Last } else { Channels::First },
        residual_unit: false,
    };
    let sizes = match rng.u8(..8) {
        7 => return narrow_layer(rng, sizes),
        // Depthwise, small groups, or few outputs.
        5 | 6 => {
            let side = spread(rng, 7, 256).next_multiple_of(pick(rng, &[1, 7, 8]));
            let (each, taps) =
                pick(rng, &[(1, 3), (1, 3), (1, 5), (1, 7), (4, 3), (8, 3), (16, 3), (c_in, 3)]);
            (sizes.size, sizes.kernel, sizes.padding) = (vec![side; 2], vec![taps; 2], taps / 2);
            (sizes.groups, sizes.stride) = (c_in / each, pick(rng, &[1, 1, 1, 2]));
            sizes.c_out = if each == c_in { rng.usize(1..=4) } else { c_in };
            Sizes::Conv2d(sizes)
        }
        3 | 4 => {
            let (taps, side) = (
                pick(rng, &[1, 3, 3]),
                spread(rng, 7, 512).next_multiple_of(pick(rng, &[1, 7, 8])),
            );
            (sizes.size, sizes.kernel, sizes.padding) = (vec![side; 2], vec![taps; 2], taps / 2);
            (sizes.c_out, sizes.stride) =
                (pick(rng, &[c_in / 2, c_in, 2 * c_in]), pick(rng, &[1, 1, 1, 2]));
            Sizes::Conv2d(sizes)
        }
        0 => {
            let (taps, dilation) =
                (pick(rng, &[1, 3, 3, 5, 7, 7, 11]), pick(rng, &[1, 1, 3, 5, 9]));
            (sizes.kernel, sizes.dilation, sizes.padding) =
                (vec![taps], dilation, taps / 2 * dilation);
            Sizes::Conv1d(sizes)
        }
        1 => {
            let stride = pick(rng, &[2, 2, 3, 4, 4, 5, 6, 8, 8]);
            (sizes.kernel, sizes.stride) = (vec![2 * stride], stride);
            (sizes.padding, sizes.output_padding) = (stride.div_ceil(2), stride % 2);
            Sizes::ConvTranspose(sizes)
        }
        _ => {
            let (taps, side) =
                (rng.usize(2..=4), spread(rng, 4, 256).next_multiple_of(pick(rng, &[1, 4, 8])));
            (sizes.size, sizes.kernel, sizes.stride) = (vec![side; 2], vec![taps; 2], 2);
            (sizes.padding, sizes.output_padding) = ((taps - 1) / 2, taps % 2);
            Sizes::ConvTranspose(sizes)
        }
    };
    unnamed(dtype, pick(rng, &[1, 1, 1, 2, 4, 8, 16, 64]), sizes)
}

/// One of a vocoder's later layers: few channels of halves, along aligned signals.
fn narrow_layer(rng: &mut Rng, sizes: ConvSizes) -> Shape {
    let (c_in, residual_unit) =
        (pick(rng, &[32, 32, 48, 64, 64, 96, 128, 128, 192, 256]), rng.bool());
    let (taps, dilation) = (pick(rng, &[1, 3, 3, 5, 7, 7, 11]), pick(rng, &[1, 1, 3, 5, 9]));
    let sizes = ConvSizes {
        c_in,
        c_out: if residual_unit { c_in } else { pick(rng, &[1, c_in / 2, c_in, c_in, 2 * c_in]) },
        size: vec![spread(rng, 100, 250_000).next_multiple_of(8)],
        kernel: vec![taps],
        dilation,
        padding: taps / 2 * dilation,
        packed: residual_unit || sizes.packed,
        layout: Channels::First,
        residual_unit,
        ..sizes
    };
    unnamed(pick(rng, &[Bf16, F16]), pick(rng, &[1, 1, 1, 2, 4, 16]), Sizes::Conv1d(sizes))
}

fn unnamed(dtype: Arithmetic, batch: usize, sizes: Sizes) -> Shape {
    Shape { name: String::new(), dtype, batch, sizes }
}

fn is_affordable(shape: &Shape, arch: Arch) -> bool {
    let (products, elements) = match &shape.sizes {
        &Sizes::Matmul(MatmulSizes { m, n, k, .. }) => (m * n * k, (m * n).max(m * k).max(n * k)),
        Sizes::Conv1d(conv) | Sizes::Conv2d(conv) | Sizes::ConvTranspose(conv) => {
            let [points, taps] =
                [&conv.size, &conv.kernel].map(|sizes| sizes.iter().product::<usize>());
            let phases = conv.stride.pow(conv.size.len() as u32);
            (
                points * taps * conv.c_in * conv.c_out / conv.groups,
                points * conv.c_in.max(phases * conv.c_out),
            )
        }
    };
    let is_slow =
        shape.dtype == F32 || arch == Arch::Sm75 || (shape.dtype == Split && arch != Arch::Sm90a);
    shape.batch * products <= MOST_PRODUCTS[usize::from(is_slow)]
        && shape.batch * elements <= MOST_ELEMENTS
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A number whose logarithm is uniform.
fn spread(rng: &mut Rng, least: usize, most: usize) -> usize {
    (least as f64 * (most as f64 / least as f64).powf(rng.f64())).round() as usize
}
