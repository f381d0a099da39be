//! Matrix products.

use pyo3::prelude::*;
use warpsmith::Matmul;

use crate::call::{Call, Object, Product};
use crate::failure::{Failure, Outcome};
use crate::types::with_float;

#[pyfunction]
pub fn matmul<'py>(
    py: Python<'py>,
    input: &Object<'py>,
    other: &Object<'py>,
    out: Option<&Object<'py>>,
) -> Outcome<Object<'py>> {
    let (call, [x, y], []) = Call::begin(py, [("input", input), ("other", other)], [], out)?;
    let precision = call.precision(Product::Matmul, [&x, &y])?;
    call.run(|out| {
        with_float!("matmul", x.dtype(), T => {
            let product = Matmul::<T>::new(x.exactly()?, y.exactly()?).precision(precision);
            out.fill(|| product.run(), |out| product.run_into(out))
        })
    })
}

#[pyfunction]
pub fn linear<'py>(
    py: Python<'py>,
    input: &Object<'py>,
    weight: &Object<'py>,
    bias: Option<&Object<'py>>,
    out: Option<&Object<'py>>,
) -> Outcome<Object<'py>> {
    let (call, [x, weight], [bias]) =
        Call::begin(py, [("input", input), ("weight", weight)], [("bias", bias)], out)?;
    if !matches!(weight.shape().len(), 1 | 2) || weight.shape().last() != x.shape().last() {
        let shapes = format!("input has shape {:?} and weight {:?}", x.shape(), weight.shape());
        return Err(Failure::of_value(format!("{shapes}, not [..., in] and [out, in]")));
    }
    let precision = call.precision(Product::Matmul, [&x, &weight])?;
    call.run(|out| {
        with_float!("linear", x.dtype(), T => {
            let columns = weight.exactly::<T>()?.transpose(0, -1)?;
            let mut product = Matmul::new(x.exactly()?, &columns).precision(precision);
            if let Some(bias) = &bias {
                product = product.bias::<T>(bias.exactly()?);
            }
            out.fill(|| product.run(), |out| product.run_into(out))
        })
    })
}
