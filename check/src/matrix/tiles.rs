//! A case for each tiled kernel that a GPU can run, whichever of them its planner would choose.

use std::collections::BTreeSet;

use warpsmith::DType::{self, BF16, F16, F32};
use warpsmith::tuning::GpuLimits;

use super::{conv, matmul};
use crate::Case;

/// Each way to multiply: as a workload names it, and as a type and a precision.
const ARITHMETIC: [(&str, DType, &str); 5] = [
    ("f32", F32, "full"),
    ("tf32", F32, "tf32"),
    ("split", F32, "split"),
    ("f16", F16, "full"),
    ("bf16", BF16, "full"),
];

pub fn cases(gpu: &GpuLimits) -> Vec<Case> {
    let problems = ARITHMETIC.into_iter().flat_map(problems);
    let (plans, mut seen) = (problems.flat_map(|case| case.by_each_plan(gpu)), BTreeSet::new());
    let first_of_each = plans.filter(|&(kernel, _)| seen.insert(kernel));
    let tiles = first_of_each.map(|(kernel, case)| case.sampled(4096).label(kernel));
    tiles.chain(["f32", "f16", "bf16"].into_iter().flat_map(|kind| sliced(kind, gpu))).collect()
}

/// Products whose depth is split in few slices and in many, for the kernels that add them up.
fn sliced(kind: &'static str, gpu: &GpuLimits) -> impl Iterator<Item = Case> {
    let plans = [200, 1600]
        .map(|depth| matmul::product(&(kind, [20, 12, depth], "nn")).by_each_plan(gpu))
        .concat();
    let slices = |case: &Case| {
        let (before, _) = case.plan.as_ref()?.split_once(" slices")?;
        before.rsplit(' ').next()?.parse::<u32>().ok()
    };
    let first = move |are_many: bool| {
        plans
            .iter()
            .map(|(_, case)| case)
            .find(|case| slices(case).is_some_and(|count| (count > 4) == are_many))
            .cloned()
    };
    [false, true].into_iter().filter_map(first)
}

/// Between them every kernel takes one, and the largest tile is whole once and ragged once, in
/// rows, in columns and in depth.
fn problems((kind, dtype, precision): (&'static str, DType, &str)) -> Vec<Case> {
    let shapes = [
        ([136, 264, 168], "nt"),
        ([136, 264, 168], "nn"),
        ([136, 264, 168], "tn"),
        ([3, 72, 296], "nt"),
        ([3, 72, 300], "nn"),
    ];
    let mut cases = shapes.map(|(sizes, layout)| matmul::product(&(kind, sizes, layout))).to_vec();
    if matches!(dtype, F16 | BF16) {
        let plain = || matmul::product(&(kind, [136, 264, 72], "nt"));
        let fused = plain().random("bias", dtype, [264]).random("residual", dtype, [136, 264]);
        let up = fused.clone().strided("up", dtype, [72, 264], [1, 72], 0);
        let few = matmul::product(&(kind, [3, 72, 296], "nt"));
        cases.push(few.strided("up", dtype, [296, 72], [1, 296], 0).arg("activation", "silu"));
        cases.extend([fused.arg("activation", "gelu"), up.arg("activation", "silu")]);
    }
    let layer = conv::layer("conv1d", dtype, &[1, 32, 301], 136, &[3], 1);
    let layer = layer.arg("padding", 1).arg("precision", precision);
    let snaking =
        layer.clone().random("input_alpha", F32, [32]).random("input_inv_beta", F32, [32]);
    let aligned = conv::layer("conv1d", dtype, &[2, 56, 328], 37, &[3], 1).arg("padding", 5);
    let aligned = aligned.arg("dilation", 5).arg("precision", precision).arg("input_slope", 0.1);
    cases.extend([layer, snaking, aligned.random("residual", dtype, [2, 37, 328])]);
    cases
}
