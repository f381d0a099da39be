//! The table of `docs/operations.md` is true, and complete.

use std::any::type_name_of_val;
use std::collections::BTreeSet;

use warpsmith::{Bool, DType, Device, Tensor};
use warpsmith_check::matrix::attention::attention;
use warpsmith_check::matrix::quantized;
use warpsmith_check::operations::{Family, SIGNATURES, Signature};
use warpsmith_check::{BLOCK_FORMATS, Case, FLOATS, INTEGERS, json, on_every_backend};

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
        ("scale", _) => with(&["x"]).arg("factor", 3),
        ("fill", _) => with(&["x"]).random("value", dtype, []),
        ("pad", _) => with(&["x"]).arg("pad", [1, 2]),
        ("pow_scalar", _) => with(&["x"]).arg("exponent", 3),
        ("repeat", _) => with(&["x"]).arg("counts", [1, 2, 1]),
        ("topk", _) => with(&["x"]).arg("k", 2),
        ("dequantize", _) => quantized::dequantize(BLOCK_FORMATS[0], [3, 32], dtype),
        ("quantized_matmul", _) => quantized::product(BLOCK_FORMATS[0], dtype, &[3, 32], 3),
        ("conv2d", _) => {
            Case::new(op).random("x", dtype, [3, 3, 3]).random("weight", dtype, [2, 3, 2, 2])
        }
        ("max_pool2d" | "avg_pool2d", _) => with(&["x"]).arg("kernel", 2),
        ("adaptive_avg_pool2d" | "interpolate", _) => with(&["x"]).arg("size", 2),
        ("where", _) => with(&["lhs", "rhs"]).random("condition", DType::Bool, [3]),
        ("masked_fill", _) => with(&["x"]).random("mask", DType::Bool, [3]),
        ("gather", _) => with(&["x"]).values("indices", DType::I64, [2, 1, 3], &[2.0, 0.0]),
        ("index_select", _) => with(&["x"]).values("indices", DType::I64, [2], &[2.0, 0.0]),
        (_, Family::Index) => {
            with(&["x", "source"]).values("indices", DType::I32, [3], &[2.0, 0.0])
        }
        ("cat" | "stack" | "all_reduce", _) => with(&["x0", "x1"]),
        _ if Signature::of(op).unwrap().position("lhs") == Some(0) && op != "fused" => {
            with(&["lhs", "rhs"])
        }
        (_, Family::Attention) => attention(dtype, [1, 2, 1], [3, 3], 8),
        (_, Family::Rope) => Case::new(op)
            .random("x", dtype, [1, 2, 3, 4])
            .random("cos", DType::F32, [3, 2])
            .random("sin", DType::F32, [3, 2]),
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

/// Each operation, with the types of its row.
fn listed() -> Vec<(&'static str, Vec<DType>)> {
    let types = |cell: &str| match cell {
        "all" => DType::ALL.to_vec(),
        "numbers" => [FLOATS, INTEGERS].concat(),
        "floats" => FLOATS.to_vec(),
        "integers" => INTEGERS.to_vec(),
        "bool" => vec![DType::Bool],
        "floats and bool" => [&FLOATS[..], &[DType::Bool]].concat(),
        other => panic!("no types are called {other}"),
    };
    table()[1..].iter().flat_map(|row| operations(row[0]).map(|op| (op, types(row[1])))).collect()
}

fn the_listed_types_work(device: &Device) {
    for (op, dtypes) in listed() {
        dtypes.iter().for_each(|&dtype| small_case(op, dtype).assert_on(device));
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

/// The operations that `$T` lacks, among the methods of these names and the others.
macro_rules! lacked_by {
    ($T:ty) => {
        lacked_by!($T:
            add sub mul div maximum minimum neg abs sqr sign scale clamp rem sqrt rsqrt recip floor
            ceil round exp log pow pow_scalar sin cos atan2 tanh erf sigmoid relu leaky_relu elu
            softplus gelu gelu_tanh silu isnan logical_and logical_or logical_xor logical_not
            softmax log_softmax rms_norm layer_norm matmul contiguous cumsum sort topk;
            fused by Tensor::as_input
        )
    };
    ($T:ty: $($method:ident)+; $($op:ident by $Type:ident::$function:ident),+) => {
        [
            $((stringify!($method), lacks!(Tensor<$T>::$method)),)+
            $((stringify!($op), lacks!($Type<$T>::$function))),+
        ]
    };
}

/// Methods with type parameters of their own have no stand-in, and are left to their bounds.
#[test]
fn the_types_left_out_do_not_compile() {
    let listed = listed();
    let lacked = [
        (DType::F32, lacked_by!(f32)),
        (DType::U8, lacked_by!(u8)),
        (DType::Bool, lacked_by!(Bool)),
    ];
    for (dtype, operations) in lacked {
        for (op, is_lacked) in operations {
            let (_, dtypes) = listed.iter().find(|(name, _)| *name == op).unwrap();
            assert_eq!(is_lacked, !dtypes.contains(&dtype), "{op} on {dtype}");
        }
    }
}
