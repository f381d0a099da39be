use warpsmith::DType::{self, BF16, Bool, F32, I32, I64, U8};
use warpsmith::{Device, Result, Tensor};
use warpsmith_check::{Case, Draw, on_every_backend};

use crate::assert_refused;

on_every_backend!(
    random_sorts_match_the_reference,
    lines_in_the_worst_order_match_the_reference,
    random_scans_and_totals_match_the_reference,
    long_sums_stay_accurate,
    lines_that_blocks_share_match_the_reference,
    integers_are_exact_beyond_f64,
    bad_calls_name_their_cause,
);

fn random_sorts_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 400, |draw| {
        let (rank, dtype) = (draw.size(3), draw.pick(&DType::ALL));
        let (shape, axis) = (draw.shape(rank, 12_000), draw.below(rank));
        let case = match draw.one_in(2) {
            true => Case::new("sort").arg("descending", draw.one_in(2)),
            false => Case::new("topk")
                .arg("k", draw.size(shape[axis] + 1) - 1)
                .arg("largest", draw.one_in(2)),
        };
        let case = case.arg("axis", axis).arg("returns", draw.pick(&["values", "indices"]));
        draw.view(case, "x", dtype, &shape)
    });
}

/// A shortlist is longest where the largest elements all fall to a few threads.
fn lines_in_the_worst_order_match_the_reference(device: &Device) {
    let by_thread = Vec::from_iter((0..256).map(f64::from));
    for (k, len) in [(1, 513), (64, 8_192), (65, 6_145), (256, 4_097), (257, 4_097)] {
        for values in [&by_thread[..], &[1.0]] {
            let case = Case::new("topk").values("x", F32, [len], values).arg("k", k);
            case.arg("returns", "indices").assert_on(device);
        }
    }
}

fn random_scans_and_totals_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 1200, |draw| {
        let op = draw.pick(&[
            "cumsum", "cumsum", "cumsum", "sum", "max", "min", "argmax", "argmin", "any", "all",
        ]);
        let rank = draw.below(5);
        let (shape, axis) = (draw.shape(rank, 20_000), draw.below(rank.max(1)));
        let axes = Vec::from_iter((0..rank).filter(|_| draw.one_in(2)));
        let (case, dtypes) = match op {
            "cumsum" => (Case::new(op).arg("axis", axis), &DType::ALL[..]),
            "argmax" | "argmin" => (Case::new(op).arg("axis", axis), &[I32, I64, U8, Bool][..]),
            "any" | "all" => (Case::new(op).arg("axes", axes), &[Bool][..]),
            _ => (
                Case::new(op).arg("axes", axes).arg("keepdim", draw.one_in(2)),
                &[I32, I64, U8, Bool][..],
            ),
        };
        let dtype = draw.pick(dtypes);
        draw.view(case, "x", dtype, &shape)
    });
    for op in ["cumsum", "sum", "any", "all", "sort"] {
        Case::new(op).random("x", Bool, [2, 0]).assert_on(device);
    }
}

fn long_sums_stay_accurate(device: &Device) {
    let cumsum = |dtype, shape: &[usize], values: &[f64]| {
        Case::new("cumsum").arg("axis", 0).values("x", dtype, shape, values)
    };
    cumsum(F32, &[300_000], &[0.1]).assert_on(device);
    cumsum(F32, &[30_000, 3], &[0.1]).assert_on(device);
    for shape in [&[100][..], &[50, 2]] {
        cumsum(BF16, shape, &[[1.0; 37].as_slice(), &[f64::INFINITY]].concat()).assert_on(device);
    }
}

/// Only every fourth of the rows starts on a whole pack, and the last band of columns is narrow.
fn lines_that_blocks_share_match_the_reference(device: &Device) {
    for dtype in [F32, BF16] {
        for (shape, axis) in [([5, 40_001], 1), ([1_001, 200], 0)] {
            Case::new("cumsum").random("x", dtype, shape).arg("axis", axis).assert_on(device);
        }
    }
}

fn integers_are_exact_beyond_f64(device: &Device) -> Result<()> {
    let x = Tensor::from_slice(device, &[i64::MAX - 1, i64::MAX, i64::MIN + 1, i64::MIN], [4])?;
    assert_eq!(x.sort(0)?.1.to_vec()?, [3, 2, 0, 1]);
    assert_eq!((x.argmax(0)?.item()?, x.argmin(0)?.item()?), (1, 3));
    assert_eq!((x.max([])?.item()?, x.sum([])?.item()?), (i64::MAX, -2));
    assert_eq!(x.cumsum(0)?.to_vec()?, [i64::MAX - 1, -3, i64::MAX - 1, -2]);
    assert_eq!(Tensor::full(device, [3], i32::MAX)?.sum([])?.item()?, 3 * i64::from(i32::MAX));
    Ok(())
}

fn bad_calls_name_their_cause(device: &Device) -> Result<()> {
    let x = Tensor::<f32>::zeros(device, [1])?;
    assert_refused(x.topk(2, 0), "fewer elements than k, which is 2");
    assert_refused(x.broadcast_to([(1 << 30) + 1])?.topk(1, 0), "longer than the limit");
    assert_refused(x.cumsum(1), "cumsum: axis 1 is out of range");
    Ok(())
}
