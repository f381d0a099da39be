//! The problems to time: rows of a workloads file, and the cases that they stand for.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use warpsmith::DType;
use warpsmith_check::operations::{Family, Signature};
use warpsmith_check::{Case, parse_dtype};

/// Fields that describe the inputs. Any other field is an option of the operation.
const SIZES: [&str; 14] = [
    "batch", "m", "n", "k", "layout", "c_in", "c_out", "size", "kernel", "shape", "rhs", "permute",
    "axes", "inputs",
];

/// One row of a workloads file.
#[derive(Clone, Deserialize)]
pub struct Workload {
    pub op: String,
    pub name: String,
    /// An element type, or `tf32` or `split` for f32 at that precision.
    pub dtype: String,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

/// A workload, ready to run.
pub struct Problem {
    pub case: Case,
    /// Floating-point operations per call, for matmul and the convolutions.
    pub flops: f64,
}

/// `count` bf16 matmuls in all four layouts, with M, N and K uniform from 1 to `largest`.
pub fn random_matmuls(count: usize, largest: usize, seed: u64) -> Result<Vec<Workload>> {
    let mut rng = SmallRng::seed_from_u64(seed);
    let rows = ["nn", "nt", "tn", "tt"].iter().cycle().take(count).map(|layout| {
        let [m, n, k] = [(); 3].map(|()| rng.random_range(1..=largest));
        let name = format!("{m}x{n}x{k}-{layout}");
        json!({"op": "matmul", "name": name, "dtype": "bf16", "m": m, "n": n, "k": k, "layout": layout})
    });
    Ok(serde_json::from_value(rows.collect())?)
}

impl Workload {
    /// Whether this is the row that measures the memory ceiling.
    pub fn is_ceiling(&self) -> bool {
        self.op == "stream"
    }

    pub fn family(&self) -> Option<Family> {
        self.signature().map(|signature| signature.family)
    }

    /// Whether this kind of operation does so little arithmetic that memory sets its speed.
    pub fn is_memory_bound(&self) -> bool {
        !matches!(self.family(), Some(Family::Matmul | Family::Conv))
    }

    /// Whether the row sets none of its operation's options, such as an activation.
    pub fn is_plain(&self) -> bool {
        !self.fields.keys().any(|name| self.is_option(name))
    }

    /// Fields that mean nothing to the operation.
    pub fn unknown_fields(&self) -> impl Iterator<Item = &String> {
        self.fields.keys().filter(|name| !SIZES.contains(&name.as_str()) && !self.is_option(name))
    }

    pub fn problem(&self) -> Result<Problem> {
        let family = self.family().with_context(|| format!("unknown operation `{}`", self.op))?;
        let mut case = Case::new(self.operation());
        for (name, value) in self.fields.iter().filter(|(name, _)| self.is_option(name)) {
            case = case.arg(name, value);
        }
        let dtype = match self.dtype.as_str() {
            precision @ ("tf32" | "split") => {
                case = case.arg("precision", precision);
                DType::F32
            }
            name => parse_dtype(name)?,
        };
        match family {
            Family::Matmul => self.matmul(case, dtype),
            Family::Conv => self.conv(case, dtype),
            _ => Ok(Problem { case: self.memory_bound(case, family, dtype)?, flops: 0.0 }),
        }
    }

    fn operation(&self) -> &str {
        if self.is_ceiling() { "neg" } else { &self.op }
    }

    fn signature(&self) -> Option<&'static Signature> {
        Signature::of(self.operation())
    }

    fn is_option(&self, name: &str) -> bool {
        self.signature().is_some_and(|signature| signature.has_option(name))
    }

