//! The matrix's cases for pooling, interpolation and group norm.

use crate::{Case, FLOATS};

/// Each operation on each type, in both layouts, with sizes that are whole vectors and that are not.
pub fn cases() -> Vec<Case> {
    let with_inputs = |call: Case, [channels, height, width]: [usize; 3]| {
        let layouts = |dtype| {
            let channels_last =
                call.clone().permuted("x", dtype, [2, height, width, channels], [0, 3, 1, 2]);
            [call.clone().random("x", dtype, [2, channels, height, width]), channels_last]
        };
        FLOATS.map(layouts).concat()
    };
    let mut cases = Vec::new();
    for (input, size, groups) in [([6, 9, 11], [20, 7], 3), ([8, 5, 8], [11, 24], 2)] {
        let calls = [
            Case::new("max_pool2d").arg("kernel", 3).arg("stride", 2).arg("padding", 1),
            Case::new("avg_pool2d").arg("kernel", [2, 3]).arg("padding", 1).arg("ceil_mode", true),
            Case::new("avg_pool2d").label("halving").arg("kernel", 2),
            Case::new("adaptive_avg_pool2d").arg("size", [4, 5]),
            Case::new("interpolate").label("nearest").arg("size", size),
            Case::new("interpolate").label("bilinear").arg("size", size).arg("mode", "bilinear"),
            Case::new("group_norm").arg("groups", groups).arg("activation", "silu"),
        ];
        cases.extend(calls.into_iter().flat_map(|call| with_inputs(call, input)));
    }
    // Groups that are too long for one block.
    let long = Case::new("group_norm").label("long").arg("groups", 1).sampled(500);
    cases.extend(FLOATS.map(|dtype| long.clone().random("x", dtype, [1, 2, 30_000])));
    cases
}
