//! Elementwise operations on two operands, each a tensor or a number, with PyTorch's promotion.

use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use warpsmith::{Bool, DType, Device, Element, Float, Integer, Tensor};
use warpsmith_device::with_element;

use super::{elementwise, unknown};
use crate::call::{Call, Object};
use crate::failure::{Failure, Outcome};
use crate::operand::{Answer, Input, Output, answer};
use crate::types::{self, FromNumber, Kind, Number, with_float, with_integer, with_number};

enum Side {
    Tensor(Input),
    Number(Number),
}

impl Side {
    /// The two operands, and their common type.
    fn pair(tensors: [Option<Input>; 2], numbers: [Number; 2]) -> ([Self; 2], DType) {
        let side =
            |tensor: Option<Input>, number| tensor.map_or(Self::Number(number), Self::Tensor);
        let [left, right] = tensors;
        let sides = [side(left, numbers[0]), side(right, numbers[1])];
        let [left, right] = sides.each_ref().map(|side| match side {
            Self::Tensor(tensor) => tensor.vote(),
            Self::Number(number) => number.vote(),
        });
        (sides, types::promote(left, right))
    }

    /// The tensor, or the number as one of `dtype` with no axes.
    fn into_input(self, device: &Device, dtype: DType) -> Outcome<Input> {
        let tensor = match self {
            Self::Tensor(tensor) => return Ok(tensor),
            Self::Number(number) => {
                with_element!(dtype, T => Tensor::<T>::full(device, [], number.exact()?)?.into())
            }
        };
        Ok(Input::own("a number", tensor))
    }
}

/// Where a tensor is `None`, its number stands for it.
#[pyfunction]
pub fn binary<'py>(
    py: Python<'py>,
    name: &str,
    input: Option<&Object<'py>>,
    input_number: Number,
    other: Option<&Object<'py>>,
    other_number: Number,
    out: Option<&Object<'py>>,
) -> Outcome<Object<'py>> {
    let (call, [], tensors) = Call::begin(py, [], [("input", input), ("other", other)], out)?;
    let (sides, dtype) = Side::pair(tensors, [input_number, other_number]);
    let dtype = match name {
        "div" | "atan2" => types::as_float(dtype),
        "logical_and" | "logical_or" | "logical_xor" => DType::Bool,
        _ => dtype,
    };
    let device = call.device.clone();
    call.run(|out| {
        match (name, &sides) {
            ("add" | "sub" | "mul" | "div", [Side::Tensor(x), Side::Number(number)]) => {
                return with_number!(name, dtype, T => number_after::<T>(name, x, *number, out));
            }
            ("add" | "sub" | "mul" | "div", [Side::Number(number), Side::Tensor(x)]) => {
                return with_number!(name, dtype, T => number_before::<T>(name, *number, x, out));
            }
            ("pow", [Side::Tensor(x), Side::Number(exponent)]) => {
                let exponent = exponent.real();
                return with_float!(name, dtype, T => {
                    elementwise!(T, x, out, pow_scalar pow_scalar_into pow_scalar_in_place(exponent))
                });
            }
            _ => {}
        }
        let [x, y] = sides.map(|side| side.into_input(&device, dtype));
        between(name, dtype, &x?, &y?, out)
    })
}

fn number_after<T>(name: &str, x: &Input, number: Number, out: &mut Output) -> Answer
where
    T: warpsmith::Number<Scalar: FromNumber>,
{
    let by = T::Scalar::wrapping(if name == "sub" { number.negated() } else { number });
    match name {
        "add" | "sub" => {
            elementwise!(T, x, out, add_scalar add_scalar_into add_scalar_in_place(by))
        }
        "mul" => elementwise!(T, x, out, scale scale_into scale_in_place(by)),
        "div" => elementwise!(T, x, out, div_scalar div_scalar_into div_scalar_in_place(by)),
        _ => Err(unknown(name)),
    }
}

fn number_before<T>(name: &str, number: Number, x: &Input, out: &mut Output) -> Answer
where
    T: warpsmith::Number<Scalar: FromNumber>,
{
    let by = T::Scalar::wrapping(number);
    match name {
        "sub" => elementwise!(T, x, out, rsub_scalar rsub_scalar_into rsub_scalar_in_place(by)),
        "div" => elementwise!(T, x, out, rdiv_scalar rdiv_scalar_into rdiv_scalar_in_place(by)),
        _ => number_after::<T>(name, x, number, out),
    }
}

