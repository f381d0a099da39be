//! The table of `docs/operations.md` is true, and complete.

use std::collections::BTreeSet;

use warpsmith::{DType, Device};
use warpsmith_check::operations::{Family, SIGNATURES, Signature};
use warpsmith_check::{Case, FLOATS, json, on_every_backend};

const PAGE: &str = include_str!("../docs/operations.md");

/// The cells of the page's first table, header first.
fn table() -> Vec<Vec<&'static str>> {
    let lines = PAGE.lines().skip_while(|line| !line.starts_with('|'));
    let lines = lines.take_while(|line| line.starts_with('|')).filter(|line| !line.contains("---"));
    lines.map(|line| line.trim_matches('|').split('|').map(str::trim).collect()).collect()
}

fn operations(cell: &str) -> impl Iterator<Item = &str> {
    cell.split('`').skip(1).step_by(2)
}

fn small_case(op: &str, dtype: DType) -> Case {
    let with = |names: &[&str]| {
        names.iter().fold(Case::new(op), |case, name| case.random(name, dtype, [3, 3, 3]))
    };
    match (op, Signature::of(op).unwrap().family) {
        ("cast", _) => with(&["x"]).arg("to", "f16"),
        ("scale", _) => with(&["x"]).arg("factor", 0.3),
        ("fill", _) => with(&["x"]).random("value", dtype, []),
        ("pad", _) => with(&["x"]).arg("pad", [1, 2]),
        ("index_select", _) => with(&["x"]).values("indices", DType::I64, [2], &[2.0, 0.0]),
        ("cat" | "all_reduce", _) => with(&["x0", "x1"]),
        (_, Family::Binary | Family::Matmul) => with(&["lhs", "rhs"]),
        (_, Family::Snake) => with(&["x", "alpha", "inv_beta"]),
        (_, Family::Fused) => with(&["x"]).arg("expression", json!(["mul", ["sin", "x"], "x"])),
        (_, Family::Conv) => with(&["x", "weight"]),
        _ => with(&["x"]),
    }
}

#[test]
fn every_operation_is_listed() {
    let listed: BTreeSet<_> = table().iter().flat_map(|row| operations(row[0])).collect();
    assert_eq!(listed, SIGNATURES.iter().flat_map(|signature| signature.ops.split(' ')).collect());
}

fn every_cell_is_true(device: &Device) {
    let (table, heading) = (table(), device.info().arch.map_or("CPU", |arch| arch.name()));
    let column = table[0].iter().position(|&cell| cell == heading).unwrap();
    for row in &table[1..] {
        for op in operations(row[0]) {
            FLOATS.into_iter().for_each(|dtype| small_case(op, dtype).assert_on(device));
            for case in [DType::I32, DType::I64].map(|dtype| small_case(op, dtype)) {
                match row[column] {
                    "all" => case.assert_on(device),
                    // The library call would not compile, so it is the runner that refuses.
                    "floats" => case.refused("not a float").assert_on(device),
                    other => panic!("unknown cell `{other}`"),
                }
            }
        }
    }
}

on_every_backend!(every_cell_is_true);
