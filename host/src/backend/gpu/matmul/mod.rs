//! Matmul on a GPU: repack if need be, multiply, and add the slices of K if it was split.

mod batch;
mod product;
mod repack;
mod tma;

use warpsmith_device::{Global, with_float};
use warpsmith_kernels::index::Divisor;
use warpsmith_kernels::matmul::{Matrices, MatrixOutput, Plane, SliceParams, sum_slices};

use self::batch::Batched;
use crate::limits::GpuLimits;
use crate::plan::costs::Candidate;
use crate::plan::matmul::{self, Plan, Problem};
use crate::problem::matmul::{Call, OP, RowNorm};
use crate::tensor::{Reading, Writing};
use crate::{Activation, AnyTensor, Error, Float, Grid, Launch, Result};

/// Runs the call, unless it is gated, rectified or of mixed types and no kernel takes it so. Returns whether it has.
pub(crate) fn run(call: &Call<'_>, out: &Writing, gpu: &GpuLimits) -> Result<bool> {
    let mut launch = out.device.launch();
    let batched = batched(&mut launch, call, out);
    let problems = || batched.problems(call);
    let [lhs, rhs] = call.operands.each_ref().map(|operand| operand.dtype);
    let plan = |problem: &Problem| match rhs.float_type().filter(|_| rhs != lhs) {
        Some(weights) => matmul::mixed_plan(problem, weights),
        None => matmul::plan(problem, gpu),
    };
    let is_plain = call.up.is_none() && !call.rectifies && rhs == lhs;
    if !is_plain && !problems().all(|problem| plan(&problem).is_some()) {
        return Ok(false);
    }
    for mut problem in problems() {
        let plan = plan(&problem).expect("every tier has a kernel for any plain product");
        if plan.transposed {
            problem = problem.transposed();
        }
        with_float!(problem.float, T => solve::<T>(&mut launch, &mut problem, &plan, gpu))?;
    }
    Ok(true)
}

/// Runs the call on the `norm` of its lhs, if one kernel takes both. Returns whether it has.
pub(crate) fn run_normed<T: Float>(
    call: &Call<'_>,
    norm: &RowNorm<'_>,
    out: &Writing,
    gpu: &GpuLimits,
) -> Result<bool> {
    let mut launch = out.device.launch();
    let problem = batched(&mut launch, call, out).problems(call).next();
    let Some((problem, plan)) =
        problem.and_then(|problem| Some((problem, matmul::normed_plan(&problem, gpu)?)))
    else {
        return Ok(false);
    };
    let schedule = plan.schedule(&problem, gpu).ok_or_else(too_many_tiles)?;
    product::run_normed::<T>(&mut launch, &problem, norm, &plan, schedule, gpu).map(|()| true)
}

/// The plans that `gpu` could use for the call's first launch.
pub(crate) fn candidates(
    call: &Call<'_>,
    out: &Writing,
    gpu: &GpuLimits,
) -> Vec<Box<dyn Candidate>> {
    let batched = batched(&mut out.device.launch(), call, out);
    let first = batched.problems(call).take(1);
    first.flat_map(|problem| matmul::candidates(&problem, gpu)).collect()
}

/// Hands the call's tensors to `launch`.
fn batched(launch: &mut Launch<'_>, call: &Call<'_>, out: &Writing) -> Batched {
    let ([lhs, rhs], up) = (&call.operands, call.up.as_ref());
    let is_settled = [rhs].into_iter().chain(up).all(Reading::is_settled);
    let addends = [&call.epilogue.bias, &call.epilogue.residual].map(Option::as_ref);
    let [bias, residual] = addends.map(|addend| match addend {
        Some(tensor) => (tensor.reading().on(launch), tensor.dtype()),
        None => (Global::NULL, lhs.dtype),
    });
    let tensors = [
        (lhs.on(launch), lhs.dtype),
        (rhs.on(launch), rhs.dtype),
        (out.on(launch), out.dtype),
        bias,
        residual,
    ];
    let [bias, residual] = addends.map(|addend| addend.map(AnyTensor::layout));
    let layouts =
        [Some(&call.layouts[0]), Some(&call.layouts[1]), Some(&out.layout), bias, residual];
    Batched::new(tensors, layouts).with_weights(up.map(|up| up.on(launch)), is_settled)
}

/// Runs a problem whose pointers all come from `launch`.
fn solve<T: Float>(
    launch: &mut Launch<'_>,
    problem: &mut Problem,
    plan: &Plan,
    gpu: &GpuLimits,
) -> Result<()> {
    let schedule = plan.schedule(problem, gpu).ok_or_else(too_many_tiles)?;
    repack::run(launch, problem, plan.supply)?;
    if plan.slices() == 1 {
        return product::run::<T>(launch, problem, plan, schedule, gpu);
    }

    // The partial sums lie as the output does, so that adding them up writes it in order.
    let turn =
        |other: Problem| if problem.epilogue.column_major { other.transposed() } else { other };
    let row_major = turn(*problem);
    let (partial, totals) = slice_buffers(launch, &row_major, plan.slices())?;
    product::run::<T>(
        launch,
        &turn(Problem { epilogue: partial, ..row_major }),
        plan,
        schedule,
        gpu,
    )?;
    let grid = Grid::new(totals.quads.div_ceil(SliceParams::THREADS)).overlap_previous();
    let kernel = if plan.slices() <= 4 { sum_slices::<T, 4>() } else { sum_slices::<T, 16>() };
    // SAFETY: it uses only the sums that the product has just written, dropping the padding of their
    // rows, and writes each output once.
    unsafe { launch.run_shipped(kernel, grid, &totals) }
}

fn too_many_tiles() -> Error {
    Error::invalid(OP, "the result has 2^31 tiles or more; split the batch")
}

/// An epilogue that writes each slice's sums to scratch, and the kernel parameters to total them.
fn slice_buffers(
    launch: &mut Launch<'_>,
    problem: &Problem,
    slices: u32,
) -> Result<(MatrixOutput, SliceParams)> {
    let [m, n] = problem.rows();
    let row_stride = u64::from(n.next_multiple_of(4));
    let matrix = u64::from(m) * row_stride;
    let slice_stride = matrix * problem.matrices();
    // The plan keeps the partial sums to 64 MiB.
    let quads = (slice_stride / 4) as u32;
    let partial = launch.scratch::<[f32; 4]>(quads as usize * slices as usize)?;
    let batch_strides = [matrix * u64::from(problem.batch[1]), matrix];
    let matrices = Matrices { data: partial.cast(), batch_strides, row_stride, column_stride: 1 };
    let epilogue = MatrixOutput {
        out: Plane { matrices, is_f32: true },
        bias: Plane::ABSENT,
        residual: Plane::ABSENT,
        slice_stride,
        scale: 1.0,
        activation: Activation::Identity,
        column_major: false,
        ..problem.epilogue
    };
    let totals = SliceParams {
        partial,
        output: problem.epilogue,
        slices,
        quads,
        row_quads: Divisor::new(n.div_ceil(4)),
        rows: Divisor::new(m),
        inner_batch: Divisor::new(problem.batch[1]),
    };
    Ok((epilogue, totals))
}
