//! Launches the convolution kernels.

mod layouts;
mod patches;
mod tensors;

use warpsmith_device::Global;
use warpsmith_device::tma::TensorMap;
use warpsmith_kernels::conv::{Chunk, depthwise, direct, pack, stencil};

use crate::backend::input_snake;
use crate::limits::GpuLimits;
use crate::plan::conv::{
    Depthwise, Direct, Gemm, Hopper, Operands, Packing, Plan, Request, Resident,
};
use crate::plan::costs::Candidate;
use crate::problem::conv::{Call, Filter, Problem};
use crate::tensor::Layout;
use crate::{AnyTensor, Float, Grid, Launch, Precision, Result, Tensor, TensorMut};
use layouts::{flattened, layouts};
pub(crate) use patches::copy_patches;
use tensors::{images, layer, output, snake, weight};

/// The packed form of a weight, if a kernel on its device would read one.
pub(crate) fn pack<T: Float>(
    filter: &Filter,
    tensor: &AnyTensor,
    precision: Precision,
) -> Result<Option<Tensor<T>>> {
    let device = tensor.device();
    let Some(packing) =
        device.gpu().and_then(|gpu| Packing::new(filter, T::FLOAT_TYPE, precision, gpu.arch))
    else {
        return Ok(None);
    };
    // SAFETY: the launches below write every chunk, or fail and drop the tensor.
    let mut image = unsafe { Tensor::<T>::uninit(device, [packing.bytes() / size_of::<T>()]) }?;
    let mut launch = device.launch();
    let (from, to) = (weight(&mut launch, filter, tensor), launch.write(&mut image)?.cast());
    run_packs::<T>(&mut launch, &packing.launches(from, to), None)?;
    Ok(Some(image))
}

pub(crate) fn run<T: Float>(
    call: &Call<T>,
    problem: &Problem,
    gpu: &GpuLimits,
    out: &mut TensorMut<'_, T>,
) -> Result<()> {
    run_within(call, &flattened(call, problem, out), gpu, room(call, out), out)
}

/// The tilings that `gpu` could use for the call, whose weight may count as `packed`.
pub(crate) fn candidates<T: Float>(
    call: &Call<T>,
    problem: &Problem,
    packed: bool,
    gpu: &GpuLimits,
    out: &TensorMut<'_, T>,
) -> Vec<Box<dyn Candidate>> {
    request(call, &flattened(call, problem, out), packed, gpu, room(call, out), out).candidates()
}

/// The most bytes of scratch: as many as the input, the weight and the output have.
fn room<T: Float>(call: &Call<T>, out: &TensorMut<'_, T>) -> usize {
    // A broadcast view is as small as the memory behind it.
    let size = |layout: &Layout| layout.len().min(layout.span());
    (size(call.x.layout()) + size(out.layout())) * size_of::<T>()
        + size(call.weight.layout()) * call.weight.dtype().size()
}

fn request<T: Float>(
    call: &Call<T>,
    problem: &Problem,
    packed: bool,
    gpu: &GpuLimits,
    room: usize,
    out: &TensorMut<'_, T>,
) -> Request {
    Request {
        problem: *problem,
        float: T::FLOAT_TYPE,
        precision: call.precision,
        packed,
        snakes_input: call.input_snake.is_some(),
        rectifies_input: call.input_slope.is_some(),
        room,
        layouts: layouts(call, problem, out),
        gpu: *gpu,
    }
}

/// Runs with at most `room` bytes of scratch.
fn run_within<T: Float>(
    call: &Call<T>,
    problem: &Problem,
    gpu: &GpuLimits,
    room: usize,
    out: &mut TensorMut<'_, T>,
) -> Result<()> {
    // A handle on the same GPU at another tier packs in another order.
    let image = call.packed_weight.as_ref();
    let image =
        image.filter(|image| image.device().gpu().map(|packer| packer.arch) == Some(gpu.arch));
    let filter = &problem.filter;
    let after_snake = || input_snake::applied(call, filter);
    match &*request(call, problem, image.is_some(), gpu, room, out).plan() {
        Plan::Depthwise(plan) => run_depthwise(&*after_snake()?, problem, plan, out),
        Plan::Stencil(shape, grid) => run_stencil(call, filter, shape, *grid, out),
        Plan::Direct(plan) => run_direct(&*after_snake()?, problem, plan, out),
        Plan::Gemm(plan) if plan.snakes_apart => {
            run_gemm(&*after_snake()?, filter, plan, image, gpu, out)
        }
        Plan::Gemm(plan) => run_gemm(call, filter, plan, image, gpu, out),
        Plan::Hopper(plan) if plan.snakes_apart() => {
            run_hopper(&*after_snake()?, filter, plan, image, out)
        }
        Plan::Hopper(plan) => run_hopper(call, filter, plan, image, out),
        Plan::Resident(plan) => run_resident(call, filter, plan, image, out),
        &Plan::SplitAt(middle) => {
            for channels in [0..middle, middle..filter.groups * filter.outputs] {
                let mut part =
                    out.reborrow().narrow(filter.channel_axis(), channels.start, channels.len())?;
                let (call, problem) = call.for_channels(problem, channels)?;
                run_within(&call, &problem, gpu, room, &mut part)?;
            }
            Ok(())
        }
    }
}

