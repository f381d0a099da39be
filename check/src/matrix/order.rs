//! The matrix's cases for running sums, sorts and random numbers.

use warpsmith::DType::{self, BF16, F32, I64};

use crate::{Case, FLOATS};

/// Cases that launch every kernel of these families.
pub fn cases() -> Vec<Case> {
    [
        DType::ALL.map(scans).concat(),
        DType::ALL.map(short_sorts).concat(),
        [BF16, I64].map(long_sorts).concat(),
        random(),
    ]
    .concat()
}

/// Running sums that are large enough for the one-pass kernels on a GPU of so many multiprocessors.
pub fn filling(multiprocessors: usize) -> Vec<Case> {
    let of = |dtype| {
        [vec![300, 40 * multiprocessors + 4], vec![600_001]].map(|shape| {
            Case::new("cumsum").label("filling").random("x", dtype, shape).arg("axis", 0)
        })
    };
    FLOATS.map(of).concat()
}

fn scans(dtype: DType) -> Vec<Case> {
    let shapes: [(_, &[_], _); 6] = [
        ("rows", &[3, 600], 1),
        ("split-odd-row", &[9_001], 0),
        ("short-rows", &[50, 7], 1),
        ("split-columns", &[150, 8], 0),
        ("odd-middle", &[3, 9, 5], 1),
        ("bands", &[2, 300, 72], 1),
    ];
    shapes
        .map(|(label, shape, axis)| {
            Case::new("cumsum").label(label).random("x", dtype, shape).arg("axis", axis)
        })
        .into()
}

fn short_sorts(dtype: DType) -> Vec<Case> {
    let edges = [2.0, f64::NAN, f64::NEG_INFINITY, 2.0, f64::INFINITY, 0.0, -0.0, -3.0, 1e-40];
    vec![
        Case::new("sort").label("edges").values("x", dtype, [20], &edges).arg("returns", "indices"),
        Case::new("sort")
            .label("columns")
            .random("x", dtype, [11, 13])
            .arg("axis", 0)
            .arg("descending", true),
    ]
}

fn long_sorts(dtype: DType) -> Vec<Case> {
    let case = |op, label: &str, shape: &[usize]| {
        Case::new(op).label(label).random("x", dtype, shape).arg("returns", "indices")
    };
    vec![
        case("sort", "merged", &[4_200]),
        case("topk", "short-rows", &[40, 100]).arg("k", 8),
        case("topk", "shortlist", &[2, 9_000]).arg("k", 50),
        case("topk", "many", &[2_100]).arg("k", 300).arg("largest", false),
    ]
}

fn random() -> Vec<Case> {
    let of = |dtype| {
        let case = |op, shape: &[usize]| {
            Case::new(op).random("x", dtype, shape).arg("seed", 1u64 << 40 | 5)
        };
        [
            case("rand_like", &[1_027]),
            case("randn_like", &[1_027]),
            case("sample", &[2, 1_500]).arg("top_p", 0.5),
            case("sample", &[2, 17_001]).arg("top_p", 0.05),
        ]
    };
    let mut cases = FLOATS.map(of).concat();
    cases.extend([
        Case::new("sample")
            .random("x", F32, [3, 700])
            .arg("top_k", 40)
            .arg("temperature", 0.7)
            .arg("top_p", 0.9),
        Case::new("sample")
            .values("x", F32, [2, 3], &[0.0, 1.0, 2.0, 3.0, f64::NAN])
            .refused("a logit is NaN"),
    ]);
    cases
}
