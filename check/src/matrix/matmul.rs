//! The matrix's cases for matmul.

use warpsmith::DType;

use crate::Case;

/// The type or precision, M, N and K, and the layout as in a workload.
type Shape = (&'static str, [usize; 3], &'static str);

/// These take many different plans on four multiprocessors.
const SMALL: &[Shape] = &[
    ("bf16", [128, 3, 67], "nt"),
    ("bf16", [136, 264, 136], "nt"),
    ("bf16", [136, 520, 200], "tt"),
    ("bf16", [136, 648, 136], "nn"),
    ("bf16", [200, 776, 67], "tn"),
    ("bf16", [256, 392, 67], "tt"),
    ("bf16", [264, 264, 136], "nt"),
    ("bf16", [3, 3, 136], "nt"),
    ("bf16", [3, 72, 2056], "tn"),
    ("bf16", [384, 3, 200], "nt"),
    ("bf16", [64, 72, 200], "nn"),
    ("bf16", [9, 16, 67], "tn"),
    ("f16", [128, 3, 67], "nt"),
    ("f16", [136, 264, 136], "nt"),
    ("f16", [136, 776, 67], "tt"),
    ("f16", [24, 3, 2056], "tt"),
    ("f16", [264, 200, 67], "tn"),
    ("f16", [264, 72, 67], "tn"),
    ("f16", [3, 136, 392], "nt"),
    ("f16", [3, 3, 2056], "nn"),
    ("f16", [72, 520, 136], "tn"),
    ("f16", [9, 16, 67], "tn"),
    ("f32", [128, 776, 67], "tt"),
    ("f32", [40, 64, 67], "tt"),
    ("f32", [9, 72, 67], "nt"),
    ("split", [128, 776, 67], "tt"),
    ("tf32", [136, 520, 136], "nt"),
    ("tf32", [136, 520, 200], "tt"),
    ("tf32", [192, 128, 2056], "tn"),
    ("tf32", [200, 776, 67], "tn"),
    ("tf32", [3, 264, 136], "tt"),
    ("tf32", [3, 3, 136], "nt"),
    ("tf32", [3, 328, 67], "tt"),
    ("tf32", [3, 520, 67], "tn"),
    ("tf32", [328, 136, 67], "tn"),
    ("tf32", [392, 136, 200], "nn"),
    ("tf32", [5, 72, 67], "nt"),
    ("tf32", [9, 16, 67], "tn"),
    ("tf32", [9, 64, 392], "tt"),
];

/// And these do on 132.
const LARGE: &[Shape] = &[
    ("bf16", [136, 5, 392], "tn"),
    ("bf16", [1544, 136, 1032], "nt"),
    ("bf16", [1544, 2056, 136], "nt"),
    ("bf16", [1544, 2056, 136], "tt"),
    ("bf16", [2056, 1032, 392], "tn"),
    ("bf16", [3080, 520, 392], "tt"),
    ("bf16", [5, 3080, 1032], "tn"),
    ("bf16", [5, 5, 136], "tt"),
    ("bf16", [5, 520, 1032], "tn"),
    ("f16", [1032, 520, 392], "nn"),
    ("f16", [136, 5, 392], "tn"),
    ("f16", [1544, 2056, 136], "nt"),
    ("f16", [1544, 264, 1032], "tn"),
    ("f16", [2056, 1032, 392], "tn"),
    ("f16", [2056, 520, 136], "nt"),
    ("f16", [5, 5, 1032], "nt"),
    ("f16", [5, 520, 1032], "tn"),
    ("f16", [776, 3080, 136], "nn"),
    ("f32", [1032, 776, 523], "nn"),
    ("f32", [1544, 40, 523], "tt"),
    ("f32", [40, 40, 136], "nt"),
    ("split", [776, 264, 523], "nt"),
    ("tf32", [1032, 2056, 392], "nt"),
    ("tf32", [1032, 520, 523], "tn"),
    ("tf32", [1544, 2056, 392], "nt"),
    ("tf32", [264, 5, 136], "tt"),
    ("tf32", [3080, 264, 523], "tt"),
    ("tf32", [40, 40, 392], "nn"),
    ("tf32", [5, 3080, 1032], "tt"),
    ("tf32", [5, 5, 136], "tt"),
    ("tf32", [520, 2056, 392], "nn"),
];