fn run_depthwise<T: Float>(
    call: &Call<T>,
    problem: &Problem,
    plan: &Depthwise,
    out: &mut TensorMut<'_, T>,
) -> Result<()> {
    let (&Depthwise { axis, team, spacing, window, digits, blocks }, filter) =
        (plan, &problem.filter);
    let mut launch = call.x.device().launch();
    let (layer, width) = (layer(&mut launch, call, filter, out)?, problem.output[1] as u64);
    let params = depthwise::Params { layer, axis, width, team, spacing, window, digits };
    let grid = Grid::new(blocks).shared(window as usize * size_of::<f32>());
    // SAFETY: the window holds every input that a block's taps reach, loads and stores are tested
    // against the validated sizes, and each output belongs to one thread.
    unsafe { launch.run_shipped(depthwise::conv_depthwise::<T>(), grid, &params) }
}

fn run_stencil<T: Float>(
    call: &Call<T>,
    filter: &Filter,
    shape: &stencil::Shape,
    grid: Grid,
    out: &mut TensorMut<'_, T>,
) -> Result<()> {
    let mut launch = call.x.device().launch();
    let params = stencil::Params {
        layer: layer(&mut launch, call, filter, out)?,
        input_snake: snake(&mut launch, call.input_snake.as_ref()),
        shape: *shape,
    };
    // SAFETY: the patch holds every input that a tile's taps reach, loads and stores are tested against the
    // validated sizes, and the plan's digits give each output to one thread.
    unsafe { launch.run_shipped(stencil::conv_stencil::<T>(), grid, &params) }
}

fn run_direct<T: Float>(
    call: &Call<T>,
    problem: &Problem,
    plan: &Direct,
    out: &mut TensorMut<'_, T>,
) -> Result<()> {
    let filter = &problem.filter;
    let mut launch = call.x.device().launch();
    let params = direct::Params {
        layer: layer(&mut launch, call, filter, out)?,
        axes: plan.axes,
        inputs: if call.x.is_empty() { 0 } else { filter.inputs as u32 },
        outputs: filter.outputs as u32,
        width: problem.output[1] as u64,
        threads: plan.threads,
        digits: plan.digits,
        rounds: plan.rounds,
    };
    // SAFETY: the kernel tests every index against the validated sizes, and the plan's digits give
    // each output to one thread.
    unsafe {
        launch.run_shipped(
            plan.instance.kernel(),
            Grid::new(plan.threads.div_ceil(direct::THREADS.into())),
            &params,
        )
    }
}

fn run_gemm<T: Float>(
    call: &Call<T>,
    filter: &Filter,
    plan: &Gemm,
    image: Option<&Tensor<T>>,
    gpu: &GpuLimits,
    out: &mut TensorMut<'_, T>,
) -> Result<()> {
    let mut launch = call.x.device().launch();
    let (weights, input_bytes) = ((plan.packing(), image), plan.packed_input_bytes);
    let operands = operands(&mut launch, call, filter, weights, input_bytes, out)?;
    pack_operands(&mut launch, call, filter, weights, plan.input_packing(&operands), &operands)?;
    for pass in &plan.passes {
        let kernel = pass.tiling.variant.instance.kernel();
        // SAFETY: the plan keeps every index within 32 bits and every window within the packed
        // input, the packs have filled the scratch, and each output belongs to one tile.
        unsafe { launch.run_shipped(kernel, pass.grid(gpu), &plan.product(pass, &operands)) }?;
    }
    Ok(())
}

