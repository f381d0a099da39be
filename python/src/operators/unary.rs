//! Elementwise operations on one tensor.

use std::sync::LazyLock;

use pyo3::prelude::*;
use warpsmith::{Bool, DType, Float, Fused, Tensor, with_tensor};
use warpsmith_device::with_element;

use super::{elementwise, unknown};
use crate::call::{Call, Object};
use crate::failure::Outcome;
use crate::operand::{Answer, Input, Output, answer};
use crate::types::{self, FromNumber, Kind, Number, with_float, with_number};

/// `first` and `second` are the operation's parameters, such as a slope.
#[pyfunction]
pub fn unary<'py>(
    py: Python<'py>,
    name: &str,
    input: &Object<'py>,
    first: Option<Number>,
    second: Option<Number>,
    out: Option<&Object<'py>>,
) -> Outcome<Object<'py>> {
    let (call, [x], []) = Call::begin(py, [("input", input)], [], out)?;
    let (dtype, is_float) = (x.dtype(), types::kind(x.dtype()) == Kind::Real);
    call.run(|out| match name {
        "neg" | "abs" | "square" | "sign" => {
            with_number!(name, dtype, T => of_numbers::<T>(name, &x, out))
        }
        "clamp" => clamp(&x, [first, second], out),
        "relu" if !is_float => clamp(&x, [Some(Number::Whole(0)), None], out),
        "floor" | "ceil" | "round" if !is_float => copy(&x, dtype, out),
        "logical_not" => answer(x.promoted::<Bool>()?.logical_not()),
        "isnan" => with_tensor!(&*x.tensor, x => answer(x.ne(x))),
        "leaky_relu" | "elu" | "softplus" | "gelu" | "gelu_tanh" | "silu" => {
            with_float!(name, dtype, T => of_floats::<T>(name, &x, first, out))
        }
        _ => with_float!(name, types::as_float(dtype), T => of_floats::<T>(name, &x, first, out)),
    })
}

fn of_numbers<T: warpsmith::Number>(name: &str, x: &Input, out: &mut Output) -> Answer {
    match name {
        "neg" => elementwise!(T, x, out, neg neg_into neg_in_place()),
        "abs" => elementwise!(T, x, out, abs abs_into abs_in_place()),
        "square" => elementwise!(T, x, out, sqr sqr_into sqr_in_place()),
        "sign" => elementwise!(T, x, out, sign sign_into sign_in_place()),
        _ => Err(unknown(name)),
    }
}

fn of_floats<T: Float>(name: &str, x: &Input, by: Option<Number>, out: &mut Output) -> Answer {
    match (name, by.map(Number::real)) {
        ("sqrt", None) => elementwise!(T, x, out, sqrt sqrt_into sqrt_in_place()),
        ("rsqrt", None) => elementwise!(T, x, out, rsqrt rsqrt_into rsqrt_in_place()),
        ("reciprocal", None) => elementwise!(T, x, out, recip recip_into recip_in_place()),
        ("floor", None) => elementwise!(T, x, out, floor floor_into floor_in_place()),
        ("ceil", None) => elementwise!(T, x, out, ceil ceil_into ceil_in_place()),
        ("round", None) => elementwise!(T, x, out, round round_into round_in_place()),
        ("exp", None) => elementwise!(T, x, out, exp exp_into exp_in_place()),
        ("log", None) => elementwise!(T, x, out, log log_into log_in_place()),
        ("sin", None) => elementwise!(T, x, out, sin sin_into sin_in_place()),
        ("cos", None) => elementwise!(T, x, out, cos cos_into cos_in_place()),
        ("tanh", None) => elementwise!(T, x, out, tanh tanh_into tanh_in_place()),
        ("erf", None) => elementwise!(T, x, out, erf erf_into erf_in_place()),
        ("sigmoid", None) => elementwise!(T, x, out, sigmoid sigmoid_into sigmoid_in_place()),
        ("relu", None) => elementwise!(T, x, out, relu relu_into relu_in_place()),
        ("softplus", None) => elementwise!(T, x, out, softplus softplus_into softplus_in_place()),
        ("gelu", None) => elementwise!(T, x, out, gelu gelu_into gelu_in_place()),
        ("silu", None) => elementwise!(T, x, out, silu silu_into silu_in_place()),
        ("gelu_tanh", None) => {
            elementwise!(T, x, out, gelu_tanh gelu_tanh_into gelu_tanh_in_place())
        }
        ("elu", Some(alpha)) => elementwise!(T, x, out, elu elu_into elu_in_place(alpha)),
        ("leaky_relu", Some(slope)) => {
            elementwise!(T, x, out, leaky_relu leaky_relu_into leaky_relu_in_place(slope))
        }
        _ => Err(unknown(name)),
    }
}

