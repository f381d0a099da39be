//! Launches the passes of a sort.

use warpsmith_device::Global;
use warpsmith_kernels::index::Divisor;
use warpsmith_kernels::sort::{self, Entries, Entry, Pass};

use crate::plan::sort::{Method, steps};
use crate::problem::sort::Sorting;
use crate::tensor::{Reading, Writing};
use crate::{Grid, Result};

pub(crate) fn run(x: &Reading, sorting: &Sorting, results: [Writing; 2]) -> Result<()> {
    match sorting.order.has_wide_entries() {
        true => run_with::<u128>(x, sorting, results),
        false => run_with::<u64>(x, sorting, results),
    }
}

fn run_with<E: Entry>(
    x: &Reading,
    sorting: &Sorting,
    [values, indices]: [Writing; 2],
) -> Result<()> {
    let [len, kept] = sorting.lens.map(|len| len as u32);
    let (steps, mut launch) = (steps(len, kept), x.device.launch());
    let mut pass = Pass {
        order: sorting.order,
        x: x.on(&mut launch),
        values: values.on(&mut launch),
        indices: indices.on(&mut launch),
        starts: sorting.starts,
        strides: sorting.strides.map(|stride| stride as u64),
        lines: sorting.lines as u64,
        from: Entries { first: Global::NULL, len },
        to: Entries { first: Global::NULL, len },
        piece: 1,
        pieces: Divisor::new(1),
        kept,
    };
    // The passes write two buffers in turn, and lines only get shorter.
    let mut buffers = [Global::NULL; 2];
    for (buffer, step) in buffers.iter_mut().zip(&steps[..steps.len() - 1]) {
        *buffer = launch.scratch::<E>(sorting.lines * step.len as usize)?.cast();
    }
    for (number, step) in steps.iter().enumerate() {
        let first = if number + 1 == steps.len() { Global::NULL } else { buffers[number % 2] };
        let to = Entries { first, len: step.len };
        pass = Pass {
            from: pass.to,
            to,
            piece: step.piece,
            pieces: Divisor::new(step.across),
            ..pass
        };
        let kernel = match step.method {
            Method::Shortlist => sort::shortlist::<E>(),
            Method::Sort => sort::sort_pieces::<E>(),
            Method::Merge => sort::merge_pieces::<E>(),
        };
        let grid = Grid::new(sorting.lines.div_ceil(step.down as usize) * step.across as usize);
        // SAFETY: a pass reads and writes only below the lengths of its lines, for which there is
        // room. The entries of a line differ, so each has a rank, and a place, of its own.
        unsafe { launch.run_shipped(kernel, grid, &pass) }?;
    }
    Ok(())
}
