//! The matrix's cases for pooling, interpolation and group norm.

use crate::{Case, FLOATS};

/// Each operation on each type, in both layouts.
pub fn cases() -> Vec<Case> {
    let calls = [
        Case::new("max_pool2d").arg("kernel", 3).arg("stride", 2).arg("padding", 1),
        Case::new("avg_pool2d").arg("kernel", [2, 3]).arg("padding", 1).arg("ceil_mode", true),
        Case::new("adaptive_avg_pool2d").arg("size", [4, 5]),
        Case::new("interpolate").label("nearest").arg("size", [20, 7]),
        Case::new("interpolate").label("bilinear").arg("size", [20, 7]).arg("mode", "bilinear"),
        Case::new("group_norm").arg("groups", 3).arg("activation", "silu"),
    ];
    let with_inputs = |call: &Case| {
        let layouts = |dtype| {
            let channels_last = call.clone().permuted("x", dtype, [2, 9, 11, 6], [0, 3, 1, 2]);
            [call.clone().random("x", dtype, [2, 6, 9, 11]), channels_last]
        };
        FLOATS.map(layouts).concat()
    };
    calls.iter().flat_map(with_inputs).collect()
}
