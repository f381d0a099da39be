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
use warpsmith_check::operations::{Family, SIGNATURES, Signature};
use warpsmith_check::spelling::Kind;
use warpsmith_check::{Case, parse_dtype};

use super::rows::Listed;

/// The fields that describe the inputs, for each kind of row.
const MATMUL_FIELDS: &[&str] = &["batch", "m", "n", "k", "layout"];
const CONV_FIELDS: &[&str] = &["batch", "c_in", "c_out", "size", "kernel"];
const FUSED_FIELDS: &[&str] = &["inputs"];
const BINARY_FIELDS: &[&str] = &["shape", "permute", "rhs"];
const AXIS_FIELDS: &[&str] = &["shape", "permute", "axes"];
const UNARY_FIELDS: &[&str] = &["shape", "permute"];
const STREAM_FIELDS: &[&str] = &["shape"];

/// One row of a workloads file.
#[derive(Clone, Deserialize)]
pub struct Workload {
    pub op: String,
    pub name: String,
    /// An element type, or `tf32` or `split` for f32 at that precision.
    pub dtype: String,
    /// Whether the row is in no list, and runs only to measure the ceiling.
    #[serde(skip)]
    pub implicit: bool,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl Listed for Workload {
    const FIELDS: &[(&str, Kind)] = &[
        ("batch m n k c_in c_out size kernel inputs shape permute rhs", Kind::Whole),
        ("layout", Kind::Word("nn nt tn tt")),
    ];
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

/// Whether `op` does so little arithmetic that memory sets its speed.
pub fn is_memory_bound(op: &str) -> bool {
    Signature::of(op).is_some_and(|found| !matches!(found.family, Family::Matmul | Family::Conv))
}

impl Workload {
    /// The row that measures the memory ceiling for a list that has none.
    pub fn implicit_ceiling() -> Self {
        let [op, name, dtype] = ["stream", "ceiling", "f32"].map(String::from);
        Self { op, name, dtype, implicit: true, fields: Map::new() }
    }

    /// Whether this is the row that measures the memory ceiling.
    pub fn is_ceiling(&self) -> bool {
        self.op == "stream"
    }

    pub fn family(&self) -> Option<Family> {
        self.signature().map(|signature| signature.family)
    }

    /// Whether the row sets none of its operation's options, such as an activation.
    pub fn is_plain(&self) -> bool {
        !self.fields.keys().any(|name| self.is_option(name))
    }

    /// Fields that the row does not take, and that cannot be meant to change its problem.
    pub fn ignored_fields(&self) -> impl Iterator<Item = &String> {
        self.foreign_fields().filter(|name| !self.would_change_the_problem(name))
    }

    pub fn problem(&self) -> Result<Problem> {
        let family = self.family().with_context(|| format!("unknown operation `{}`", self.op))?;
        let untimed = matches!(family, Family::Arrange | Family::AllReduce) || self.op == "fill";
        ensure!(!untimed, "{} has no benchmark", self.op);
        if let Some(name) = self.foreign_fields().find(|name| self.would_change_the_problem(name)) {
            bail!("{} rows do not take the field `{name}`", self.op);
        }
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
        let problem = match family {
            Family::Matmul => self.matmul(case, dtype)?,
            Family::Conv => self.conv(case, dtype)?,
            _ => Problem { case: self.memory_bound(case, family, dtype)?, flops: 0.0 },
        };
        problem.case.ensure_well_formed()?;
        ensure!(!problem.case.needs_cast()?, "{} cannot give this `out` in one call", self.op);
        Ok(problem)
    }

    /// The fields that neither describe this row's inputs nor are options of its operation.
    fn foreign_fields(&self) -> impl Iterator<Item = &String> {
        let own = match self.family() {
            Some(Family::Matmul) => MATMUL_FIELDS,
            Some(Family::Conv) => CONV_FIELDS,
            Some(Family::Fused) => FUSED_FIELDS,
            Some(Family::Binary) => BINARY_FIELDS,
            Some(Family::Reduce | Family::Normalize) => AXIS_FIELDS,
            _ if self.is_ceiling() => STREAM_FIELDS,
            _ => UNARY_FIELDS,
        };
        self.fields
            .keys()
            .filter(move |name| !own.contains(&name.as_str()) && !self.is_option(name))
    }

    /// Whether other rows take the field `name`, and its value here is not their default.
    fn would_change_the_problem(&self, name: &str) -> bool {
        let describes_inputs = [MATMUL_FIELDS, CONV_FIELDS, FUSED_FIELDS, BINARY_FIELDS]
            .iter()
            .any(|fields| fields.contains(&name));
        let is_option = SIGNATURES.iter().any(|signature| signature.has_option(name));
        let value = &self.fields[name];
        let is_default = match name {
            "batch" => *value == 1,
            "output_padding" => *value == 0 || *value == json!([0]),
            _ => false,
        };
        (describes_inputs || is_option) && !is_default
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
        let value = self.fields.get(name).map(T::deserialize);
        value.transpose().with_context(|| format!("bad field `{name}`"))
    }

    fn field<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.optional(name)?.with_context(|| format!("the field `{name}` is missing"))
    }

    fn matmul(&self, mut case: Case, dtype: DType) -> Result<Problem> {
        let (m, n, k) = (self.field("m")?, self.field("n")?, self.field("k")?);
        let batch = self.optional("batch")?.unwrap_or(1);
        let layout = self.optional("layout")?.unwrap_or_else(|| String::from("nn"));
        let is_known = ["nn", "nt", "tn", "tt"].contains(&&*layout);
        ensure!(is_known, "`layout` must be nn, nt, tn or tt, and is `{layout}`");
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
        let (mut case, seen) = match self.optional::<Vec<usize>>("permute")? {
            Some(axes) => {
                let complete =
                    axes.len() == shape.len() && (0..axes.len()).all(|a| axes.contains(&a));
                ensure!(complete, "`permute` must name each axis once");
                let seen = axes.iter().map(|&axis| shape[axis]).collect();
                (case.permuted(first, dtype, &shape, axes), seen)
            }
            None => (case.random(first, dtype, &shape), shape),
        };
        let axis = self.single_axis()?;
        if let Some(axis) = axis {
            case = case.arg("axis", axis);
        }
        let size_along = |axis: isize| {
            let start = if axis < 0 { seen.len() } else { 0 };
            let size = start.checked_add_signed(axis).and_then(|index| seen.get(index));
            size.copied().with_context(|| format!("`shape` has no axis {axis}"))
        };
        Ok(match family {
            Family::Binary => case.random("rhs", dtype, self.optional("rhs")?.unwrap_or(seen)),
            Family::Snake => {
                let per_channel = [size_along(-2)?, 1];
                let case = case.random("alpha", DType::F32, per_channel);
                case.random("inv_beta", DType::F32, per_channel)
            }
            Family::Normalize if self.op != "softmax" => {
                case.random("weight", dtype, [size_along(axis.unwrap_or(-1))?])
            }
            // The factor has no bearing on the time, so a row may leave it out.
            _ if self.op == "scale" && !self.fields.contains_key("factor") => case.arg("factor", 2),
            _ => case,
        })
    }

    /// For an operation along one axis: its `axis`, which may be written as `axes` of one.
    fn single_axis(&self) -> Result<Option<isize>> {
        if !self.is_option("axis") {
            return Ok(None);
        }
        match (self.optional("axis")?, self.optional::<Vec<isize>>("axes")?.as_deref()) {
            (axis, None) => Ok(axis),
            (None, Some(&[axis])) => Ok(Some(axis)),
            _ => bail!("{} takes one axis, in either `axis` or `axes`", self.op),
        }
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

#[cfg(test)]
mod tests {
    use std::path::Path;

    use warpsmith_check::Reference;

    use super::*;
    use crate::bench::rows;

    /// An f32 row with these fields, whose `shape` is `[3, 5]`.
    fn row(op: &str, mut fields: Value) -> Workload {
        let common = json!({"op": op, "name": "row", "dtype": "f32", "shape": [3, 5]});
        fields.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        serde_json::from_value(fields).unwrap()
    }

    /// The valid call that a row stands for, or why there is none.
    fn call(workload: &Workload) -> String {
        let case = workload.problem().map(|problem| problem.case);
        let valid = case.and_then(|case| Reference::of(&case).map(|_| case.to_string()));
        valid.unwrap_or_else(|error| format!("failed: {error:#}"))
    }

    #[test]
    fn every_field_of_the_built_in_and_the_released_lists_is_understood() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let lists = ["workloads", "../tests/released/workloads"]
            .map(|folder| ["gpu.json", "cpu.json"].map(|name| root.join(folder).join(name)));
        for workload in
            lists.iter().flatten().flat_map(|list| rows::read::<Workload>(list).unwrap())
        {
            assert_eq!(workload.foreign_fields().next(), None, "{workload}");
            assert!(call(&workload).starts_with(workload.operation()), "{}", call(&workload));
        }
    }

    #[test]
    fn a_row_times_the_problem_that_it_states_or_fails() {
        let transposed = || json!({"permute": [1, 0]});
        let rows = [
            ("softmax", json!({"axes": [0]}), "softmax x=f32[3, 5] axis=0"),
            ("rms_norm", json!({"axis": 0}), "weight=f32[3] axis=0"),
            ("layer_norm", transposed(), "weight=f32[3]"),
            ("snake", transposed(), "alpha=f32[5, 1]"),
            ("add", transposed(), "rhs=f32[5, 3]"),
            ("scale", json!({}), "factor=2"),
            ("softmax", json!({"axes": [0, 1]}), "failed: softmax takes one axis"),
            ("exp", json!({"batch": 8}), "failed: exp rows do not take the field `batch`"),
            ("sum", json!({"axis": 0}), "failed: sum rows do not take the field `axis`"),
            ("exp", json!({"out": "f16"}), "failed: exp cannot give this `out`"),
            ("stream", json!({"out": "f16"}), "failed: stream cannot give this `out`"),
            ("fill", json!({}), "failed: fill has no benchmark"),
        ];
        for (op, fields, phrase) in rows {
            let call = call(&row(op, fields));
            assert!(call.contains(phrase), "{call}");
        }
    }

    #[test]
    fn harmless_fields_are_ignored() {
        let workload = row("exp", json!({"batch": 1, "note": "from a decoder"}));
        assert_eq!(call(&workload), "exp x=f32[3, 5]");
        assert_eq!(Vec::from_iter(workload.ignored_fields()), ["batch", "note"]);
    }
}
