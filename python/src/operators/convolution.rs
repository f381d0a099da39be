//! Forward and transposed convolutions.

use pyo3::prelude::*;
use warpsmith::{Conv1d, Conv2d, ConvTranspose, with_tensor};

use crate::call::{Call, Object, Product};
use crate::failure::{Failure, Outcome};
use crate::types::{Counts, Ints, counts, with_float};

/// A convolution over `axes` axes, transposed if it has an `output_padding`. No `padding` is
/// PyTorch's "same".
#[pyfunction]
pub fn convolution<'py>(
    py: Python<'py>,
    axes: usize,
    input: &Object<'py>,
    weight: &Object<'py>,
    bias: Option<&Object<'py>>,
    stride: Ints,
    padding: Option<Ints>,
    output_padding: Option<Ints>,
    dilation: Ints,
    groups: i64,
    out: Option<&Object<'py>>,
) -> Outcome<Object<'py>> {
    let (stride, dilation) = (counts("stride", &stride.0)?, counts("dilation", &dilation.0)?);
    let extra = output_padding.map(|extra| counts("output_padding", &extra.0)).transpose()?;
    let groups = counts("groups", &[groups])?[0];
    let (call, [x, weight], [bias]) =
        Call::begin(py, [("input", input), ("weight", weight)], [("bias", bias)], out)?;
    if weight.shape().len().checked_sub(2) != Some(axes) {
        let cause = format!("weight has shape {:?}, for a {axes}-D convolution", weight.shape());
        return Err(Failure::of_value(cause));
    }
    let [before, after] = match padding {
        Some(padding) => [counts("padding", &padding.0)?, counts("padding", &padding.0)?],
        None => same(&weight.shape()[2..], &stride, &dilation)?,
    };
    let precision = call.precision(Product::Convolution, [&x, &weight])?;
    let is_channels_last = with_tensor!(&*x.tensor, x => {
        axes == 2 && matches!(x.strides(), [_, 1, _, _]) && !x.is_contiguous()
    });

    // The three builders have the same methods, and no trait.
    macro_rules! run {
        ($builder:expr, $out:expr) => {{
            let mut conv = $builder.stride(&stride[..]).dilation(&dilation[..]);
            conv = conv.groups(groups).precision(precision);
            if let Some(bias) = &bias {
                conv = conv.bias(bias.exactly()?);
            }
            if is_channels_last {
                conv = conv.channels_last();
            }
            $out.fill(|| conv.run(), |out| conv.run_into(out))
        }};
    }
    call.run(|out| {
        with_float!("a convolution", x.dtype(), T => {
            let (x, weight) = (x.exactly::<T>()?, weight.exactly::<T>()?);
            match (&extra, &before[..], &after[..]) {
                (Some(extra), padding, _) => {
                    run!(ConvTranspose::new(x, weight).padding(padding).output_padding(&extra[..]), out)
                }
                (None, &[before], &[after]) if axes == 1 => {
                    run!(Conv1d::new(x, weight).uneven_padding(before, after), out)
                }
                (None, padding, _) if axes == 1 => run!(Conv1d::new(x, weight).padding(padding), out),
                (None, before, after) => run!(Conv2d::new(x, weight).uneven_padding(before, after), out),
            }
        })
    })
}

/// The padding before and after each axis that keeps its size.
fn same(taps: &[usize], stride: &[usize], dilation: &[usize]) -> Outcome<[Counts; 2]> {
    if stride.iter().any(|&step| step != 1) {
        return Err(Failure::of_value(format!("padding 'same' needs stride 1, not {stride:?}")));
    }
    let reaches = taps.iter().zip(dilation.iter().cycle());
    let reaches = reaches.map(|(taps, &dilation)| taps.saturating_sub(1).saturating_mul(dilation));
    Ok(reaches.map(|reach| (reach / 2, reach - reach / 2)).collect::<(Counts, Counts)>().into())
}
