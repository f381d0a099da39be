//! The matrix's cases for operations that move elements.

use warpsmith::DType::{self, BF16, Bool, F16, F32, I32, I64, U8};

use crate::Case;

/// Cases that launch every kernel of the family, in words of each size.
pub fn cases() -> Vec<Case> {
    let rows = [
        (U8, 5, I64),
        (F16, 5, I32),
        (F32, 3, I64),
        (I32, 6, I64),
        (I64, 7, I32),
        (BF16, 640, I64),
    ];
    let mut cases = Vec::new();
    for (dtype, width, index) in rows {
        cases.extend(arrangements(dtype, width));
        cases.extend(by_index(dtype, width, index));
    }
    cases.push(Case::new("tril").random("x", Bool, [2, 19, 23]).arg("diagonal", 4));
    cases
}

fn arrangements(dtype: DType, width: usize) -> Vec<Case> {
    let x = |op| Case::new(op).random("x", dtype, [6, width]);
    vec![
        x("cat").random("x1", dtype, [6, 9]).arg("axis", 1),
        x("stack").random("x1", dtype, [6, width]).arg("axis", -1),
        x("pad").arg("pad", [1, 2, 0, 3]).arg("value", 7.0),
        x("pad").arg("pad", [2, 1, 5, 3]).arg("mode", "reflect"),
        x("pad").arg("pad", [9, 0, 1, 1]).arg("mode", "replicate"),
        x("flip").arg("axes", [0, 1]),
        x("repeat").arg("counts", [2, 1, 3]),
        x("triu").arg("diagonal", -1),
    ]
}

fn by_index(dtype: DType, width: usize, index: DType) -> Vec<Case> {
    let at = |op, axis: usize, shape: &[usize], indices: &[f64]| {
        Case::new(op)
            .random("x", dtype, [6, width])
            .values("indices", index, shape, indices)
            .arg("axis", axis)
    };
    let write = |op, indices: &[f64]| {
        at(op, 0, &[indices.len()], indices).random("source", dtype, [indices.len(), width])
    };
    let (repeating, bad) = ([5.0, 0.0, 3.0, 3.0, 1.0, 3.0], "an index is out of range");
    vec![
        at("index_select", 0, &[2, 3], &repeating).label("rows"),
        at("index_select", 1, &[2], &[2.0, 0.0]).label("columns"),
        at("index_select", 0, &[2], &[1.0, 6.0]).label("past-the-end").refused(bad),
        at("index_select", 0, &[1], &[-1.0]).label("negative").refused(bad),
        at("gather", 0, &[7, 3], &repeating),
        at("gather", 0, &[1, 2], &[0.0, 2e9]).label("past-the-end").refused(bad),
        write("index_copy", &[4.0]).label("one"),
        write("index_copy", &repeating),
        write("index_copy", &[2.0, 6.0]).label("past-the-end").refused(bad),
        write("index_add", &repeating),
        write("index_add", &[-1.0]).label("negative").refused(bad),
    ]
}
