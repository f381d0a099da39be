//! Typed access to a case's JSON options. An option that is `null` counts as absent.

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use warpsmith::DType;

use super::Case;
use crate::BlockFormat;
use crate::array::round;

/// The type with this name, such as `bf16`.
pub fn parse_dtype(name: &str) -> Result<DType> {
    DType::ALL
        .into_iter()
        .find(|dtype| dtype.name() == name)
        .with_context(|| format!("unknown type `{name}`"))
}

impl Case {
    pub(crate) fn json(&self, name: &str) -> Option<&Value> {
        self.args.get(name).filter(|value| !value.is_null())
    }

    pub(crate) fn option<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self.json(name).map(T::deserialize).transpose();
        parsed.with_context(|| format!("{}: bad option `{name}`", self.op))
    }

    pub(crate) fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.option(name)?.unwrap_or(false))
    }

    /// A real number. JSON has no infinity or NaN, so those come as strings.
    pub(crate) fn number(&self, name: &str, default: f64) -> Result<f64> {
        match self.json(name) {
            Some(Value::String(text)) => {
                text.parse().with_context(|| format!("{}: bad option `{name}`", self.op))
            }
            _ => Ok(self.option(name)?.unwrap_or(default)),
        }
    }

    /// The scalars of a unary operation, in the order of its arguments.
    pub(crate) fn unary_scalars(&self) -> Result<[f64; 2]> {
        Ok(match self.op() {
            "scale" => [self.number("factor", 1.0)?, 0.0],
            "elu" => [self.number("alpha", 1.0)?, 0.0],
            "pow_scalar" => [self.number("exponent", 1.0)?, 0.0],
            "clamp" => [self.number("min", f64::NEG_INFINITY)?, self.number("max", f64::INFINITY)?],
            _ => [self.number("slope", 0.01)?, 0.0],
        })
    }

    /// The scalars of a unary operation on integers: whole, and in their range. Infinities stand for
    /// its ends.
    pub(crate) fn integer_scalars(&self) -> Result<[i64; 2]> {
        let (scalars, dtype) = (self.unary_scalars()?, self.dtype()?);
        let is_held = |&scalar: &f64| scalar.is_infinite() || round(scalar, dtype) == scalar;
        let takes_scalars = matches!(self.op(), "scale" | "clamp");
        ensure!(
            !takes_scalars || scalars.iter().all(is_held),
            "{}: {dtype} cannot hold {scalars:?}",
            self.op
        );
        Ok(scalars.map(|scalar| round(scalar, dtype) as i64))
    }

    /// An option that is one of some words, the first of which is the default.
    pub(crate) fn word(&self, name: &str, words: &[&'static str]) -> Result<&'static str> {
        let Some(given) = self.option::<String>(name)? else { return Ok(words[0]) };
        let word = words.iter().copied().find(|&word| word == given);
        word.with_context(|| {
            format!("{}: `{name}` is `{given}`, and may be {}", self.op, words.join(" or "))
        })
    }

    /// The window of an attention. In a case file, 0 is none.
    pub(crate) fn window(&self) -> Result<Option<usize>> {
        Ok(self.option("window")?.filter(|&window| window != 0))
    }

    /// The format of quantised weights.
    pub fn block_format(&self) -> Result<BlockFormat> {
        BlockFormat::named(&self.option::<String>("type")?.context("the option `type` is missing")?)
    }

    /// What lies between the inputs for `interpolate`, and beyond the edges for `pad`.
    pub(crate) fn mode(&self) -> Result<&'static str> {
        match self.op() {
            "interpolate" => self.word("mode", &["nearest", "linear", "bilinear"]),
            _ => self.word("mode", &["constant", "reflect", "replicate"]),
        }
    }

    /// Whether an interpolation along this many axes aligns the corners, unless it takes the nearest.
    pub(crate) fn interpolation(&self, axes: usize) -> Result<Option<bool>> {
        match (self.mode()?, axes, self.flag("align_corners")?) {
            ("nearest", _, false) => Ok(None),
            ("nearest", ..) => bail!("interpolate: `align_corners` has no meaning for nearest"),
            ("linear", 1, aligns) | ("bilinear", 2, aligns) => Ok(Some(aligns)),
            (mode, ..) => bail!("interpolate: {mode} does not suit {axes} spatial axes"),
        }
    }

    /// A pool's kernel, stride, padding and dilation.
    pub(crate) fn window_options(&self) -> Result<[[usize; 2]; 4]> {
        let kernel = self.pair("kernel", 0)?;
        let stride =
            if self.list::<usize>("stride")?.is_empty() { kernel } else { self.pair("stride", 0)? };
        Ok([kernel, stride, self.pair("padding", 0)?, self.pair("dilation", 1)?])
    }

    /// A value for the height and one for the width.
    pub(crate) fn pair(&self, name: &str, default: usize) -> Result<[usize; 2]> {
        self.per_axis(name, 2, default).map(|values| [values[0], values[1]])
    }

    /// Whether the case judges the second result of a sort, or the sum that a norm takes.
    pub(crate) fn returns_other(&self) -> Result<bool> {
        let other = if self.op.ends_with("norm") { "sum" } else { "indices" };
        Ok(self.word("returns", &["values", other])? == other)
    }

    /// A list, which may be written as one bare value.
    pub(crate) fn list<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<T>> {
        match self.json(name) {
            Some(Value::Array(_)) => Ok(self.option(name)?.unwrap_or_default()),
            _ => Ok(self.option(name)?.into_iter().collect()),
        }
    }

    /// One value for each of `axes` spatial axes; a single value serves them all.
    pub(crate) fn per_axis(&self, name: &str, axes: usize, default: usize) -> Result<Vec<usize>> {
        let values = self.list(name)?;
        if values.len() <= 1 {
            return Ok(vec![values.first().copied().unwrap_or(default); axes]);
        }
        ensure!(values.len() == axes, "{}: {name} {values:?} for {axes} spatial axes", self.op);
        Ok(values)
    }

    /// A convolution's padding before and after each spatial axis, of which `kernel` has the sizes.
    pub(crate) fn padding(&self, kernel: &[usize]) -> Result<Vec<[usize; 2]>> {
        let axes = kernel.len();
        match self.json("padding").and_then(Value::as_str).filter(|_| self.op != "conv_transpose") {
            Some("valid") => Ok(vec![[0, 0]; axes]),
            Some("same") => {
                let unit_stride = self.per_axis("stride", axes, 1)? == vec![1; axes];
                ensure!(unit_stride, "{}: padding \"same\" needs stride 1", self.op);
                let spans = kernel.iter().zip(self.per_axis("dilation", axes, 1)?);
                let spans = spans.map(|(size, step)| size.saturating_sub(1).saturating_mul(step));
                Ok(spans.map(|span| [span / 2, span.div_ceil(2)]).collect())
            }
            _ => Ok(self.per_axis("padding", axes, 0)?.into_iter().map(|p| [p, p]).collect()),
        }
    }

    /// The axes to reduce. As in PyTorch, naming none reduces them all.
    pub(crate) fn reduced_axes(&self, rank: usize) -> Result<Vec<isize>> {
        let axes = self.list(if self.gives_positions() { "axis" } else { "axes" })?;
        Ok(if axes.is_empty() { (0..rank as isize).collect() } else { axes })
    }

    /// `full`, `tf32` or `split`.
    pub(crate) fn precision(&self) -> Result<&'static str> {
        match self.option::<String>("precision")?.as_deref() {
            None if self.flag("tf32")? => Ok("tf32"),
            None | Some("full") => Ok("full"),
            Some("tf32") => Ok("tf32"),
            Some("split") => Ok("split"),
            Some(other) => bail!("{}: unknown precision `{other}`", self.op),
        }
    }

    /// Whether the operation is `argmax` or `argmin`.
    pub(crate) fn gives_positions(&self) -> bool {
        self.op.starts_with("arg")
    }

    /// The type of the result.
    pub(crate) fn output_dtype(&self) -> Result<DType> {
        match self.option::<String>("to")?.or(self.option("out")?) {
            Some(name) => parse_dtype(&name),
            None if self.op == "cast" => bail!("cast needs the option `to`"),
            None => self.own_dtype(),
        }
    }

    /// The type that the operation gives, unless `out` names another.
    pub(crate) fn own_dtype(&self) -> Result<DType> {
        let dtype = self.dtype()?;
        Ok(match self.op() {
            "argmax" | "argmin" | "sample" => DType::I64,
            "dequantize" => DType::F32,
            "sum" | "cumsum" if dtype.float_type().is_none() => DType::I64,
            "sort" | "topk" if self.returns_other()? => DType::I64,
            "eq" | "ne" | "lt" | "le" | "gt" | "ge" | "isnan" => DType::Bool,
            _ => dtype,
        })
    }
}
