//! A call's tensors, as the kernels' parameters.

use warpsmith_device::Global;
use warpsmith_kernels::conv::{Floats, Images, Layer, Output, Snake, Weight};

use crate::backend::Access;
use crate::problem::conv::{Call, Filter};
use crate::{AnyTensor, Float, Launch, Result, Tensor, TensorMut};

pub(super) fn layer<T: Float>(
    launch: &mut Launch<'_>,
    call: &Call<T>,
    filter: &Filter,
    out: &mut TensorMut<'_, T>,
) -> Result<Layer<T>> {
    Ok(Layer {
        x: images(launch, filter, &call.x)?,
        input_slope: call.input_slope,
        weight: weight(launch, filter, &call.weight),
        output: output(launch, call, filter, out)?,
    })
}

pub(super) fn images<T: Float>(
    launch: &mut Launch<'_>,
    filter: &Filter,
    tensor: &Tensor<T>,
) -> Result<Images<T>> {
    Ok(Images {
        first: launch.read(tensor)?,
        strides: filter.strides(tensor.layout()).map(|stride| stride as u64),
    })
}

fn floats(launch: &mut Launch<'_>, tensor: &AnyTensor) -> Floats {
    Floats { first: launch.register(tensor.operand(Access::Read)), dtype: tensor.dtype() }
}

pub(super) fn snake(launch: &mut Launch<'_>, parameters: Option<&[AnyTensor; 2]>) -> Snake {
    parameters.map_or(Snake::NONE, |parameters| Snake {
        parameters: parameters.each_ref().map(|parameter| floats(launch, parameter)),
        strides: parameters.each_ref().map(|parameter| parameter.layout().strides()[0] as u64),
    })
}

pub(super) fn weight(launch: &mut Launch<'_>, filter: &Filter, tensor: &AnyTensor) -> Weight {
    let strides = filter.weight_strides(tensor.layout()).map(|stride| stride as u64);
    Weight { values: floats(launch, tensor), strides }
}

pub(super) fn output<T: Float>(
    launch: &mut Launch<'_>,
    call: &Call<T>,
    filter: &Filter,
    out: &mut TensorMut<'_, T>,
) -> Result<Output<T>> {
    let mut output = Output {
        y: Images {
            first: launch.write(out)?,
            strides: filter.strides(out.layout()).map(|stride| stride as u64),
        },
        bias: Global::NULL,
        bias_stride: 0,
        activation: call.activation,
        snake: snake(launch, call.snake.as_ref()),
        residuals: [Images::NONE; 2],
        scale: call.output_scale,
        then: call.then,
    };
    if let Some(bias) = &call.bias {
        (output.bias, output.bias_stride) = (launch.read(bias)?, bias.strides()[0] as u64);
    }
    for (slot, residual) in output.residuals.iter_mut().zip(&call.residuals) {
        *slot = images(launch, filter, residual)?;
    }
    Ok(output)
}
