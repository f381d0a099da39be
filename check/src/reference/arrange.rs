//! Operations that move elements without changing them.

use anyhow::{Context, Result, ensure};

use super::Reference;
use super::operand::{MAX_RANK, Operand, coordinates, resolve_axis};
use crate::Case;

pub fn arrange(case: &Case) -> Result<Reference> {
    match case.op() {
        "cat" | "stack" => cat(case),
        "pad" => pad(case),
        "flip" => flip(case),
        "repeat" => repeat(case),
        _ => triangle(case),
    }
}

fn cat(case: &Case) -> Result<Reference> {
    let dtype = case.dtype()?;
    let parts = case.input_names().into_iter().map(|name| Operand::typed(case, name, &[dtype]));
    let mut parts = parts.collect::<Result<Vec<_>>>()?;
    let stacks = case.op() == "stack";
    let axis =
        resolve_axis(case.option("axis")?.unwrap_or(0), parts[0].rank() + usize::from(stacks))?;
    if stacks {
        ensure!(parts.iter().all(|part| part.shape == parts[0].shape), "the shapes differ");
        parts = parts.into_iter().map(|part| part.unsqueeze(axis)).collect();
    }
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
fn pad(case: &Case) -> Result<Reference> {
    let x = Operand::of(case, "x")?;
    let (amounts, value) = (case.list::<usize>("pad")?, case.number("value", 0.0)?);
    let (pairs, odd) = amounts.as_chunks::<2>();
    ensure!(odd.is_empty() && pairs.len() <= x.rank(), "`pad` needs two numbers per padded axis");
    let mode = case.mode()?;
    let (mut shape, mut starts) = (x.shape.clone(), vec![0; x.rank()]);
    for (axis, &[before, after]) in (0..x.rank()).rev().zip(pairs) {
        let reach = if mode == "reflect" { shape[axis].saturating_sub(1) } else { usize::MAX };
        let reach = if mode == "replicate" && shape[axis] == 0 { 0 } else { reach };
        ensure!(before.max(after) <= reach, "axis {axis} is too short to {mode}");
        let size = shape[axis].checked_add(before).and_then(|size| size.checked_add(after));
        (shape[axis], starts[axis]) = (size.context("the padded size overflows")?, before);
    }
    Reference::exact(case.output_dtype()?, shape.clone(), move |i| {
        let at = coordinates(i, &shape);
        let inside = |a: usize| {
            let (at, last) = (at[a] as isize - starts[a] as isize, x.shape[a] as isize - 1);
            let at = match mode {
                "reflect" if at > last => 2 * last - at,
                "reflect" => at.abs(),
                "replicate" => at.clamp(0, last),
                _ => at,
            };
            (0..=last).contains(&at).then_some(at as usize)
        };
        (0..x.rank()).map(inside).collect::<Option<Vec<_>>>().map_or(value, |at| x.get(&at))
    })
}

fn flip(case: &Case) -> Result<Reference> {
    let x = Operand::of(case, "x")?;
    let axes = case.list("axes")?.into_iter().map(|axis| resolve_axis(axis, x.rank()));
    let axes = axes.collect::<Result<Vec<_>>>()?;
    ensure!((0..axes.len()).all(|i| !axes[..i].contains(&axes[i])), "an axis is named twice");
    Reference::exact(case.output_dtype()?, x.shape.clone(), move |i| {
        let mut at = coordinates(i, &x.shape);
        axes.iter().for_each(|&axis| at[axis] = x.shape[axis] - 1 - at[axis]);
        x.get(&at)
    })
}

fn repeat(case: &Case) -> Result<Reference> {
    let (x, counts) = (Operand::of(case, "x")?, case.list::<usize>("counts")?);
    ensure!((x.rank()..=MAX_RANK).contains(&counts.len()), "`counts` needs a number for each axis");
    let x = (x.rank()..counts.len()).fold(x, |x, _| x.unsqueeze(0));
    let shape: Vec<_> =
        x.shape.iter().zip(counts).map(|(size, count)| size.saturating_mul(count)).collect();
    Reference::exact(case.output_dtype()?, shape.clone(), move |i| {
        x.get(&Vec::from_iter(
            coordinates(i, &shape).iter().zip(&x.shape).map(|(at, size)| at % size),
        ))
    })
}

fn triangle(case: &Case) -> Result<Reference> {
    let (x, is_lower) = (Operand::of(case, "x")?, case.op() == "tril");
    let diagonal = case.option::<isize>("diagonal")?.unwrap_or(0);
    ensure!(x.rank() >= 2, "there are no matrices");
    Reference::exact(case.output_dtype()?, x.shape.clone(), move |i| {
        let at = coordinates(i, &x.shape);
        let own = at[x.rank() - 1] as isize - at[x.rank() - 2] as isize;
        if own == diagonal || (own < diagonal) == is_lower { x.at(i) } else { 0.0 }
    })
}
