//! Reductions.

use pyo3::prelude::*;
use warpsmith::{AnyTensor, Bool, DType, Element, Float, Tensor, with_tensor};
use warpsmith_device::with_element;

use super::unknown;
use crate::call::{Call, Object};
use crate::failure::Outcome;
use crate::operand::{Answer, answer, converted};
use crate::types::{self, with_float};

/// No `dims` means all. With a `dtype`, the input is converted to it, and the result has it.
#[pyfunction]
pub fn reduce<'py>(
    py: Python<'py>,
    name: &str,
    input: &Object<'py>,
    dims: Vec<isize>,
    keepdim: bool,
    correction: i64,
    dtype: Option<&str>,
    out: Option<&Object<'py>>,
) -> Outcome<Object<'py>> {
    let dtype = dtype.map(types::named).transpose()?;
    let correction = types::counts("correction", &[correction])?[0];
    let (call, [x], []) = Call::begin(py, [("input", input)], [], out)?;
    call.run(|_| {
        let read_as = dtype.unwrap_or(x.dtype());
        let result = match name {
            "mean" | "var" | "std" => with_float!(name, read_as, T => {
                moment::<T>(name, &*x.promoted()?, &dims, correction)
            }),
            "any" => answer(x.promoted::<Bool>()?.any(&dims)),
            "all" => answer(x.promoted::<Bool>()?.all(&dims)),
            _ => with_element!(read_as, T => of_any_type::<T>(name, &*x.promoted()?, &dims)),
        }?;
        // PyTorch answers these two about bytes in bytes.
        let in_bytes = matches!(name, "any" | "all") && read_as == DType::U8;
        let dtype = dtype.or(in_bytes.then_some(DType::U8));
        let kept = keepdim.then(|| kept_shape(x.shape(), &dims));
        Ok(result.map(|result| finish(result, dtype, kept)).transpose()?)
    })
}

fn of_any_type<T: Element>(name: &str, x: &Tensor<T>, dims: &[isize]) -> Answer {
    match (name, dims) {
        ("sum", _) => answer(x.sum(dims)),
        ("amax", _) => answer(x.max(dims)),
        ("amin", _) => answer(x.min(dims)),
        ("argmax" | "argmin", []) => of_any_type(name, &x.reshape([x.len()])?, &[0]),
        ("argmax", &[dim]) => answer(x.argmax(dim)),
        ("argmin", &[dim]) => answer(x.argmin(dim)),
        ("cumsum", &[dim]) => answer(x.cumsum(dim)),
        _ => Err(unknown(name)),
    }
}

fn moment<T: Float>(name: &str, x: &Tensor<T>, dims: &[isize], correction: usize) -> Answer {
    match name {
        "mean" => answer(x.mean(dims)),
        "var" => answer(x.var(dims, correction)),
        // A half's variance may overflow where its root does not.
        "std" => answer(x.cast::<f32>()?.var(dims, correction)?.sqrt()?.cast::<T>()),
        _ => Err(unknown(name)),
    }
}

/// `shape` with 1 for each of `dims`, which the reduction has checked.
fn kept_shape(shape: &[usize], dims: &[isize]) -> Vec<usize> {
    let rank = shape.len() as isize;
    let is_reduced = |axis| dims.is_empty() || dims.iter().any(|dim| dim.rem_euclid(rank) == axis);
    (0..).zip(shape).map(|(axis, &size)| if is_reduced(axis) { 1 } else { size }).collect()
}

fn finish(
    result: Box<AnyTensor>,
    dtype: Option<DType>,
    shape: Option<Vec<usize>>,
) -> warpsmith::Result<Box<AnyTensor>> {
    let result = match dtype {
        Some(dtype) if dtype != result.dtype() => converted(&result, dtype)?.into(),
        _ => result,
    };
    let Some(shape) = shape else { return Ok(result) };
    Ok(Box::new(with_tensor!(*result, result => result.reshape(shape)?.into())))
}
