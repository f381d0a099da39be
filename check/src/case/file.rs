//! Cases as `.safetensors` files.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use half::{bf16, f16};
use safetensors::tensor::{Metadata, TensorView};
use safetensors::{Dtype, SafeTensors};
use warpsmith::{DType, Error, Safetensors};

use super::{Case, View};
use crate::array::element_count;
use crate::reference::coordinates;
use crate::spelling::{self, Fields, Kind};
use crate::{Array, FLOATS};

impl Case {
    /// Reads a case file.
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).context("cannot read the file")?;
        let (_, header) = SafeTensors::read_metadata(&bytes).map_err(|cause| {
            // The library says more, such as what the file is instead.
            match Safetensors::open(path) {
                Err(Error::File { cause, .. }) if path.is_file() => cause.into(),
                _ => anyhow!("not a safetensors file: {cause}"),
            }
        })?;
        let mut case = Self::from_metadata(&header)?;
        let file = SafeTensors::deserialize(&bytes)?;
        for (name, tensor) in file.iter() {
            if !["expected", "tolerance"].contains(&name) {
                let array = decode(&tensor, None).with_context(|| format!("tensor `{name}`"))?;
                case.inputs.insert(name.into(), array);
            }
        }
        let optional = |name, f64_as| {
            let array = file.tensor(name).ok().map(|tensor| decode(&tensor, Some(f64_as)));
            array.transpose().with_context(|| format!("tensor `{name}`"))
        };
        // A case with no output type is malformed, which is told when it runs.
        case.expected = optional("expected", case.output_dtype().unwrap_or(DType::F32))?;
        case.tolerance = optional("tolerance", DType::F32)?;
        if let (Some(tolerance), Some(expected)) = (&mut case.tolerance, &case.expected)
            && let Some(whole) = broadcast(tolerance, expected.shape())
        {
            *tolerance = whole;
        }
        Ok(case)
    }

    fn from_metadata(header: &Metadata) -> Result<Self> {
        let entry = |name| {
            let entries = header.metadata().iter().flatten();
            let mut values = entries.filter(|(key, _)| spelling::word(key, name).is_some());
            let first = values.next().map(|(_, value)| value);
            ensure!(
                values.all(|(_, value)| Some(value) == first),
                "the metadata has `{name}` twice"
            );
            Ok(first)
        };
        let op = entry("op")?.context("the metadata has no `op`")?;
        let mut case = Self::new(spelling::operation(op).unwrap_or(op));
        case.error = entry("error")?.cloned();
        if let Some(args) = entry("args")? {
            let args: Fields = spelling::parse_json(args).context("`args` is not a JSON object")?;
            case.args = args.respelt(&[("views", Kind::Whole)])?;
        }
        if let Some(views) = case.args.remove("views").filter(|views| !views.is_null()) {
            case.views = serde_json::from_value(views).context("bad `views`")?;
        }
        Ok(case)
    }
}

/// f64 values are rounded to `f64_as`, and refused without it.
fn decode(tensor: &TensorView, f64_as: Option<DType>) -> Result<Array> {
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
        Dtype::U8 => array(DType::U8, &mut bytes.iter().copied().map(f64::from)),
        Dtype::BOOL => array(DType::Bool, &mut bytes.iter().copied().map(f64::from)),
        Dtype::I64 => {
            let exact = values(bytes, i64::from_le_bytes).all(|v| v.unsigned_abs() <= 1 << 53);
            ensure!(exact, "a case's integers are limited to 2^53");
            array(DType::I64, &mut values(bytes, i64::from_le_bytes).map(|v| v as f64))
        }
        Dtype::F64 => {
            let dtype = f64_as.context("only `expected` and `tolerance` may be f64")?;
            let rounded = array(dtype, &mut values(bytes, f64::from_le_bytes));
            let fits =
                FLOATS.contains(&dtype) || rounded.values().eq(values(bytes, f64::from_le_bytes));
            ensure!(fits, "the result is {dtype}, which cannot hold these values");
            rounded
        }
        other => bail!("unsupported type {other}"),
    })
}

/// `array` repeated to fill `shape`, if NumPy's rules allow that.
fn broadcast(array: &Array, shape: &[usize]) -> Option<Array> {
    let sizes = array.shape();
    let new_axes = shape.len().checked_sub(sizes.len())?;
    let fits = sizes.iter().zip(&shape[new_axes..]).all(|(&size, &to)| size == to || size == 1);
    let strides = View::contiguous(sizes).strides;
    let element = |position| {
        let index = coordinates(position, shape);
        let steps = index[new_axes..].iter().zip(sizes).zip(&strides);
        array.get(steps.map(|((at, size), stride)| at % size * stride).sum())
    };
    let values = (0..element_count(shape)).map(element);
    (fits && sizes != shape).then(|| Array::new(array.dtype(), shape, values))
}
