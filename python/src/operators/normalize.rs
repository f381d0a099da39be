//! Softmax and the norms.

use pyo3::prelude::*;
use warpsmith::{Float, GroupNorm, Norm, Tensor};

use crate::call::{Call, Object};
use crate::failure::{Failure, Outcome};
use crate::operand::{Input, answer};
use crate::types::{self, with_float};

#[pyfunction]
pub fn softmax<'py>(
    py: Python<'py>,
    input: &Object<'py>,
    dim: isize,
    logarithm: bool,
    dtype: Option<&str>,
    out: Option<&Object<'py>>,
) -> Outcome<Object<'py>> {
    let dtype = dtype.map(types::named).transpose()?;
    let (call, [x], []) = Call::begin(py, [("input", input)], [], out)?;
    let dtype = dtype.unwrap_or(x.dtype());
    call.run(|_| {
        with_float!("softmax", dtype, T => {
            let x = x.promoted::<T>()?;
            answer(if logarithm { x.log_softmax(dim) } else { x.softmax(dim) })
        })
    })
}

/// A layer norm if it is `centered`, else an RMS norm, over the last axes, of sizes `shape`.
#[pyfunction]
pub fn norm<'py>(
    py: Python<'py>,
    input: &Object<'py>,
    shape: Vec<i64>,
    weight: Option<&Object<'py>>,
    bias: Option<&Object<'py>>,
    eps: f32,
    centered: bool,
    out: Option<&Object<'py>>,
) -> Outcome<Object<'py>> {
    let shape = types::counts("normalized_shape", &shape)?;
    let (call, [x], tables) =
        Call::begin(py, [("input", input)], [("weight", weight), ("bias", bias)], out)?;
    let misfit = (shape.is_empty() || !x.shape().ends_with(&shape)).then_some(&x);
    if let Some(misfit) =
        misfit.or(tables.iter().flatten().find(|table| table.shape() != &shape[..]))
    {
        let (name, theirs) = (misfit.name, misfit.shape());
        let cause = format!("{name} has shape {theirs:?}, and normalized_shape is {shape:?}");
        return Err(Failure::of_value(cause));
    }
    call.run(|_| {
        with_float!("a norm", x.dtype(), T => {
            let lines = x.exactly::<T>()?.flatten(-(shape.len() as isize), -1)?;
            let norm = if centered { Norm::layer(&lines) } else { Norm::rms(&lines) }.eps(eps);
            let norm = with_table(norm, &tables[0], Norm::weight, Norm::weight_f32)?;
            let norm = with_table(norm, &tables[1], Norm::bias, Norm::bias_f32)?;
            answer(norm.run()?.reshape(x.shape()))
        })
    })
}

/// Gives `norm` its weight or its bias, which has the input's type or is f32.
fn with_table<T: Float>(
    norm: Norm<T>,
    table: &Option<Input>,
    alike: fn(Norm<T>, &Tensor<T>) -> Norm<T>,
    wide: fn(Norm<T>, &Tensor<f32>) -> Norm<T>,
) -> Outcome<Norm<T>> {
    let Some(table) = table else { return Ok(norm) };
    Ok(match table.tensor.downcast::<f32>() {
        Some(table) if table.dtype() != T::DTYPE => wide(norm, &table.flatten(0, -1)?),
        _ => alike(norm, &table.exactly()?.flatten(0, -1)?),
    })
}

#[pyfunction]
pub fn group_norm<'py>(
    py: Python<'py>,
    input: &Object<'py>,
    groups: i64,
    weight: Option<&Object<'py>>,
    bias: Option<&Object<'py>>,
    eps: f32,
    out: Option<&Object<'py>>,
) -> Outcome<Object<'py>> {
    let groups = types::counts("num_groups", &[groups])?[0];
    let (call, [x], [weight, bias]) =
        Call::begin(py, [("input", input)], [("weight", weight), ("bias", bias)], out)?;
    call.run(|_| {
        with_float!("group_norm", x.dtype(), T => {
            let mut norm = GroupNorm::<T>::new(x.exactly()?, groups).eps(eps);
            if let Some(weight) = &weight {
                norm = norm.weight(weight.exactly()?);
            }
            if let Some(bias) = &bias {
                norm = norm.bias(bias.exactly()?);
            }
            answer(norm.run())
        })
    })
}
