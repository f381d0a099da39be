//! Pooling, interpolation and group norm: random calls, and what the reference cannot see.

use warpsmith::DType::{F16, F32};
use warpsmith::{Device, GroupNorm, Interpolation, Pool2d, Result, Tensor};
use warpsmith_check::{Case, Draw, FLOATS, on_every_backend};

on_every_backend!(
    random_pools_match_the_reference,
    random_resizings_match_the_reference,
    random_group_norms_match_the_reference,
    random_calls_on_whole_vectors_match_the_reference,
    random_halving_pools_match_the_reference,
    long_and_extreme_groups_are_normalised,
    extremes_are_kept,
    channels_last_stays_so,
    bad_calls_name_their_argument,
);

/// Adds the input: a plane of `size` under `outer` axes, of which the first may be empty.
fn with_planes(draw: &mut Draw, case: Case, outer: usize, size: &[usize]) -> Case {
    let (dtype, mut shape) = (draw.pick(&FLOATS), draw.shape(outer, 8));
    shape[0] *= usize::from(!draw.one_in(20));
    draw.view(case, "x", dtype, &[&shape, size].concat())
}

fn random_pools_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 300, |draw| {
        let is_max = draw.one_in(2);
        let kernel = [draw.size(6), draw.size(6)];
        let dilation = kernel.map(|_| if is_max { draw.size(3) } else { 1 });
        let padding = kernel.map(|size| draw.below(size / 2 + 1));
        let size = [0, 1].map(|i| {
            ((kernel[i] - 1) * dilation[i]).saturating_sub(2 * padding[i]) + draw.size(12)
        });
        let case = match is_max {
            true => Case::new("max_pool2d").arg("dilation", dilation),
            false => Case::new("avg_pool2d").arg("count_include_pad", draw.one_in(2)),
        };
        let stride = draw.one_in(2).then(|| [draw.size(5), draw.size(5)]);
        let case = case.arg("kernel", kernel).arg("stride", stride).arg("padding", padding);
        let (case, outer) = (case.arg("ceil_mode", draw.one_in(2)), draw.size(2));
        with_planes(draw, case, outer, &size)
    });
}

fn random_resizings_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 300, |draw| {
        let (axes, linear) = draw.pick(&[(1, "linear"), (2, "bilinear")]);
        let [from, to] = [(); 2].map(|()| Vec::from_iter((0..axes).map(|_| draw.size(25))));
        let case = match draw.below(1 + axes) {
            0 => Case::new("interpolate").arg("mode", linear).arg("align_corners", draw.one_in(2)),
            1 => Case::new("interpolate"),
            _ => Case::new("adaptive_avg_pool2d"),
        };
        with_planes(draw, case.arg("size", to), 2, &from)
    });
}

fn random_group_norms_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 100, |draw| {
        let (dtype, groups, rank) = (draw.pick(&FLOATS), draw.size(4), draw.below(4));
        let channels = groups * draw.size(5);
        let shape = [vec![draw.below(3), channels], draw.shape(rank, 200)].concat();
        let mut case = draw.view(Case::new("group_norm").arg("groups", groups), "x", dtype, &shape);
        for name in ["weight", "bias"] {
            if draw.one_in(2) {
                case = draw.view(case, name, dtype, &[channels]);
            }
        }
        let activations = ["relu", "leaky_relu", "gelu", "gelu_tanh", "silu", "tanh", "sigmoid"];
        case.arg("activation", activations.get(draw.below(9)))
    });
}

/// These take the kernels that move 16 bytes at a time.
fn random_calls_on_whole_vectors_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 150, |draw| {
        let (dtype, images, channels) = (draw.pick(&FLOATS), draw.size(3), 8 * draw.size(3));
        let ([height, width], size) =
            ([2 + draw.size(20), 2 + draw.size(9)], [draw.size(40), 8 * draw.size(3)]);
        let pool =
            |op| Case::new(op).arg("kernel", [3, 2]).arg("padding", 1).arg("ceil_mode", true);
        let case = match draw.below(6) {
            0 => pool("max_pool2d").arg("stride", draw.size(3)),
            1 => pool("avg_pool2d").arg("count_include_pad", draw.one_in(2)),
            2 => Case::new("adaptive_avg_pool2d").arg("size", [draw.size(5), 2]),
            3 => Case::new("interpolate").arg("size", size),
            4 => Case::new("interpolate")
                .arg("size", size)
                .arg("mode", "bilinear")
                .arg("align_corners", draw.one_in(2)),
            _ => Case::new("group_norm").arg("groups", draw.pick(&[1, 4, channels])).random(
                "weight",
                dtype,
                [channels],
            ),
        };
        match draw.below(3) {
            0 => case.permuted("x", dtype, [images, height, width, channels], [0, 3, 1, 2]),
            1 => case.random("x", dtype, [images, channels, height, width]),
            _ => draw.view(case, "x", dtype, &[images, channels, height, width]),
        }
    });
}

fn random_halving_pools_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 200, |draw| {
        let (rows, overlap) = (draw.size(3), draw.below(2));
        let case = match draw.one_in(2) {
            true => Case::new("max_pool2d"),
            false => Case::new("avg_pool2d").arg("count_include_pad", draw.one_in(2)),
        };
        let shape = [draw.size(2), draw.size(3), 2 + draw.size(9), 8 * draw.size(4)];
        case.arg("kernel", [rows, 2 + overlap])
            .arg("stride", [draw.size(4), 2])
            .arg("padding", [draw.below(rows / 2 + 1), overlap])
            .arg("ceil_mode", draw.one_in(3))
            .random("x", draw.pick(&FLOATS), shape)
    });
}

