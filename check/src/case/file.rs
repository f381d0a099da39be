//! Cases and results as `.safetensors` files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Map, Value};
use warpsmith::DType;

use super::Case;
use crate::Array;

/// `path` itself, or for a folder the `.safetensors` files in it, sorted.
pub fn case_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = fs::read_dir(path).with_context(|| format!("cannot list {}", path.display()))?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "safetensors"));
    files.sort();
    ensure!(!files.is_empty(), "there are no .safetensors files in {}", path.display());
    Ok(files)
}

impl Case {
    /// Reads a case file.
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).context("cannot read the file")?;
        let (_, header) = SafeTensors::read_metadata(&bytes).context("not a safetensors file")?;
        let mut metadata = header.metadata().clone().unwrap_or_default();
        let mut case = Self::new(metadata.get("op").context("the metadata has no `op`")?);
        case.error = metadata.remove("error");
        if let Some(args) = metadata.get("args") {
            case.args = parse_args(args).context("`args` is not a JSON object")?;
        }
        if let Some(views) = case.args.remove("views").filter(|views| !views.is_null()) {
            case.views = serde_json::from_value(views).context("bad `views`")?;
        }
        for (name, tensor) in SafeTensors::deserialize(&bytes)?.iter() {
            let array = decode(&tensor).with_context(|| format!("tensor `{name}`"))?;
            case.inputs.insert(name.into(), array);
        }
        case.expected = case.inputs.remove("expected");
        case.tolerance = case.inputs.remove("tolerance");
        Ok(case)
    }
}

/// Python writes `Infinity` and `NaN` bare, which JSON does not allow: they become strings.
fn parse_args(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text).or_else(|_| {
        let text = text.replace("-Infinity", "\"-inf\"").replace("Infinity", "\"inf\"");
        serde_json::from_str(&text.replace("NaN", "\"nan\""))
    })
}

fn decode(tensor: &TensorView) -> Result<Array> {
    fn values<const N: usize, T>(bytes: &[u8], read: fn([u8; N]) -> T) -> impl Iterator<Item = T> {
        bytes.as_chunks().0.iter().copied().map(read)
    }
    let (shape, bytes) = (tensor.shape(), tensor.data());
    let array = |dtype, values: &mut dyn Iterator<Item = f64>| Array::new(dtype, shape, values);
    Ok(match tensor.dtype() {
        Dtype::F32 => array(DType::F32, &mut values(bytes, f32::from_le_bytes).map(f64::from)),
        Dtype::F16 => array(DType::F16, &mut values(bytes, f16::from_le_bytes).map(f64::from)),
        Dtype::BF16 => array(DType::BF16, &mut values(bytes, bf16::from_le_bytes).map(f64::from)),
        Dtype::I32 => array(DType::I32, &mut values(bytes, i32::from_le_bytes).map(f64::from)),
        Dtype::I64 => {
            let exact = values(bytes, i64::from_le_bytes).all(|v| v.unsigned_abs() <= 1 << 53);
            ensure!(exact, "a case's integers are limited to 2^53");
            array(DType::I64, &mut values(bytes, i64::from_le_bytes).map(|v| v as f64))
        }
        other => bail!("unsupported type {other}"),
    })
}

impl Array {
    /// Writes a safetensors file that holds this array as the tensor `name`.
    pub fn save(&self, path: &Path, name: &str) -> Result<()> {
        let values = self.values();
        let (dtype, bytes): (_, Vec<u8>) = match self.dtype() {
            DType::F32 => (Dtype::F32, values.flat_map(|v| (v as f32).to_le_bytes()).collect()),
            DType::F16 => {
                (Dtype::F16, values.flat_map(|v| f16::from_f32(v as f32).to_le_bytes()).collect())
            }
            DType::BF16 => {
                (Dtype::BF16, values.flat_map(|v| bf16::from_f32(v as f32).to_le_bytes()).collect())
            }
            DType::I32 => (Dtype::I32, values.flat_map(|v| (v as i32).to_le_bytes()).collect()),
            _ => (Dtype::I64, values.flat_map(|v| (v as i64).to_le_bytes()).collect()),
        };
        let tensor = TensorView::new(dtype, self.shape().to_vec(), &bytes)?;
        fs::write(path, safetensors::serialize([(name, tensor)], None)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
