//! Comparisons, logic, and choices by a mask.

use anyhow::Result;
use warpsmith::DType;

use super::Reference;
use super::operand::{Operand, together};
use super::scalar::Binary;
use crate::Case;

pub fn mask(case: &Case) -> Result<Reference> {
    let (dtype, mask) = (case.output_dtype()?, |name| Operand::typed(case, name, &[DType::Bool]));
    match case.op() {
        "isnan" => {
            let x = Operand::float(case, "x")?;
            Reference::exact(dtype, x.shape.clone(), move |i| x.at(i).is_nan().into())
        }
        "logical_not" => {
            let x = mask("x")?;
            Reference::exact(dtype, x.shape.clone(), move |i| 1.0 - x.at(i))
        }
        "where" => {
            let [lhs, rhs] = Operand::pair(case, &DType::ALL)?;
            let [lhs, rhs, condition] = together([lhs, rhs, mask("condition")?])?;
            Reference::exact(dtype, lhs.shape.clone(), move |i| {
                if condition.at(i) == 1.0 { lhs.at(i) } else { rhs.at(i) }
            })
        }
        "masked_fill" => {
            let ([x, mask], value) =
                (together([Operand::of(case, "x")?, mask("mask")?])?, case.number("value", 0.0)?);
            Reference::exact(dtype, x.shape.clone(), move |i| {
                if mask.at(i) == 1.0 { value } else { x.at(i) }
            })
        }
        op => {
            let types = if op.starts_with("logical") { &[DType::Bool][..] } else { &DType::ALL };
            let ([lhs, rhs], f) = (Operand::pair(case, types)?, Binary::named(op)?);
            Reference::exact(dtype, lhs.shape.clone(), move |i| {
                f.estimate(lhs.at(i), rhs.at(i), dtype).value
            })
        }
    }
}
