//! Operations in which each output depends on one element of each input.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use warpsmith::DType;

use super::Reference;
use super::operand::{Operand, broadcast, together};
use super::scalar::{self, Binary, Estimate, Unary, ulp};
use crate::{Case, FLOATS};

pub fn unary(case: &Case) -> Result<Reference> {
    let x = Operand::float(case, "x")?;
    let (dtype, shape, scalars) =
        (case.output_dtype()?, x.shape.clone(), case.unary_scalars()?.map(|scalar| scalar as f32));
    match Unary::named(case.op())? {
        Unary::Exact(f) => {
            Reference::exact(dtype, shape, move |i| f(x.at(i) as f32, scalars).into())
        }
        f => Reference::rounded(dtype, shape, move |i| f.estimate(x.at(i), scalars, dtype)),
    }
}

pub fn binary(case: &Case) -> Result<Reference> {
    let [lhs, rhs] = Operand::pair(case, &FLOATS)?;
    let (dtype, shape, f) = (case.output_dtype()?, lhs.shape.clone(), Binary::named(case.op())?);
    let estimate = move |i| f.estimate(lhs.at(i), rhs.at(i), dtype);
    match f {
        Binary::Transcendental(_) => Reference::rounded(dtype, shape, estimate),
        _ => Reference::exact(dtype, shape, move |i| estimate(i).value),
    }
}

pub fn convert(case: &Case) -> Result<Reference> {
    let mut x = Operand::of(case, "x")?;
    if case.op() == "fill" {
        x = Operand::typed(case, "value", &[x.dtype()])?.broadcast_to(&x.shape)?;
    }
    let (dtype, from_float) = (case.output_dtype()?, x.dtype().float_type().is_some());
    Reference::exact(dtype, x.shape.clone(), move |i| match from_float {
        true => x.at(i),
        false => super::integer::convert(x.at(i) as i64, dtype),
    })
}

pub fn snake(case: &Case) -> Result<Reference> {
    let x = Operand::float(case, "x")?;
    let alpha = Operand::typed(case, "alpha", &[x.dtype(), DType::F32])?;
    let inv_beta = Operand::typed(case, "inv_beta", &[x.dtype(), DType::F32])?;
    let [x, alpha, inv_beta] = together([x, alpha, inv_beta])?;
    Reference::rounded(case.output_dtype()?, x.shape.clone(), move |i| {
        scalar::snake(x.at(i), alpha.at(i), inv_beta.at(i))
    })
}

pub fn all_reduce(case: &Case) -> Result<Reference> {
    let names = case.input_names();
    let first = Operand::float(case, names[0])?;
    let ranks = names.iter().map(|name| Operand::typed(case, name, &[first.dtype()]));
    let ranks = ranks.collect::<Result<Vec<_>>>()?;
    ensure!(ranks.iter().all(|rank| rank.shape == first.shape), "the ranks' shapes differ");
    Reference::exact(case.output_dtype()?, first.shape, move |i| {
        ranks.iter().map(|rank| rank.at(i) as f32).sum::<f32>().into()
    })
}

pub fn fused(case: &Case) -> Result<Reference> {
    const FUSED: [DType; 4] = [DType::F32, DType::F16, DType::BF16, DType::Bool];
    ensure!(FUSED.contains(&case.output_dtype()?), "an expression gives no integers");
    let inputs = case.input_names().into_iter().map(|name| Operand::typed(case, name, &FUSED));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let shape = broadcast(&inputs.iter().map(|input| &input.shape[..]).collect::<Vec<_>>())?;
    let root = Node::parse(case.json("expression").context("no `expression`")?, case, &shape)?;
    Reference::rounded(case.output_dtype()?, shape, move |i| root.estimate(i))
}

/// An expression, written in JSON as an input's name, a number, or `[function, arguments...]`.
enum Node {
    Input(Operand),
    Constant(f32),
    Unary(Unary, Box<Node>, [f32; 2]),
    Binary(Binary, Box<[Node; 2]>),
    /// The condition, and then its two outcomes.
    Where(Box<[Node; 3]>),
}

impl Node {
    fn parse(json: &Value, case: &Case, shape: &[usize]) -> Result<Self> {
        let node = |json| Self::parse(json, case, shape);
        let number = |json: &Value| json.as_f64().with_context(|| format!("{json} is no number"));
        if let Some(name) = json.as_str() {
            return Ok(Self::Input(Operand::of(case, name)?.broadcast_to(shape)?));
        }
        let Some(call) = json.as_array() else { return Ok(Self::Constant(number(json)? as f32)) };
        let [Value::String(name), first, rest @ ..] = &call[..] else { bail!("{json} is no call") };
        if let ("where", [if_true, if_false]) = (&name[..], rest) {
            return Ok(Self::Where(Box::new([node(first)?, node(if_true)?, node(if_false)?])));
        }
        if let (Ok(f), [second]) = (Binary::named(name), rest) {
            return Ok(Self::Binary(f, Box::new([node(first)?, node(second)?])));
        }
        let mut scalars = [0.0; 2];
        for (scalar, json) in scalars.iter_mut().zip(rest) {
            *scalar = number(json)? as f32;
        }
        Ok(Self::Unary(Unary::named(name)?, Box::new(node(first)?), scalars))
    }

    /// Carries each step's slack through the later steps, by trying both ends of its range.
    fn estimate(&self, i: usize) -> Estimate {
        let ends = |x: Estimate| [x.value - x.slack, x.value + x.slack];
        let widened = |centre: Estimate, others: &[f64]| {
            let spread = others.iter().fold(0f64, |far, y| far.max((y - centre.value).abs()));
            Estimate { slack: centre.slack + spread + ulp(centre.value, DType::F32), ..centre }
        };
        match self {
            Self::Input(input) => Estimate { value: input.at(i), slack: 0.0 },
            Self::Constant(value) => Estimate { value: (*value).into(), slack: 0.0 },
            Self::Unary(f, x, scalars) => {
                let (x, f) = (x.estimate(i), |x| f.estimate(x, *scalars, DType::F32));
                let (centre, ends) = (f(x.value), ends(x).map(|x| f(x).value));
                let is_certain =
                    centre.slack == 0.0 && ends == [centre.value; 2] && centre.value.fract() == 0.0;
                if is_certain { centre } else { widened(centre, &ends) }
            }
            Self::Binary(f, arguments) => {
                let [a, b] = arguments.each_ref().map(|argument| argument.estimate(i));
                let (is_test, f) =
                    (matches!(f, Binary::Test(_)), |a, b| f.estimate(a, b, DType::F32));
                let corners = ends(a).map(|a| ends(b).map(|b| f(a, b).value));
                let (centre, corners) = (f(a.value, b.value), corners.as_flattened());
                let is_certain = is_test && corners.iter().all(|&corner| corner == centre.value);
                if is_certain { centre } else { widened(centre, corners) }
            }
            Self::Where(arguments) => {
                let [condition, a, b] = arguments.each_ref().map(|argument| argument.estimate(i));
                let (chosen, other) = if condition.value != 0.0 { (a, b) } else { (b, a) };
                let is_in_doubt = condition.slack > condition.value.abs();
                if is_in_doubt { widened(chosen, &ends(other)) } else { chosen }
            }
        }
    }
}