fn run_hopper<T: Float>(
    call: &Call<T>,
    filter: &Filter,
    plan: &Hopper,
    image: Option<&Tensor<T>>,
    out: &mut TensorMut<'_, T>,
) -> Result<()> {
    let mut launch = call.x.device().launch();
    let (weights, input_bytes) = ((plan.packing(), image), plan.packed_input_bytes());
    let operands = operands(&mut launch, call, filter, weights, input_bytes, out)?;
    let map = plan
        .input_map(&operands)
        .map_or(Ok(TensorMap::default()), |spec| launch.tensor_map(&spec))?;
    pack_operands(&mut launch, call, filter, weights, plan.input_packing(&operands), &operands)?;
    // SAFETY: the plan keeps every index within 32 bits and every window within its stage, the weights are
    // packed, reads of the input are tested against its sizes, and each output belongs to one tile.
    unsafe { launch.run_shipped(plan.instance.kernel(), plan.grid, &plan.params(&operands, map)) }
}

fn run_resident<T: Float>(
    call: &Call<T>,
    filter: &Filter,
    plan: &Resident,
    image: Option<&Tensor<T>>,
    out: &mut TensorMut<'_, T>,
) -> Result<()> {
    let (mut launch, weights) = (call.x.device().launch(), (plan.packing(), image));
    let operands = operands(&mut launch, call, filter, weights, 0, out)?;
    pack_operands(&mut launch, call, filter, weights, None, &operands)?;
    // SAFETY: the plan has found the vectors aligned and sized the window for every tap, the weights are packed,
    // loads and stores are tested against the validated sizes, and each output belongs to one block.
    unsafe { launch.run_shipped(plan.kernel(), plan.grid, &plan.params(&operands)) }
}

/// With scratch for the packed input, and for the weights unless there is an image of them.
fn operands<T: Float>(
    launch: &mut Launch<'_>,
    call: &Call<T>,
    filter: &Filter,
    (packing, image): (&Packing, Option<&Tensor<T>>),
    input_bytes: usize,
    out: &mut TensorMut<'_, T>,
) -> Result<Operands<T>> {
    let weight_bytes = if image.is_some() { 0 } else { packing.bytes() };
    let scratch = match weight_bytes + input_bytes {
        0 => Global::NULL,
        bytes => launch.scratch::<u8>(bytes)?,
    };
    Ok(Operands {
        x: images(launch, filter, &call.x)?,
        input_slope: call.input_slope,
        input_snake: snake(launch, call.input_snake.as_ref()),
        packed_input: if input_bytes > 0 { scratch.add(weight_bytes).cast() } else { Global::NULL },
        packed_weights: image
            .map_or(Ok(scratch.cast()), |image| launch.read(image).map(Global::cast::<Chunk>))?,
        weights_are_settled: image.is_some_and(|image| image.reading().is_settled()),
        bias_is_settled: call.bias.iter().all(|bias| bias.reading().is_settled()),
        output: output(launch, call, filter, out)?,
    })
}

/// Fills that scratch.
fn pack_operands<T: Float>(
    launch: &mut Launch<'_>,
    call: &Call<T>,
    filter: &Filter,
    (packing, image): (&Packing, Option<&Tensor<T>>),
    input: Option<(pack::Inputs<T>, usize)>,
    operands: &Operands<T>,
) -> Result<()> {
    if image.is_some() && input.is_none() {
        return Ok(());
    }
    let mut packs = packing.launches(weight(launch, filter, &call.weight), operands.packed_weights);
    if image.is_some() {
        packs.truncate(1);
        packs[0].blocks = 0;
    }
    run_packs(launch, &packs, input)
}

/// Packs the weights, and with the first of them the input, if there is one with its thread blocks.
fn run_packs<T: Float>(
    launch: &mut Launch<'_>,
    weights: &[pack::Weights],
    mut input: Option<(pack::Inputs<T>, usize)>,
) -> Result<()> {
    for &weights in weights {
        let (inputs, input_blocks) = input.take().unzip();
        let grid =
            Grid::new(weights.blocks as usize + input_blocks.unwrap_or(0)).overlap_previous();
        // SAFETY: the destinations have the sizes that the plan gave, each chunk has one writer,
        // and reads are tested against the tensors' sizes.
        unsafe {
            launch.run_shipped(pack::conv_pack::<T>(), grid, &pack::Params { weights, inputs })
        }?;
    }
    Ok(())
}