fn clamp(x: &Input, bounds: [Option<Number>; 2], out: &mut Output) -> Answer {
    let (dtype, standing) = x.vote();
    let promote = |dtype, bound: &Number| types::promote((dtype, standing), bound.vote());
    let dtype = bounds.iter().flatten().fold(dtype, promote);
    with_number!("clamp", dtype, T => {
        type Bound = <T as warpsmith::Number>::Scalar;
        let [min, max] = [0, 1].map(|end| bounds[end].map_or(Ok(Bound::RANGE[end]), Number::exact));
        let (min, max) = (min?, max?);
        elementwise!(T, x, out, clamp clamp_into clamp_in_place(min, max))
    })
}

/// Without `dtype`, the result has the type of `out`, or else of `input`.
#[pyfunction]
pub fn cast<'py>(
    py: Python<'py>,
    input: &Object<'py>,
    dtype: Option<&str>,
    out: Option<&Object<'py>>,
) -> Outcome<Object<'py>> {
    let dtype = dtype.map(types::named).transpose()?;
    let (call, [x], []) = Call::begin(py, [("input", input)], [], out)?;
    call.run(|out| {
        let wanted = dtype.or(out.tensor.as_ref().map(|out| out.dtype()));
        copy(&x, wanted.unwrap_or(x.dtype()), out)
    })
}

fn copy(x: &Input, dtype: DType, out: &mut Output) -> Answer {
    with_element!(dtype, U => {
        with_tensor!(&*x.tensor, x => out.fill::<U>(|| x.cast(), |out| x.cast_into(out)))
    })
}

#[pyfunction]
pub fn snake<'py>(
    py: Python<'py>,
    input: &Object<'py>,
    alpha: &Object<'py>,
    inv_beta: Option<&Object<'py>>,
    out: Option<&Object<'py>>,
) -> Outcome<Object<'py>> {
    static INVERSE: LazyLock<Fused<1>> = LazyLock::new(|| {
        Fused::new(|[alpha]| 1.0 / (alpha + 1e-9)).expect("the expression is short")
    });
    let (call, [x, alpha], [inv_beta]) =
        Call::begin(py, [("input", input), ("alpha", alpha)], [("inv_beta", inv_beta)], out)?;
    call.run(|out| {
        with_float!("snake", x.dtype(), T => {
            let x = x.exactly::<T>()?;
            match (alpha.tensor.downcast::<T>(), &inv_beta) {
                (Some(alpha), None) => snake_by(x, alpha, &INVERSE.run_as::<f32>([alpha])?, out),
                (None, None) => {
                    let alpha = &*alpha.promoted::<f32>()?;
                    snake_by(x, alpha, &INVERSE.run([alpha])?, out)
                }
                (Some(alpha), Some(by)) if by.dtype() == x.dtype() => {
                    snake_by(x, alpha, by.exactly::<T>()?, out)
                }
                (_, Some(by)) => snake_by(x, &*alpha.promoted::<f32>()?, &*by.promoted::<f32>()?, out),
            }
        })
    })
}

fn snake_by<T: Float, A: Float, B: Float>(
    x: &Tensor<T>,
    alpha: &Tensor<A>,
    inv_beta: &Tensor<B>,
    out: &mut Output,
) -> Answer {
    out.fill(|| x.snake(alpha, inv_beta), |out| x.snake_into(alpha, inv_beta, out))
}
