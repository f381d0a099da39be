//! Copies operands to scratch, in the form that their kernel needs.

use bytemuck::Pod;
use warpsmith_device::Kernel;
use warpsmith_device::dispatch::FloatType;
use warpsmith_kernels::index::Divisor;
use warpsmith_kernels::matmul::{Matrices, Repack, RepackParams, repack, repack_split};

use crate::plan::matmul::{MatrixView, Problem, Supply};
use crate::{Grid, Launch, Result};

/// Points `problem` at copies of the operands that are not used in place.
pub(super) fn run(
    launch: &mut Launch<'_>,
    problem: &mut Problem,
    supply: [Supply; 2],
) -> Result<()> {
    match (supply, problem.float) {
        ([Supply::InPlace, Supply::InPlace], _) => Ok(()),
        ([Supply::Split, _], FloatType::F32) => copy(launch, problem, supply, repack_split()),
        (_, FloatType::F32) => copy(launch, problem, supply, repack::<u32>()),
        (_, FloatType::F16 | FloatType::BF16) => copy(launch, problem, supply, repack::<u16>()),
    }
}

fn copy<E: Pod>(
    launch: &mut Launch<'_>,
    problem: &mut Problem,
    supply: [Supply; 2],
    kernel: Kernel<RepackParams<E>>,
) -> Result<()> {
    let params = [job(launch, problem, 0, supply[0])?, job(launch, problem, 1, supply[1])?];
    let grid = Grid::new(params[0].blocks() + params[1].blocks()).overlap_previous();
    // SAFETY: each job reads its operand inside its sizes, and writes each group of its own scratch once.
    unsafe { launch.run_shipped(kernel, grid, &params) }
}

/// The copy of one operand, which takes that operand's place in `problem`.
fn job<E: Pod>(
    launch: &mut Launch<'_>,
    problem: &mut Problem,
    side: usize,
    supply: Supply,
) -> Result<Repack<E>> {
    let (operand, rows) = (problem.operands[side], problem.rows()[side]);
    let mn_major = supply == Supply::Aligned { mn_major: true };
    let as_lines = |matrices: Matrices<u8>| if mn_major { matrices.transposed() } else { matrices };
    let (lines, line_len) = if mn_major { (problem.depth, rows) } else { (rows, problem.depth) };
    let (written, pitch) = match supply {
        Supply::Split => (line_len.next_multiple_of(32), 2 * line_len.next_multiple_of(32)),
        // Whole cache lines load faster, but are not worth padding a short line to.
        _ => (
            line_len,
            line_len.next_multiple_of(if line_len > 512 { 64 } else { Repack::<E>::GROUP }),
        ),
    };

    let [outer, inner] = operand.batch(problem.batch);
    let (line_groups, turns) = (written.div_ceil(Repack::<E>::GROUP), operand.mn_major != mn_major);
    let (fast, slow) = if turns { (lines, line_groups) } else { (line_groups, lines) };
    let from = as_lines(operand.matrices).cast();
    let idle = Repack {
        from,
        to: from,
        line_len,
        groups: 0,
        fast: Divisor::new(fast),
        slow: Divisor::new(slow),
        inner_batch: Divisor::new(inner),
        turns,
    };
    if supply == Supply::InPlace {
        return Ok(idle);
    }

    let matrix = u64::from(lines) * u64::from(pitch);
    let stride_if = |size: u32, stride: u64| if size > 1 { stride } else { 0 };
    let to = Matrices {
        data: launch.scratch::<E>(matrix as usize * (outer * inner) as usize)?,
        batch_strides: [stride_if(outer, matrix * u64::from(inner)), stride_if(inner, matrix)],
        row_stride: pitch.into(),
        column_stride: 1,
    };
    problem.operands[side] = MatrixView { matrices: as_lines(to.cast()), mn_major, aligned: true };
    Ok(Repack { to, groups: fast * slow * outer * inner, ..idle })
}