fn between(name: &str, dtype: DType, x: &Input, y: &Input, out: &mut Output) -> Answer {
    match name {
        "add" | "sub" | "mul" | "div" | "maximum" | "minimum" => {
            with_number!(name, dtype, T => of_numbers::<T>(name, x, &*y.promoted()?, out))
        }
        "pow" | "atan2" => {
            with_float!(name, dtype, T => of_floats::<T>(name, x, &*y.promoted()?, out))
        }
        "trunc" | "floor" if types::kind(dtype) == Kind::Real => {
            Err(PyNotImplementedError::new_err("rounding_mode is for integers only").into())
        }
        "trunc" => {
            with_integer!("div", dtype, T => of_numbers::<T>("div", x, &*y.promoted()?, out))
        }
        "floor" => with_integer!("div", dtype, T => {
            answer(floor_divide::<T>(&*x.promoted()?, &*y.promoted()?))
        }),
        "logical_and" => answer(x.promoted::<Bool>()?.logical_and(&*y.promoted()?)),
        "logical_or" => answer(x.promoted::<Bool>()?.logical_or(&*y.promoted()?)),
        "logical_xor" => answer(x.promoted::<Bool>()?.logical_xor(&*y.promoted()?)),
        _ => with_element!(dtype, T => compare::<T>(name, &*x.promoted()?, &*y.promoted()?)),
    }
}

fn of_numbers<T: warpsmith::Number>(
    name: &str,
    x: &Input,
    y: &Tensor<T>,
    out: &mut Output,
) -> Answer {
    match name {
        "add" => elementwise!(T, x, out, add add_into add_in_place(y)),
        "sub" => elementwise!(T, x, out, sub sub_into sub_in_place(y)),
        "mul" => elementwise!(T, x, out, mul mul_into mul_in_place(y)),
        "div" => elementwise!(T, x, out, div div_into div_in_place(y)),
        "maximum" => elementwise!(T, x, out, maximum maximum_into maximum_in_place(y)),
        "minimum" => elementwise!(T, x, out, minimum minimum_into minimum_in_place(y)),
        _ => Err(unknown(name)),
    }
}

fn of_floats<T: Float>(name: &str, x: &Input, y: &Tensor<T>, out: &mut Output) -> Answer {
    match name {
        "pow" => elementwise!(T, x, out, pow pow_into pow_in_place(y)),
        "atan2" => elementwise!(T, x, out, atan2 atan2_into atan2_in_place(y)),
        _ => Err(unknown(name)),
    }
}

/// One less than the quotient toward zero, where that leaves a remainder against the divisor's sign.
fn floor_divide<T: Integer>(x: &Tensor<T>, y: &Tensor<T>) -> warpsmith::Result<Tensor<T>> {
    let zero = Tensor::zeros(x.device(), [])?;
    let is_above = x.rem(y)?.sign()?.mul(&y.sign()?)?.lt(&zero)?;
    x.div(y)?.sub(&is_above.cast()?)
}

fn compare<T: Element>(name: &str, x: &Tensor<T>, y: &Tensor<T>) -> Answer {
    answer(match name {
        "eq" => x.eq(y),
        "ne" => x.ne(y),
        "lt" => x.lt(y),
        "le" => x.le(y),
        "gt" => x.gt(y),
        "ge" => x.ge(y),
        _ => return Err(unknown(name)),
    })
}

/// `torch.where`, with its two sides as in [`binary`].
#[pyfunction]
pub fn choose<'py>(
    py: Python<'py>,
    condition: &Object<'py>,
    input: Option<&Object<'py>>,
    input_number: Number,
    other: Option<&Object<'py>>,
    other_number: Number,
    out: Option<&Object<'py>>,
) -> Outcome<Object<'py>> {
    let (call, [condition], tensors) =
        Call::begin(py, [("condition", condition)], [("input", input), ("other", other)], out)?;
    let Some(condition) = condition.tensor.downcast::<Bool>() else {
        let dtype = types::name(condition.dtype());
        return Err(Failure::of_type(format!("condition is {dtype}, and must be bool")));
    };
    let (sides, dtype) = Side::pair(tensors, [input_number, other_number]);
    call.run(|_| {
        let [x, y] = sides.map(|side| side.into_input(condition.device(), dtype));
        with_element!(dtype, T => answer(condition.where_cond::<T>(&*x?.promoted()?, &*y?.promoted()?)))
    })
}
