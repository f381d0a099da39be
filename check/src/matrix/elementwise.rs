//! The matrix's cases for elementwise operations.

use serde_json::json;
use warpsmith::DType::{self, BF16, Bool, F16, F32, I32, I64, U8};

use crate::{Case, FLOATS, INTEGERS};

/// Several whole warps of every kernel, and a part of one.
const LEN: usize = 2 * 1024 + 77;

/// Cases that launch every kernel of the family.
pub fn cases() -> Vec<Case> {
    let per_type =
        |dtype| [unary(dtype), binary(dtype), layouts(dtype), snake(dtype), fused(dtype)];
    let others = [
        DType::ALL.map(casts).concat(),
        DType::ALL.map(masks).concat(),
        INTEGERS.map(integers).concat(),
        logic(),
        copies(),
    ];
    FLOATS.into_iter().flat_map(per_type).chain(others).flatten().collect()
}

fn unary(dtype: DType) -> Vec<Case> {
    let plain = "neg abs sqr sqrt recip exp log sin cos tanh sigmoid relu gelu gelu_tanh silu \
        sign rsqrt floor ceil round erf softplus";
    let with_options = [
        Case::new("leaky_relu").arg("slope", 0.1),
        Case::new("scale").arg("factor", 0.3),
        Case::new("elu").arg("alpha", 1.5),
        Case::new("pow_scalar").arg("exponent", 3),
        Case::new("clamp").arg("min", -0.5).arg("max", 1.0),
    ];
    let cases = plain.split(' ').map(Case::new).chain(with_options);
    let angles = [0.5, -3.0, 6e4, 7e4, -1e10, 3e38, 2.0];
    let large =
        ["sin", "cos"].map(|op| Case::new(op).label("large").values("x", dtype, [LEN], &angles));
    cases.map(|case| case.random("x", dtype, [LEN])).chain(large).collect()
}

fn binary(dtype: DType) -> Vec<Case> {
    let case = |op| Case::new(op).random("lhs", dtype, [LEN]).random("rhs", dtype, [LEN]);
    ["add", "sub", "mul", "div", "maximum", "minimum", "pow", "atan2"].map(case).into()
}

fn integers(dtype: DType) -> Vec<Case> {
    let unary = "neg abs sqr sign".split(' ').map(Case::new);
    let unary = unary.chain([
        Case::new("scale").arg("factor", 77),
        Case::new("clamp").arg("min", 3).arg("max", 200),
    ]);
    let binary = "add sub mul div rem maximum minimum".split(' ').map(|op| {
        Case::new(op).random("lhs", dtype, [70, 7]).values(
            "rhs",
            dtype,
            [7],
            &[0.0, 1.0, -1.0, 7.0, -300.0, 255.0, 2e9],
        )
    });
    unary.map(|case| case.random("x", dtype, [LEN / 4])).chain(binary).collect()
}

fn masks(dtype: DType) -> Vec<Case> {
    let edges = [2.0, f64::NAN, -1.0, 0.0, -0.0, f64::NEG_INFINITY, 1.0];
    let compare =
        |op| Case::new(op).values("lhs", dtype, [83, 1], &edges).values("rhs", dtype, [16], &edges);
    let mut cases = Vec::from(["eq", "ne", "lt", "le", "gt", "ge"].map(compare));
    cases.extend([
        Case::new("where").random("lhs", dtype, [LEN]).random("rhs", dtype, [LEN]).random(
            "condition",
            Bool,
            [LEN],
        ),
        Case::new("masked_fill")
            .random("x", dtype, [3, 701])
            .random("mask", Bool, [701])
            .arg("value", 1),
    ]);
    cases.extend(dtype.float_type().map(|_| Case::new("isnan").values("x", dtype, [LEN], &edges)));
    cases
}

fn logic() -> Vec<Case> {
    let case = |op| Case::new(op).random("lhs", Bool, [5, 101]).random("rhs", Bool, [101]);
    let not = Case::new("logical_not").random("x", Bool, [505]);
    ["logical_and", "logical_or", "logical_xor"].map(case).into_iter().chain([not]).collect()
}

