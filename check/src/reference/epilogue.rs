//! What matmul and the convolutions do to a sum of products:
//! `then(output_scale * (activation(scale * sum + bias) * gate + residuals))`.

use anyhow::Result;
use warpsmith::DType;

use super::operand::Operand;
use super::scalar::{self, Estimate, Unary, pow2};
use crate::Case;

/// A sum of products, and the same sum over absolute values, which scales the allowed error.
#[derive(Clone, Copy, Default)]
pub struct Dot {
    sum: f64,
    mass: f64,
    /// The error that the factors themselves may bring.
    doubt: f64,
}

impl Dot {
    #[inline]
    pub fn plus(self, product: f64) -> Self {
        Self { sum: self.sum + product, mass: self.mass + product.abs(), ..self }
    }

    /// Adds the product of a factor that may be off by its slack.
    #[inline]
    pub fn plus_estimate(self, factor: Estimate, weight: f64) -> Self {
        let doubt = if factor.slack > 0.0 { factor.slack * weight.abs() } else { 0.0 };
        Self { doubt: self.doubt + doubt, ..self.plus(factor.value * weight) }
    }
}

/// No activation is steeper, but for a leaky ReLU: GELU reaches 1.129.
const STEEPEST: f64 = 1.13;

enum Activation {
    Identity,
    Function(Unary, [f32; 2]),
    Snake { alpha: Operand, inv_beta: Operand },
}

pub struct Epilogue {
    scale: f64,
    bias: Option<Operand>,
    activation: Activation,
    residuals: [Option<Operand>; 2],
    output_scale: f64,
    then: Option<(Unary, [f32; 2])>,
    relative_error: f64,
}

impl Epilogue {
    /// For an output of `shape`, in which `inner_axes` follow the axis that vectors lie along.
    pub fn new(case: &Case, shape: &[usize], inner_axes: usize) -> Result<Self> {
        let spread =
            |p: Operand| if p.rank() == 1 { p.along(inner_axes) } else { p }.broadcast_to(shape);
        let types = [case.dtype()?, case.output_dtype()?];
        let parameter = |name| spread(Operand::typed(case, name, &[types[0], DType::F32])?);
        let weight = case.inputs.get("weight").map_or(types[0], |weight| weight.dtype());
        let scalars = case.unary_scalars()?.map(|scalar| scalar as f32);
        let activation = match case.option::<String>("activation")?.as_deref() {
            None => Activation::Identity,
            Some("snake") => {
                Activation::Snake { alpha: parameter("alpha")?, inv_beta: parameter("inv_beta")? }
            }
            Some(name) => Activation::Function(Unary::named(name)?, scalars),
        };
        let then = case.option::<String>("then")?.map(|name| Unary::named(&name)).transpose()?;
        let bias = Operand::optional(case, "bias", &[types[0], types[1], weight])?;
        let residual = |name| {
            Operand::optional(case, name, &types)?
                .map(|added| added.broadcast_to(shape))
                .transpose()
        };
        Ok(Self {
            scale: f64::from(case.number("scale", 1.0)? as f32),
            bias: bias.map(spread).transpose()?,
            activation,
            residuals: [residual("residual")?, residual("second_residual")?],
            output_scale: f64::from(case.number("output_scale", 1.0)? as f32),
            then: then.map(|function| (function, scalars)),
            relative_error: pow2(if case.precision()? == "tf32" { -10 } else { -20 }),
        })
    }

    /// How far off a sum may be.
    fn error(&self, dot: Dot) -> f64 {
        dot.mass * self.relative_error + dot.doubt
    }

    /// The output at a row-major position, from its sum of products.
    pub fn apply(&self, position: usize, dot: Dot) -> Estimate {
        self.apply_gated(position, dot, None)
    }

    /// The same, where a second sum may multiply the activated one.
    pub fn apply_gated(&self, position: usize, dot: Dot, up: Option<Dot>) -> Estimate {
        let at = |operand: &Option<Operand>| operand.as_ref().map_or(0.0, |o| o.at(position));
        let (bias, [first, second]) = (at(&self.bias), self.residuals.each_ref().map(at));
        let x = self.scale * dot.sum + bias;
        let slack = self.scale.abs() * self.error(dot) + bias.abs() * self.relative_error;
        let (value, slack) = match &self.activation {
            Activation::Identity => (x, slack),
            Activation::Function(f, scalars) => {
                let y = f.estimate(x, *scalars, DType::F32);
                // A gated function's own error is part of the sum's, which is at least twice it.
                (y.value, if matches!(f, Unary::Gated(_)) { slack } else { slack + y.slack })
            }
            Activation::Snake { alpha, inv_beta } => {
                let (alpha, inv_beta) = (alpha.at(position), inv_beta.at(position));
                let y = scalar::snake(x, alpha, inv_beta);
                (y.value, slack * (1.0 + (alpha * inv_beta).abs()) + y.slack)
            }
        };
        let (value, slack) = up.map_or((value, slack), |up| {
            (value * up.sum, slack * up.sum.abs() + (value.abs() + slack) * self.error(up))
        });
        let slack = slack + (first.abs() + second.abs()) * pow2(-20);
        let (value, slack) =
            ((value + first + second) * self.output_scale, slack * self.output_scale.abs());
        self.then.map_or(Estimate { value, slack }, |(function, scalars)| {
            let y = function.estimate(value, scalars, DType::F32);
            Estimate { slack: y.slack + slack * STEEPEST.max(scalars[0].abs().into()), ..y }
        })
    }
}
