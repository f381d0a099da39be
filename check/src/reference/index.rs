//! Reading and writing at places that a tensor names.

use anyhow::{Result, ensure};
use warpsmith::DType;

use super::operand::{MAX_RANK, Operand, coordinates, resolve_axis};
use super::{Reference, integer};
use crate::Case;

pub fn index(case: &Case) -> Result<Reference> {
    let x = Operand::of(case, "x")?;
    let x = if case.op() == "gather" { x.with_an_axis() } else { x };
    let axis = resolve_axis(case.option("axis")?.unwrap_or(0), x.rank())?;
    let indices = Operand::indices(case, "indices", x.shape[axis])?;
    match case.op() {
        "index_select" => index_select(case, x, axis, indices),
        "gather" => gather(case, x, axis, indices),
        _ => scatter(case, x, axis, indices),
    }
}

fn index_select(case: &Case, x: Operand, axis: usize, indices: Operand) -> Result<Reference> {
    let shape = [&x.shape[..axis], &indices.shape, &x.shape[axis + 1..]].concat();
    ensure!(shape.len() <= MAX_RANK, "the result has too many axes");
    Reference::exact(case.output_dtype()?, shape.clone(), move |i| {
        let (mut at, own) = (coordinates(i, &shape), axis..axis + indices.rank());
        let index = indices.get(&at[own.clone()]) as usize;
        at.splice(own, [index]);
        x.get(&at)
    })
}

fn gather(case: &Case, x: Operand, axis: usize, indices: Operand) -> Result<Reference> {
    let (shape, indices) = (indices.shape.clone(), indices.with_an_axis());
    let fits = |a: usize| a == axis || indices.shape[a] <= x.shape[a];
    ensure!(indices.rank() == x.rank() && (0..x.rank()).all(fits), "the indices do not fit");
    Reference::exact(case.output_dtype()?, shape, move |i| {
        let mut at = coordinates(i, &indices.shape);
        at[axis] = indices.at(i) as usize;
        x.get(&at)
    })
}

fn scatter(case: &Case, x: Operand, axis: usize, indices: Operand) -> Result<Reference> {
    let (source, adds) = (Operand::typed(case, "source", &[x.dtype()])?, case.op() == "index_add");
    let mut slices = x.shape.clone();
    slices[axis] = indices.len();
    ensure!(
        indices.rank() <= 1 && source.shape == slices,
        "the source is not a slice for each index"
    );
    ensure!(!adds || x.dtype() != DType::Bool, "masks cannot be added");
    let cost = indices.len();
    let reference = Reference::exact(case.output_dtype()?, x.shape.clone(), move |i| {
        let mut at = coordinates(i, &x.shape);
        let index = at[axis] as f64;
        (0..indices.len()).filter(|&slice| indices.at(slice) == index).fold(
            x.at(i),
            |old, slice| {
                at[axis] = slice;
                match (adds, x.dtype().float_type()) {
                    (false, _) => source.get(&at),
                    (true, Some(_)) => f64::from(old as f32 + source.get(&at) as f32),
                    (true, None) => integer::convert((old + source.get(&at)) as i64, x.dtype()),
                }
            },
        )
    });
    Ok(reference?.costing(cost))
}
