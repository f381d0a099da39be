//! Launches the convolution kernels.

use warpsmith_kernels::conv::{Floats, Images, Output, Weight, direct};

use crate::backend::GpuLimits;
use crate::ops::conv::{Call, Filter, Mixed, Problem};
use crate::plan::conv::{Blocking, Direct};
use crate::{Float, Grid, Launch, Precision, Result, Tensor, TensorMut};

pub(crate) fn pack<T: Float>(_: &Filter, _: &Mixed, _: Precision) -> Result<Option<Tensor<T>>> {
    Ok(None)
}

pub(crate) fn run<T: Float>(
    call: &Call<T>,
    problem: &Problem,
    gpu: &GpuLimits,
    out: &mut TensorMut<'_, T>,
) -> Result<()> {
    let filter = &problem.filter;
    let mut launch = call.x.device().launch();
    let x = images(&mut launch, filter, &call.x)?;
    let weight = weight(&mut launch, filter, &call.weight)?;
    let output = output(&mut launch, call, filter, out)?;
    let plan = Direct::new(problem, gpu);
    let params = direct::Params {
        x,
        input_slope: call.input_slope,
        weight,
        output,
        axes: plan.axes,
        inputs: filter.inputs as u32,
        outputs: filter.outputs as u32,
        width: problem.output[1] as u64,
        threads: plan.threads,
        digits: plan.digits,
        rounds: plan.rounds,
    };
    let kernel = match plan.blocking {
        Blocking::Depthwise => direct::conv_direct::<T, 1, 1, 8>(),
        Blocking::Deep => direct::conv_direct::<T, 1, 4, 8>(),
        Blocking::Wide => direct::conv_direct::<T, 4, 4, 4>(),
    };
    // SAFETY: the kernel tests every index against the validated sizes, and the plan's digits give
    // each output to one thread.
    unsafe { launch.run(kernel, Grid::new(plan.threads.div_ceil(direct::THREADS.into())), &params) }
}

fn images<T: Float>(
    launch: &mut Launch<'_>,
    filter: &Filter,
    tensor: &Tensor<T>,
) -> Result<Images<T>> {
    Ok(Images {
        first: launch.read(tensor)?,
        strides: filter.strides(tensor.layout()).map(|stride| stride as u64),
    })
}

fn floats(launch: &mut Launch<'_>, tensor: &Mixed) -> Result<Floats> {
    let first = match tensor {
        Mixed::F32(tensor) => launch.read(tensor)?.cast(),
        Mixed::F16(tensor) => launch.read(tensor)?.cast(),
        Mixed::BF16(tensor) => launch.read(tensor)?.cast(),
    };
    Ok(Floats { first, dtype: tensor.dtype() })
}

fn weight(launch: &mut Launch<'_>, filter: &Filter, tensor: &Mixed) -> Result<Weight> {
    let strides = filter.weight_strides(tensor.layout()).map(|stride| stride as u64);
    Ok(Weight { values: floats(launch, tensor)?, strides })
}

fn output<T: Float>(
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
        bias: warpsmith_device::Global::NULL,
        bias_stride: 0,
        activation: call.activation,
        snake: [Floats::NONE; 2],
        snake_strides: [0; 2],
        residuals: [Images::NONE; 2],
        scale: call.output_scale,
    };
    if let Some(bias) = &call.bias {
        (output.bias, output.bias_stride) = (launch.read(bias)?, bias.strides()[0] as u64);
    }
    for (i, parameter) in call.snake.iter().flatten().enumerate() {
        output.snake[i] = floats(launch, parameter)?;
        output.snake_strides[i] = parameter.layout().strides()[0] as u64;
    }
    for (slot, residual) in output.residuals.iter_mut().zip(&call.residuals) {
        *slot = images(launch, filter, residual)?;
    }
    Ok(output)
}