    fn optional<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let value = self.fields.get(name).filter(|value| !value.is_null());
        value.map(T::deserialize).transpose().with_context(|| format!("bad field `{name}`"))
    }

    fn field<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.optional(name)?.with_context(|| format!("the field `{name}` is missing"))
    }

    fn matmul(&self, mut case: Case, dtype: DType) -> Result<Problem> {
        let (m, n, k) = (self.field("m")?, self.field("n")?, self.field("k")?);
        let batch = self.optional("batch")?.unwrap_or(1);
        let layout = self.optional("layout")?.unwrap_or_else(|| String::from("nn"));
        ensure!(["nn", "nt", "tn", "tt"].contains(&&*layout), "`layout` must be nn, nt, tn or tt");
        for ((name, rows, columns), letter) in
            [("lhs", m, k), ("rhs", k, n)].into_iter().zip(layout.chars())
        {
            case = match letter {
                'n' => case.random(name, dtype, [batch, rows, columns]),
                _ => case.permuted(name, dtype, [batch, columns, rows], [0, 2, 1]),
            };
        }
        Ok(Problem { case, flops: 2.0 * product(&[batch, m, n, k]) })
    }

    fn conv(&self, case: Case, dtype: DType) -> Result<Problem> {
        let (c_in, c_out): (usize, usize) = (self.field("c_in")?, self.field("c_out")?);
        let (size, kernel): (Vec<_>, Vec<_>) = (self.field("size")?, self.field("kernel")?);
        let batch = self.optional("batch")?.unwrap_or(1);
        let groups = self.optional("groups")?.unwrap_or(1);
        let divides = groups > 0 && c_in.is_multiple_of(groups) && c_out.is_multiple_of(groups);
        ensure!(divides, "`groups` does not divide the channels");
        let transposed = self.op == "conv_transpose";
        let channels = if transposed { [c_in, c_out / groups] } else { [c_out, c_in / groups] };
        let weight = [&channels[..], &kernel].concat();
        let case = case
            .random("x", dtype, [&[batch, c_in][..], &size].concat())
            .random("weight", dtype, &weight)
            .random("bias", dtype, [c_out]);
        // Each weight meets every input position of a transpose, and every output position else.
        let output = warpsmith_check::Reference::of(&case)?;
        let positions = product(if transposed { &size } else { &output.shape()[2..] });
        Ok(Problem { case, flops: 2.0 * batch as f64 * product(&weight) * positions })
    }

    fn memory_bound(&self, case: Case, family: Family, dtype: DType) -> Result<Case> {
        if family == Family::Fused {
            let inputs: BTreeMap<String, Vec<usize>> = self.field("inputs")?;
            return Ok(inputs
                .iter()
                .fold(case, |case, (name, shape)| case.random(name, dtype, shape)));
        }
        let shape = match self.optional::<Vec<usize>>("shape")? {
            None if self.is_ceiling() => vec![1 << 28],
            _ => self.field("shape")?,
        };
        let first = if family == Family::Binary { "lhs" } else { "x" };
        let case = match self.optional::<Vec<usize>>("permute")? {
            Some(axes) => {
                let complete =
                    axes.len() == shape.len() && (0..axes.len()).all(|a| axes.contains(&a));
                ensure!(complete, "`permute` must name each axis once");
                case.permuted(first, dtype, &shape, axes)
            }
            None => case.random(first, dtype, &shape),
        };
        let from_end = |back| shape.iter().rev().nth(back).copied().context("`shape` is too short");
        Ok(match family {
            Family::Binary => case.random("rhs", dtype, self.optional("rhs")?.unwrap_or(shape)),
            Family::Snake => {
                let per_channel = [from_end(1)?, 1];
                case.random("alpha", DType::F32, per_channel).random(
                    "inv_beta",
                    DType::F32,
                    per_channel,
                )
            }
            Family::Normalize if self.op != "softmax" => {
                case.random("weight", dtype, [from_end(0)?])
            }
            Family::Reduce if self.op.starts_with("arg") && self.fields.contains_key("axes") => {
                case.arg("axis", self.field::<[isize; 1]>("axes")?[0])
            }
            Family::Arrange | Family::AllReduce => bail!("{} has no benchmark", self.op),
            _ => case,
        })
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.op, self.name, self.dtype)
    }
}

fn product(sizes: &[usize]) -> f64 {
    sizes.iter().map(|&size| size as f64).product()
}