/// Each line has several pieces. The values hardly vary, are constant, are huge, or are tiny.
fn long_and_extreme_groups_are_normalised(device: &Device) {
    let patterns: [&[f64]; 4] =
        [&[4321.7, 4321.701, 4321.699], &[-98765.43], &[3e38, -3e38, 1.0], &[1e-30, -3e-30, 0.0]];
    for (values, eps) in patterns.into_iter().zip([1e-5, 1e-5, 1e-5, 0.0]) {
        let [channels, positions] = [4, 7_000];
        let case = Case::new("group_norm").arg("groups", 2).arg("eps", eps).sampled(500);
        // One block takes a whole group of this length, and none does of that.
        for positions in [2_400, 16_000] {
            case.clone().values("x", F32, [1, channels, positions], values).assert_on(device);
        }
        case.clone().values("x", F32, [1, channels, positions], values).assert_on(device);
        let stored = case.values("x", F32, [positions, channels], values);
        stored.view("x", [1, channels, positions], [0, 1, channels], 0).assert_on(device);
    }
}

fn extremes_are_kept(device: &Device) {
    let edges = [1.0, f64::NAN, f64::NEG_INFINITY, f64::NEG_INFINITY, f64::INFINITY, 2.0, -0.0];
    // One plane and several take different kernels.
    for (op, planes) in [("max_pool2d", 1), ("avg_pool2d", 1), ("max_pool2d", 5), ("avg_pool2d", 5)]
    {
        Case::new(op)
            .values("x", F16, [planes, 1, 7], &edges)
            .arg("kernel", [1, 2])
            .arg("stride", 1)
            .assert_on(device);
    }
    // Whole vectors take a third.
    for (op, values) in [
        ("max_pool2d", &edges[..]),
        ("avg_pool2d", &edges),
        ("avg_pool2d", &[3e38]),
        ("avg_pool2d", &[1e-44]),
    ] {
        let case = Case::new(op).values("x", F32, [1, 3, 16], values);
        case.clone().arg("kernel", [1, 2]).assert_on(device);
        case.arg("kernel", 3).arg("stride", 2).arg("padding", 1).assert_on(device);
    }
    for (mode, size) in [("nearest", 7), ("linear", 7), ("nearest", 16), ("linear", 16)] {
        let case = Case::new("interpolate").values("x", F16, [1, 1, 7], &edges);
        case.arg("size", size).arg("mode", mode).assert_on(device);
    }
    // Every output lies on an input, so no neighbour may count.
    let same_size = Case::new("interpolate").arg("size", [3, 8]).arg("mode", "bilinear");
    same_size.values("x", F16, [1, 1, 3, 8], &edges).assert_on(device);
    // A sum that overflows, a long one, and a window that is nearly all padding.
    for (value, len, kernel) in [(3e38, 4, 4), (0.1, 50_000, 50_000), (1.0, 3, (1 << 31) - 2)] {
        let case = Case::new("avg_pool2d")
            .values("x", F32, [1, 1, len], &[value])
            .arg("kernel", [1, kernel]);
        case.arg("padding", [0, (kernel - len).div_ceil(2)]).assert_on(device);
    }
}

fn channels_last_stays_so(device: &Device) {
    let results = |x: &Tensor<f32>| {
        [
            Pool2d::max(x, 2).run(),
            x.interpolate([2, 2], Interpolation::Linear),
            x.adaptive_avg_pool2d([2, 2]),
            GroupNorm::new(x, 3).run(),
        ]
        .map(|y| y.unwrap().strides()[1] == 1)
    };
    let x = Tensor::randn(device, [2, 4, 4, 3], 1).unwrap().permute([0, 3, 1, 2]).unwrap();
    assert_eq!((results(&x), results(&x.contiguous().unwrap())), ([true; 4], [false; 4]));
}

fn bad_calls_name_their_argument(device: &Device) {
    let zeros = |shape: &[usize]| Tensor::<f32>::zeros(device, shape).unwrap();
    let (x, nearest) = (zeros(&[1, 4, 3, 3]), Interpolation::Nearest);
    let calls: [(Result<_>, _); 15] = [
        (Pool2d::max(&zeros(&[3, 3]), 2).run(), "rank 4, or 3"),
        (Pool2d::max(&zeros(&[1, 0, 3]), 1).run(), "the height and the width"),
        (Pool2d::max(&x, 0).run(), "kernel [0]"),
        (Pool2d::max(&x, 4).run(), "kernel 4 with dilation 1 is longer than 3"),
        (Pool2d::max(&x, 2).stride([1, 2, 3]).run(), "stride"),
        (Pool2d::max(&x, 3).padding(2).run(), "padding 2 is more than half"),
        (Pool2d::avg(&x, 2).dilation(2).run(), "no dilation"),
        (x.interpolate([2], nearest), "rank 4 takes two sizes"),
        (x.interpolate([0, 2], nearest), "the size must be"),
        (x.adaptive_avg_pool2d([2, usize::MAX]), "the size must be"),
        (GroupNorm::new(&zeros(&[4]), 1).run(), "[N, C, ..]"),
        (GroupNorm::new(&x, 0).run(), "groups 0"),
        (GroupNorm::new(&x, 3).run(), "groups 3"),
        (GroupNorm::new(&x, 2).bias(&zeros(&[2])).run(), "the bias is [2], not [4]"),
        (GroupNorm::new(&x, 2).eps(-1.0).run(), "eps"),
    ];
    for (result, cause) in calls {
        let message = result.expect_err(cause).to_string();
        assert!(message.contains(cause), "{message}");
    }
}
