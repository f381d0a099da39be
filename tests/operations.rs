//! The table of `docs/operations.md` is true, and complete.

use std::any::type_name_of_val;
use std::collections::BTreeSet;

use warpsmith::{Conv1d, ConvTranspose, DType, Device, Tensor};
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

/// The operations whose cell under `heading` is `types`.
fn taking(types: &str, heading: &str) -> BTreeSet<&'static str> {
    let table = table();
    let column = table[0].iter().position(|&cell| cell == heading).unwrap();
    assert!(table[1..].iter().all(|row| ["all", "floats"].contains(&row[column])));
    table.iter().filter(|row| row[column] == types).flat_map(|row| operations(row[0])).collect()
}

fn the_listed_types_work(device: &Device) {
    let heading = device.info().arch.map_or("CPU", |arch| arch.name());
    let all = [&FLOATS[..], &[DType::I32, DType::I64]].concat();
    for (cell, dtypes) in [("floats", &FLOATS[..]), ("all", &all)] {
        for op in taking(cell, heading) {
            dtypes.iter().for_each(|&dtype| small_case(op, dtype).assert_on(device));
        }
    }
}

on_every_backend!(the_listed_types_work);

/// Whether `$Type::<$T>::$function` does not exist. A type's own function wins over a trait's, so
/// this one is found only if the bounds on the library's keep `$T` out.
macro_rules! lacks {
    ($Type:ident<$T:ty>::$function:ident) => {{
        #[allow(dead_code, clippy::new_ret_no_self, reason = "only its name matters")]
        trait StandIn {
            fn $function() {}
        }
        impl<T> StandIn for T {}
        type_name_of_val(&$Type::<$T>::$function).contains("StandIn")
    }};
}

/// The operations that neither integer type has, among the methods of these names and the others.
macro_rules! lacked_by_integers {
    ($($method:ident)+; $($op:ident by $Type:ident::$function:ident),+) => {
        lacked_by_integers!($($method by Tensor::$method,)+ $($op by $Type::$function),+)
    };
    ($($op:ident by $Type:ident::$function:ident),+) => {
        [$((stringify!($op), lacks!($Type<i32>::$function) && lacks!($Type<i64>::$function))),+]
            .into_iter()
            .filter_map(|(op, lacked)| lacked.then_some(op))
    };
}

#[test]
fn the_types_left_out_do_not_compile() {
    assert!(!lacks!(Tensor<f32>::exp) && !lacks!(Tensor<i32>::contiguous));
    let lacked = lacked_by_integers!(
        neg abs sqr sqrt recip scale clamp exp log sin cos tanh sigmoid relu leaky_relu gelu
        gelu_tanh silu snake add sub mul div maximum minimum cast sum mean max min argmax argmin
        softmax rms_norm layer_norm matmul;
        fused by Tensor::as_input, conv1d by Conv1d::new, conv_transpose by ConvTranspose::new
    );
    // A free function has no stand-in: `all_reduce` has a doctest that must not compile.
    let lacked: BTreeSet<_> = lacked.chain(["all_reduce"]).collect();
    table()[0][1..].iter().for_each(|heading| assert_eq!(taking("floats", heading), lacked));
}
