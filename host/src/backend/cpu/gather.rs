//! Reads and writes by index, on the CPU.

use std::sync::OnceLock;

use rayon::prelude::*;
use warpsmith_device::with_element;
use warpsmith_kernels::math::Summand;

use super::line::TASK;
use crate::plan::gather::IndexedWalk;
use crate::problem::index::{Scatter, Selection};
use crate::tensor::{Reading, Writing};
use crate::{DType, Result};

/// The value at each offset of a tensor of i32 or i64.
pub(crate) fn index_at<'a>(indices: &'a Reading) -> impl Fn(usize) -> i64 + Copy + Sync + 'a {
    let (narrow, wide): (&[i32], &[i64]) = match indices.dtype == DType::I64 {
        true => (&[], indices.host()),
        false => (indices.host(), &[]),
    };
    move |offset| wide.get(offset).copied().unwrap_or_else(|| narrow[offset].into())
}

/// Writes the selection to the contiguous `y`.
pub(crate) fn select(selection: &Selection, y: &mut Writing) -> Result<()> {
    let (walk, size) = (IndexedWalk::selecting(selection, y.shape()), y.dtype.size());
    let (runs, along, bad) = (walk.runs(), selection.along, OnceLock::new());
    let (x, index_at) = (selection.x.host::<u8>(), index_at(&selection.indices));
    let chunks = y.host_mut().par_chunks_mut(walk.run * size).with_min_len(TASK.div_ceil(walk.run));
    chunks.enumerate().for_each(|(run, y)| {
        let [offset, entry] = runs.offsets(run as u64).map(|offset| offset as usize);
        match index_at(entry) {
            index if index as usize >= along.len => _ = bad.set(index),
            index => {
                y.copy_from_slice(&x[(offset + index as usize * along.stride) * size..][..y.len()])
            }
        }
    });
    bad.get().map_or(Ok(()), |&index| Err(selection.flaw.error(index)))
}

pub(crate) fn scatter(scatter: &Scatter, target: &mut Writing) -> Result<()> {
    with_element!(target.dtype, T => scatter_as::<T>(scatter, target));
    let (index_at, len) = (index_at(&scatter.indices), target.shape()[scatter.axis]);
    let mut indices = (0..scatter.indices.layout.len()).map(index_at);
    indices
        .find(|&index| index as usize >= len)
        .map_or(Ok(()), |index| Err(scatter.flaw().error(index)))
}

fn scatter_as<T: Summand>(scatter: &Scatter, target: &mut Writing) {
    let (walk, len) =
        (IndexedWalk::scattering(scatter, &target.layout), target.shape()[scatter.axis]);
    let strides =
        [scatter.source.layout, target.layout].map(|layout| layout.strides()[scatter.axis]);
    let (source, target) = (scatter.source.host::<T>(), target.host_mut::<T>());
    let slices = scatter.slices.as_ref().map_or(&[0][..], Reading::host::<i64>);
    let (runs, index_at, mut sums) = (walk.runs(), index_at(&scatter.indices), Vec::new());
    for run in 0..scatter.source.layout.len() / walk.run {
        let [from, to, first] = runs.offsets(run as u64).map(|offset| offset as usize);
        let index = index_at(first);
        if index as usize >= len || first > 0 && index_at(first - 1) == index {
            continue;
        }
        let entries = (first..slices.len()).take_while(|&entry| index_at(entry) == index);
        let parts =
            entries.map(|entry| &source[from + slices[entry] as usize * strides[0]..][..walk.run]);
        let target = &mut target[to + index as usize * strides[1]..][..walk.run];
        if !scatter.adds {
            parts.for_each(|part| target.copy_from_slice(part));
            continue;
        }
        sums.splice(.., target.iter().map(|old| old.to_sum()));
        for part in parts {
            sums.iter_mut().zip(part).for_each(|(sum, term)| *sum = T::plus(*sum, term.to_sum()));
        }
        target.iter_mut().zip(&sums).for_each(|(new, &sum)| *new = T::from_sum(sum));
    }
}
