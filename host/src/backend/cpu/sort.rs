//! Sorts on the CPU, of the same entries as on a GPU.

use bytemuck::Pod;
use rayon::prelude::*;
use warpsmith_device::dispatch::WordType;
use warpsmith_kernels::sort::Entry;

use super::line::TASK;
use crate::Result;
use crate::backend::try_zeroed_vec;
use crate::problem::sort::Sorting;
use crate::tensor::{Reading, Writing};

pub(crate) fn run(x: &Reading, sorting: &Sorting, results: [Writing; 2]) -> Result<()> {
    match x.dtype.word_type() {
        WordType::U8 => run_with::<u8, u64>(x.host(), sorting, results),
        WordType::U16 => run_with::<u16, u64>(x.host(), sorting, results),
        WordType::U32 => run_with::<u32, u64>(x.host(), sorting, results),
        WordType::U64 => run_with::<u64, u128>(x.host(), sorting, results),
    }
}

fn run_with<W: Pod + Into<u64>, E: Entry + Send>(
    x: &[W],
    sorting: &Sorting,
    [mut values, mut indices]: [Writing; 2],
) -> Result<()> {
    let (values, indices) = (values.host_mut::<W>(), indices.host_mut::<i64>());
    let (&Sorting { order, lines, lens: [len, kept], strides, .. }, starts) =
        (sorting, &sorting.starts);
    let batch = (16 * TASK).div_ceil(len).min(lines);
    let mut entries = try_zeroed_vec::<E>(batch * len)?;
    for first in (0..lines).step_by(batch) {
        let entries = &mut entries[..len * batch.min(lines - first)];
        let start = |line: usize| starts.offsets((first + line) as u64).map(|start| start as usize);
        for (line, entries) in entries.chunks_mut(len).enumerate() {
            let elements = &x[start(line)[0]..];
            (0..).zip(entries).for_each(|(i, entry)| {
                *entry = E::new(elements[i * strides[0]].into(), order, i as u32)
            });
        }
        sort_lines(entries, len, kept);
        for (line, entries) in entries.chunks(len).enumerate() {
            let [from, to] = start(line);
            for (rank, entry) in entries[..kept].iter().enumerate() {
                values[to + rank * strides[1]] = x[from + entry.index() as usize * strides[0]];
                indices[to + rank * strides[1]] = entry.index().into();
            }
        }
    }
    Ok(())
}

/// Puts the first `kept` entries of each line in their places.
fn sort_lines<E: Entry + Send>(entries: &mut [E], len: usize, kept: usize) {
    entries.par_chunks_mut(len).with_min_len((TASK / 16).div_ceil(len)).for_each(|line| {
        line.select_nth_unstable(kept - 1).0.sort_unstable();
    });
}
