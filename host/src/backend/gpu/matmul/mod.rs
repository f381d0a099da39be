//! Matmul on a GPU: repack if need be, multiply, and add the slices of K if it was split.

mod batch;
mod product;
mod repack;
mod tma;

use warpsmith_device::{Global, with_float};
use warpsmith_kernels::index::Divisor;
use warpsmith_kernels::matmul::{Matrices, MatrixOutput, Plane, SliceParams, sum_slices};

use self::batch::Batched;
use crate::backend::Access;
use crate::limits::GpuLimits;
use crate::plan::costs::Candidate;
use crate::plan::matmul::{self, Plan, Problem};
use crate::problem::matmul::{Call, OP};
use crate::{Activation, AnyTensor, Error, Float, Grid, Launch, Result, TensorMut};

pub(crate) fn run<T: Float, U: Float>(
    call: &Call<'_, T>,
    out: &mut TensorMut<'_, U>,
    gpu: &GpuLimits,
) -> Result<()> {
    let mut launch = call.operands[0].device().launch();
    batched(&mut launch, call, out)?
        .problems(call)
        .try_for_each(|mut problem| solve(&mut launch, &mut problem, gpu))
}

/// The plans that `gpu` could use for the call's first launch.
pub(crate) fn candidates<T: Float, U: Float>(
    call: &Call<'_, T>,
    out: &mut TensorMut<'_, U>,
    gpu: &GpuLimits,
) -> Result<Vec<Box<dyn Candidate>>> {
    let batched = batched(&mut call.operands[0].device().launch(), call, out)?;
    Ok(batched
        .problems(call)
        .take(1)
        .flat_map(|problem| matmul::candidates(&problem, gpu))
        .collect())
}

/// Hands the call's tensors to `launch`.
fn batched<T: Float, U: Float>(
    launch: &mut Launch<'_>,
    call: &Call<'_, T>,
    out: &mut TensorMut<'_, U>,
) -> Result<Batched> {
    let addends = [&call.epilogue.bias, &call.epilogue.residual].map(Option::as_ref);
    let [bias, residual] = addends.map(|addend| match addend {
        Some(tensor) => (launch.register(tensor.operand(Access::Read)), tensor.dtype()),
        None => (Global::NULL, T::DTYPE),
    });
    let tensors = [
        (launch.read(call.operands[0])?.cast(), T::DTYPE),
        (launch.read(call.operands[1])?.cast(), T::DTYPE),
        (launch.write(out)?.cast(), U::DTYPE),
        bias,
        residual,
    ];
    let [bias, residual] = addends.map(|addend| addend.map(AnyTensor::layout));
    let layouts =
        [Some(&call.layouts[0]), Some(&call.layouts[1]), Some(out.layout()), bias, residual];
    Ok(Batched::new(tensors, layouts))
}

/// Runs a problem whose pointers all come from `launch`.
fn solve(launch: &mut Launch<'_>, problem: &mut Problem, gpu: &GpuLimits) -> Result<()> {
    let plan = matmul::plan(problem, gpu);
    if plan.transposed {
        *problem = problem.transposed();
    }
    with_float!(problem.float, T => solve_as::<T>(launch, problem, &plan, gpu))
}

fn solve_as<T: Float>(
    launch: &mut Launch<'_>,
    problem: &mut Problem,
    plan: &Plan,
    gpu: &GpuLimits,
) -> Result<()> {
    let schedule = plan.schedule(problem).ok_or_else(too_many_tiles)?;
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
    // SAFETY: it uses only the sums that the product has just written, dropping the padding of their
    // rows, and writes each output once.
    unsafe { launch.run_shipped(sum_slices::<T>(), grid, &totals) }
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
