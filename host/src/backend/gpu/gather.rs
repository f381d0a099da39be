//! Launches the reads and writes by index.

use warpsmith_device::{DType, Global};
use warpsmith_kernels::gather::{
    self, ScatterParams, SelectParams, THREADS, Vector, WORDS_PER_THREAD,
};
use warpsmith_kernels::index::Indices;

use crate::plan::gather::IndexedWalk;
use crate::problem::Flaw;
use crate::problem::index::{Scatter, Selection};
use crate::tensor::{Reading, Writing};
use crate::{Grid, Launch, Result};

/// The instance of `$kernel` for words of `$bytes`.
macro_rules! on_words {
    ($kernel:ident, $bytes:expr) => {
        match $bytes {
            1 => gather::$kernel::<u8>(),
            2 => gather::$kernel::<u16>(),
            4 => gather::$kernel::<u32>(),
            8 => gather::$kernel::<u64>(),
            _ => gather::$kernel::<Vector>(),
        }
    };
}

/// `tensor` as indices below `limit`, which is not 0.
fn indices(
    launch: &mut Launch<'_>,
    tensor: &Reading,
    limit: usize,
    report: Global<i64>,
) -> Indices {
    Indices {
        first: tensor.on(launch),
        wide: tensor.dtype == DType::I64,
        limit: limit as u64,
        report,
    }
}

/// As [`indices`], for an optional tensor whose bad values are reported to the stream as `flaw`.
pub(super) fn optional_indices(
    launch: &mut Launch<'_>,
    tensor: Option<&Reading>,
    limit: usize,
    flaw: Flaw,
) -> Result<Indices> {
    let Some(tensor) = tensor else { return Ok(Indices::NONE) };
    let report = launch.device().backend().report_slot(flaw)?;
    Ok(indices(launch, tensor, limit, report))
}

/// Writes the selection to the contiguous `y`. A bad index is left in `verdict` if there is one,
/// and else in the stream's reports.
pub(crate) fn select(selection: &Selection, y: &Writing, verdict: Option<Writing>) -> Result<()> {
    let (Selection { x, along, .. }, size) = (selection, y.dtype.size());
    let walk = IndexedWalk::selecting(selection, y.shape());
    let bytes = walk.word_bytes(size, &[x.address(), (along.stride * size) as u64]);
    let (elements, mut launch) = (bytes / size, x.device.launch());
    let report = match verdict {
        Some(verdict) => verdict.on(&mut launch),
        None => x.device.backend().report_slot(selection.flaw)?,
    };
    let len = y.layout.len() / elements;
    let params = SelectParams {
        x: x.on(&mut launch),
        axis_stride: (along.stride / elements) as u64,
        indices: indices(&mut launch, &selection.indices, along.len, report),
        offsets: walk.words(elements),
        y: y.on(&mut launch),
        len: len as u64,
    };
    let grid = Grid::new(len.div_ceil((THREADS * WORDS_PER_THREAD) as usize)).overlap_previous();
    // SAFETY: the kernel reads nothing at an index out of range, and each word of `y` belongs to
    // one thread.
    unsafe { launch.run_shipped(on_words!(select, bytes), grid, &params) }
}

pub(crate) fn scatter(scatter: &Scatter, target: &Writing) -> Result<()> {
    let (Scatter { source, axis, .. }, size) = (scatter, target.dtype.size());
    let walk = IndexedWalk::scattering(scatter, &target.layout);
    let axis_strides =
        [source.layout, target.layout].map(|layout| (layout.strides()[*axis] * size) as u64);
    let (bytes, kernel) = match scatter.adds {
        true => {
            (size, super::instance_for(gather::accumulate_instances(), "T", target.dtype)?.kernel())
        }
        false => {
            let bytes = walk.word_bytes(
                size,
                &[source.address(), target.address(), axis_strides[0], axis_strides[1]],
            );
            (bytes, on_words!(place, bytes))
        }
    };
    let (len, mut launch) = (source.layout.len() * size / bytes, target.device.launch());
    let report = target.device.backend().report_slot(scatter.flaw())?;
    let params = ScatterParams {
        tensors: [source.on(&mut launch), target.on(&mut launch)],
        axis_strides: axis_strides.map(|stride| stride / bytes as u64),
        indices: indices(&mut launch, &scatter.indices, target.shape()[*axis], report),
        count: scatter.indices.layout.len() as u64,
        slices: scatter.slices.as_ref().map_or(Global::NULL, |slices| slices.on(&mut launch)),
        offsets: walk.words(bytes / size),
        len: len as u64,
    };
    // SAFETY: the kernels touch nothing at an index out of range. Equal indices are neighbours, of
    // which one writes, and no two elements of a mutable view share an address.
    unsafe { launch.run_shipped(kernel, Grid::new(len.div_ceil(THREADS as usize)), &params) }
}
