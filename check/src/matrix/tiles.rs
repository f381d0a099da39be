//! A case for each tiled kernel that a GPU can run, whichever of them its planner would choose.

use std::collections::BTreeSet;

use warpsmith::DType::{self, BF16, F16, F32};
use warpsmith::tuning::GpuLimits;

use super::{conv, matmul};
use crate::{Case, backends};

/// Each way to multiply: as a workload names it, and as a type and a precision.
const ARITHMETIC: [(&str, DType, &str); 5] = [
    ("f32", F32, "full"),
    ("tf32", F32, "tf32"),
    ("split", F32, "split"),
    ("f16", F16, "full"),
    ("bf16", BF16, "full"),
];

pub fn cases(gpu: &GpuLimits) -> Vec<Case> {
    let (mut cases, mut kernels) = (Vec::new(), BTreeSet::new());
    for case in ARITHMETIC.into_iter().flat_map(problems) {
        let plans = case.upload(&backends::cpu()).and_then(|inputs| case.candidates(&inputs, gpu));
        for plan in plans.expect("these problems are valid") {
            if kernels.insert(plan.kernel()) {
                cases.push(
                    case.clone().sampled(4096).with_plan(plan.to_string()).label(plan.kernel()),
                );
            }
        }
    }
    cases
}

/// Between them every kernel takes one, and the largest tile is whole once and ragged once.
fn problems((kind, dtype, precision): (&'static str, DType, &str)) -> Vec<Case> {
    let shapes = [
        ([136, 264, 72], "nt"),
        ([136, 264, 72], "nn"),
        ([136, 264, 72], "tn"),
        ([3, 72, 300], "nt"),
        ([3, 72, 300], "nn"),
    ];
    let mut cases = shapes.map(|(sizes, layout)| matmul::product(&(kind, sizes, layout))).to_vec();
    let layer = conv::layer("conv1d", dtype, &[1, 32, 301], 136, &[3], 1);
    cases.push(layer.arg("padding", 1).arg("precision", precision));
    cases
}