/// One case for each way in which a kernel can find an operand's elements.
fn layouts(dtype: DType) -> Vec<Case> {
    let with =
        |label: &str, shape: &[usize]| Case::new("sub").label(label).random("lhs", dtype, shape);
    vec![
        with("scalar", &[LEN]).random("rhs", dtype, []),
        with("row", &[3, 1024]).random("rhs", dtype, [1024]),
        with("odd-row", &[3, 1021]).random("rhs", dtype, [1021]),
        with("channel", &[2, 3, 29, 29]).random("rhs", dtype, [3, 1, 1]),
        with("small-channel", &[5, 40, 3, 3]).random("rhs", dtype, [40, 1, 1]),
        with("short-row", &[700, 3]).random("rhs", dtype, [3]),
        with("outer", &[37, 1]).random("rhs", dtype, [53]),
        with("misaligned", &[LEN]).strided("rhs", dtype, [LEN], [1], 1),
        with("stepped", &[LEN]).strided("rhs", dtype, [LEN], [3], 0),
        with("narrowed", &[30, 64]).strided("rhs", dtype, [30, 64], [128, 1], 64),
        with("transposed", &[41, 43]).permuted("rhs", dtype, [43, 41], [1, 0]),
        with("rank-8", &[2, 3, 2, 3, 2, 3, 2, 9]).random("rhs", dtype, [3, 1, 3, 1, 3, 1, 9]),
        with("empty", &[2, 1, 0]).random("rhs", dtype, [3, 1]),
    ]
}

fn casts(from: DType) -> Vec<Case> {
    let to = |to: DType| {
        let case = Case::new("cast").arg("to", to.name());
        [case.clone().random("x", from, [LEN]), case.strided("x", from, [9, 131], [140, 1], 3)]
    };
    DType::ALL.into_iter().flat_map(to).collect()
}

fn copies() -> Vec<Case> {
    let of = |dtype| {
        let case = Case::new("contiguous");
        [
            case.clone().strided("x", dtype, [9, 131], [140, 1], 3),
            case.strided("x", dtype, [300, 3], [0, 2], 0),
            Case::new("fill").random("x", dtype, [LEN]).random("value", dtype, []),
        ]
    };
    [F32, BF16, I32, I64, U8].into_iter().flat_map(of).collect()
}

fn snake(dtype: DType) -> Vec<Case> {
    let case = |x: &[usize], parameters: &[usize], [alpha, inv_beta]: [DType; 2]| {
        Case::new("snake")
            .random("x", dtype, x)
            .random("alpha", alpha, parameters)
            .random("inv_beta", inv_beta, parameters)
    };
    vec![
        case(&[2, 3, 601], &[3, 1], [F32, F32]),
        case(&[2, 3, 601], &[3, 1], [dtype, dtype]),
        case(&[2, 33, 24], &[24], [F32, F32]),
        case(&[2, 3, 601], &[3, 1], [F32, dtype]),
    ]
}

fn fused(dtype: DType) -> Vec<Case> {
    let case = |label, expression| Case::new("fused").label(label).arg("expression", expression);
    let shared = json!(["sub", ["mul", "a", "b"], 0.5]);
    vec![
        case("swiglu", json!(["mul", ["silu", "a"], "b"]))
            .strided("a", dtype, [9, 160], [320, 1], 0)
            .strided("b", dtype, [9, 160], [320, 1], 160),
        case("mixed", json!(["add", ["gelu", ["add", "a", "b"]], "c"]))
            .random("a", BF16, [3, 701])
            .random("b", F32, [701])
            .random("c", F16, [3, 1])
            .arg("out", dtype.name()),
        case(
            "masked",
            json!(["where", ["logical_and", "m", ["gt", "a", 0.25]], ["log", "a"], -1.5]),
        )
        .random("a", dtype, [LEN])
        .random("m", Bool, [LEN]),
        case("test", json!(["logical_or", ["isnan", ["sqrt", "a"]], ["ge", "a", 1]]))
            .random("a", dtype, [LEN])
            .arg("out", "bool"),
        case("shared", json!(["sub", ["tanh", shared], ["maximum", shared, "a"]]))
            .random("a", dtype, [LEN])
            .random("b", dtype, [LEN]),
    ]
}
