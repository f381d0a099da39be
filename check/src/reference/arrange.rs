//! Operations that move elements without changing them.

use anyhow::{Context, Result, ensure};
use warpsmith::DType;

use super::Reference;
use super::operand::{Operand, coordinates, resolve_axis};
use crate::Case;

pub fn cat(case: &Case) -> Result<Reference> {
    let dtype = case.dtype()?;
    let parts = case.input_names().into_iter().map(|name| Operand::typed(case, name, &[dtype]));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let axis = resolve_axis(case.option("axis")?.unwrap_or(0), parts[0].rank())?;
    let others = |part: &Operand| part.axes((0..part.rank()).filter(|&a| a != axis)).shape;
    let alike =
        |part: &Operand| part.rank() == parts[0].rank() && others(part) == others(&parts[0]);
    ensure!(parts.iter().all(alike), "the shapes differ off axis {axis}");
    let mut shape = parts[0].shape.clone();
    shape[axis] = parts.iter().map(|part| part.shape[axis]).fold(0, usize::saturating_add);
    Reference::exact(case.output_dtype()?, shape.clone(), move |i| {
        let (mut at, mut part) = (coordinates(i, &shape), 0);
        while at[axis] >= parts[part].shape[axis] {
            at[axis] -= parts[part].shape[axis];
            part += 1;
        }
        parts[part].get(&at)
    })
}

/// As in PyTorch, `pad` lists what goes before and after each axis, starting from the last.
pub fn pad(case: &Case) -> Result<Reference> {
    let x = Operand::of(case, "x")?;
    let (amounts, value) = (case.list::<usize>("pad")?, case.number("value", 0.0)?);
    let (pairs, odd) = amounts.as_chunks::<2>();
    ensure!(odd.is_empty() && pairs.len() <= x.rank(), "`pad` needs two numbers per padded axis");
    let (mut shape, mut starts) = (x.shape.clone(), vec![0; x.rank()]);
    for (axis, &[before, after]) in (0..x.rank()).rev().zip(pairs) {
        let size = shape[axis].checked_add(before).and_then(|size| size.checked_add(after));
        (shape[axis], starts[axis]) = (size.context("the padded size overflows")?, before);
    }
    Reference::exact(case.output_dtype()?, shape.clone(), move |i| {
        let at = coordinates(i, &shape);
        let inside = |a: usize| at[a].checked_sub(starts[a]).filter(|&at| at < x.shape[a]);
        (0..x.rank()).map(inside).collect::<Option<Vec<_>>>().map_or(value, |at| x.get(&at))
    })
}

pub fn index_select(case: &Case) -> Result<Reference> {
    let x = Operand::of(case, "x")?;
    let indices = Operand::typed(case, "indices", &[DType::I64, DType::I32])?;
    let axis = resolve_axis(case.option("axis")?.unwrap_or(0), x.rank())?;
    ensure!(indices.rank() <= 1, "the indices must be a vector");
    let in_range = |i| (0.0..x.shape[axis] as f64).contains(&indices.at(i));
    ensure!((0..indices.len()).all(in_range), "an index is out of range");
    let mut shape = x.shape.clone();
    shape[axis] = indices.len();
    Reference::exact(case.output_dtype()?, shape.clone(), move |i| {
        let mut at = coordinates(i, &shape);
        at[axis] = indices.at(at[axis]) as usize;
        x.get(&at)
    })
}