/// Cases for the small simulated GPU.
pub fn cases() -> Vec<Case> {
    let mut cases: Vec<Case> = SMALL.iter().map(|shape| product(shape).sampled(8192)).collect();
    for dtype in [DType::F32, DType::F16, DType::BF16] {
        let pair = |lhs: &[usize], rhs: &[usize]| {
            Case::new("matmul").random("lhs", dtype, lhs).random("rhs", dtype, rhs)
        };
        // Whole and ragged tiles, and a split of K, under each kind of epilogue.
        for [m, n, k] in [[128, 128, 64], [70, 45, 136], [20, 12, 1600]] {
            let plain = || pair(&[m, k], &[k, n]);
            let fused = plain().random("bias", dtype, [n]).random("residual", dtype, [m, n]);
            cases.extend([
                plain().arg("out", "f32"),
                fused.arg("scale", 0.125).arg("activation", "gelu"),
            ]);
        }
        let linear = || pair(&[136, 200], &[200, 264]).random("bias", dtype, [264]);
        cases.extend([
            linear(),
            linear().arg("scale", -0.5).arg("activation", "relu"),
            pair(&[40], &[40]),
            pair(&[40], &[2, 40, 9]),
            pair(&[2, 9, 40], &[40]),
            pair(&[3, 0], &[0, 5]).random("bias", dtype, [5]),
            pair(&[0, 4], &[4, 5]),
            pair(&[3, 40, 72], &[72, 48]).label("stacked"),
            pair(&[2, 1, 2, 40, 72], &[3, 1, 72, 48]).label("three batch axes"),
            pair(&[2, 3], &[4, 2]).refused("the inner sizes differ"),
        ]);
    }
    for (weights, m) in
        [DType::F16, DType::BF16].into_iter().flat_map(|dtype| [1, 7, 20].map(|m| (dtype, m)))
    {
        let mixed = Case::new("matmul").label("mixed").random("lhs", DType::F32, [m, 1096]);
        let mixed = mixed.strided("rhs", weights, [1096, 36], [1, 1096], 0);
        cases.push(mixed.random("bias", DType::F32, [36]).arg("activation", "silu"));
    }
    cases.extend(["f32", "f16", "bf16"].into_iter().flat_map(normed));
    cases.extend(["f16", "bf16"].into_iter().flat_map(|kind| one_token(kind, 36)));
    cases
}

/// One token by a layer of `n` outputs, in ragged steps: a short one, a long one, and several.
fn one_token(kind: &'static str, n: usize) -> [Case; 3] {
    let dtype = arithmetic(kind).0;
    [1544, 3000, 9000].map(|k| {
        product(&(kind, [1, n, k], "nt")).label("one token").random("residual", dtype, [1, n])
    })
}

/// Products of a norm: the shortest and the longest that one kernel takes, and some that it does not.
fn normed(kind: &'static str) -> Vec<Case> {
    let dtype = arithmetic(kind).0;
    let of = |sizes: [usize; 3], layout| {
        product(&(kind, sizes, layout)).label("normed").random("norm_weight", dtype, [sizes[2]])
    };
    let gated = |[m, n, k]: [usize; 3]| {
        of([m, n, k], "nt").strided("up", dtype, [k, n], [1, k], 0).arg("activation", "silu")
    };
    let fused =
        of([1, 44, 2056], "nt").random("bias", dtype, [44]).random("residual", dtype, [1, 44]);
    vec![
        of([1, 3, 8], "nt").arg("eps", 0.5),
        of([1, 20, 4096], "nt").arg("out", "f32"),
        fused.arg("scale", 0.125).arg("activation", "gelu"),
        gated([1, 21, 576]),
        gated([1, 16, 4096]),
        gated([3, 16, 72]),
        of([1, 8, 4104], "nt"),
        of([1, 8, 60], "nt"),
        of([1, 16, 64], "nn"),
        of([1, 8, 64], "nt").random("norm_weight", dtype, [32]).refused("a short weight"),
    ]
}

/// Cases for an H100, whose planner keeps the large tiles for larger problems.
pub fn large_cases() -> Vec<Case> {
    let tokens = ["f16", "bf16"].into_iter().flat_map(|kind| one_token(kind, 1060));
    LARGE.iter().map(|shape| product(shape).sampled(8192)).chain(tokens).collect()
}

/// The type and the precision.
fn arithmetic(kind: &str) -> (DType, &str) {
    match kind {
        "f16" => (DType::F16, "full"),
        "bf16" => (DType::BF16, "full"),
        "f32" => (DType::F32, "full"),
        precision => (DType::F32, precision),
    }
}

pub(super) fn product(&(kind, [m, n, k], layout): &Shape) -> Case {
    let (dtype, precision) = arithmetic(kind);
    let lhs_strides = if layout.starts_with('t') { [1, m] } else { [k, 1] };
    let rhs_strides = if layout.ends_with('t') { [1, k] } else { [n, 1] };
    let case = Case::new("matmul").arg("precision", precision);
    case.strided("lhs", dtype, [m, k], lhs_strides, 0).strided("rhs", dtype, [k, n], rhs_strides, 0)
}
