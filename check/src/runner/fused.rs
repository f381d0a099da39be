//! Fused expressions, written in JSON as an input's name, a number, or `[function, arguments...]`.

use anyhow::{Context, Result, bail};
use serde_json::Value;
use warpsmith::{Bool, DType, Expr, ExprOperand, Fused};

use super::{Inputs, with_variant};
use crate::{AnyTensor, Case, with_float};

pub fn run(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    match case.input_names().len() {
        1 => run_with::<1>(case, inputs),
        2 => run_with::<2>(case, inputs),
        3 => run_with::<3>(case, inputs),
        4 => run_with::<4>(case, inputs),
        5 => run_with::<5>(case, inputs),
        6 => run_with::<6>(case, inputs),
        7 => run_with::<7>(case, inputs),
        8 => run_with::<8>(case, inputs),
        count => bail!("fused: {count} inputs, and the limit is 8"),
    }
}

fn run_with<const N: usize>(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let (names, json) = (case.input_names(), case.json("expression").context("no `expression`")?);
    let mut parsed = Ok(());
    let fused = Fused::<N>::new(|values| {
        parse(json, &names, &values).map_err(|error| parsed = Err(error)).unwrap_or(values[0])
    });
    parsed?;
    let mut tensors = Vec::new();
    for name in names {
        tensors.push(with_variant!(inputs.any(name)?, [F32 F16 BF16 Bool], x => x.as_input()));
    }
    let (fused, tensors) = (fused?, std::array::from_fn(|i| tensors[i]));
    let dtype = case.output_dtype()?;
    if dtype == DType::Bool {
        return Ok(fused.run_as::<Bool>(tensors)?.into());
    }
    with_float!(dtype, U => Ok(fused.run_as::<U>(tensors)?.into()))
}

fn parse<'g>(json: &Value, names: &[&str], values: &[Expr<'g>]) -> Result<Expr<'g>> {
    if let Some(constant) = json.as_f64() {
        // Whatever the first input is, both outcomes are the constant.
        return Ok(values[0].where_cond(constant as f32, constant as f32));
    }
    if let Some(name) = json.as_str() {
        let index = names.iter().position(|&known| known == name);
        return Ok(values[index.with_context(|| format!("the input `{name}` is missing"))?]);
    }
    let Some([Value::String(name), first, rest @ ..]) = json.as_array().map(Vec::as_slice) else {
        bail!("{json} is neither an input nor a call");
    };
    let expr = |json| parse(json, names, values);
    let numbers: Option<Vec<f32>> =
        rest.iter().map(|json| json.as_f64().map(|n| n as f32)).collect();
    match (name.as_str(), first.as_f64(), rest, numbers) {
        ("sub", Some(lhs), [rhs], _) => Ok(lhs as f32 - expr(rhs)?),
        ("div", Some(lhs), [rhs], _) => Ok(lhs as f32 / expr(rhs)?),
        ("where", _, [a, b], _) => Ok(expr(first)?.where_cond(expr(a)?, expr(b)?)),
        ("logical_and", _, [rhs], _) => Ok(expr(first)? & expr(rhs)?),
        ("logical_or", _, [rhs], _) => Ok(expr(first)? | expr(rhs)?),
        ("logical_xor", _, [rhs], _) => Ok(expr(first)? ^ expr(rhs)?),
        ("add" | "mul" | "maximum" | "minimum", Some(lhs), [rhs], _) => {
            binary(name, expr(rhs)?, lhs as f32)
        }
        (_, _, _, Some(numbers)) => unary(name, expr(first)?, &numbers),
        (_, _, [rhs], None) => binary(name, expr(first)?, expr(rhs)?),
        _ => bail!("{json} has the wrong arguments"),
    }
}

fn unary<'g>(name: &str, x: Expr<'g>, numbers: &[f32]) -> Result<Expr<'g>> {
    Ok(match (name, numbers) {
        ("neg", []) => -x,
        ("abs", []) => x.abs(),
        ("sqr", []) => x.sqr(),
        ("sqrt", []) => x.sqrt(),
        ("recip", []) => x.recip(),
        ("exp", []) => x.exp(),
        ("log", []) => x.log(),
        ("sin", []) => x.sin(),
        ("cos", []) => x.cos(),
        ("tanh", []) => x.tanh(),
        ("sigmoid", []) => x.sigmoid(),
        ("relu", []) => x.relu(),
        ("gelu", []) => x.gelu(),
        ("gelu_tanh", []) => x.gelu_tanh(),
        ("silu", []) => x.silu(),
        ("sign", []) => x.sign(),
        ("rsqrt", []) => x.rsqrt(),
        ("floor", []) => x.floor(),
        ("ceil", []) => x.ceil(),
        ("round", []) => x.round(),
        ("erf", []) => x.erf(),
        ("softplus", []) => x.softplus(),
        ("isnan", []) => x.isnan(),
        ("logical_not", []) => !x,
        ("elu", &[alpha]) => x.elu(alpha),
        ("pow_scalar", &[exponent]) => x.pow_scalar(exponent),
        ("leaky_relu", &[slope]) => x.leaky_relu(slope),
        ("scale", &[factor]) => x.scale(factor),
        ("clamp", &[min, max]) => x.clamp(min, max),
        (_, &[rhs]) => binary(name, x, rhs)?,
        _ => bail!("no function `{name}` takes a value and {} numbers", numbers.len()),
    })
}

fn binary<'g>(name: &str, lhs: Expr<'g>, rhs: impl ExprOperand<'g>) -> Result<Expr<'g>> {
    Ok(match name {
        "add" => lhs + rhs,
        "sub" => lhs - rhs,
        "mul" => lhs * rhs,
        "div" => lhs / rhs,
        "maximum" => lhs.maximum(rhs),
        "minimum" => lhs.minimum(rhs),
        "pow" => lhs.pow(rhs),
        "atan2" => lhs.atan2(rhs),
        "eq" => lhs.eq(rhs),
        "ne" => lhs.ne(rhs),
        "lt" => lhs.lt(rhs),
        "le" => lhs.le(rhs),
        "gt" => lhs.gt(rhs),
        "ge" => lhs.ge(rhs),
        _ => bail!("`{name}` is not a binary operation"),
    })
}
