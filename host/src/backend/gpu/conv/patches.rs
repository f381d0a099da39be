//! Launches the copy of a convolution's patches.

use warpsmith_kernels::conv::patches::{self, Params, THREADS, Walk};
use warpsmith_kernels::index::Divisor;

use crate::problem::conv::Problem;
use crate::tensor::{Reading, Writing};
use crate::{Grid, Result};

/// `x` holds halves. `out` is contiguous, and has the shape that the problem's plan gave.
pub(crate) fn copy_patches(x: &Reading, problem: &Problem, out: &Writing) -> Result<()> {
    let (Problem { filter, input, padding, output, .. }, mut launch) = (problem, x.device.launch());
    let [down, across] = filter.taps;
    let params = Params {
        x: x.on(&mut launch),
        strides: filter.strides(&x.layout).map(|stride| stride as u64),
        walks: [0, 1].map(|axis| Walk {
            stride: filter.taps[axis].stride as u64,
            dilation: filter.taps[axis].dilation as u64,
            padding: padding[axis] as u64,
            len: input[axis] as u64,
        }),
        out: out.on(&mut launch),
        len: out.layout.len() as u32,
        digits: [across.count, down.count, filter.inputs, output[1], output[0]]
            .map(|size| Divisor::new(size as u32)),
    };
    let grid = Grid::new(params.len.div_ceil(THREADS)).overlap_previous();
    // SAFETY: a thread reads only inside both axes of the input, and writes an element of its own.
    unsafe { launch.run_shipped(patches::patches(), grid, &params) }
}
