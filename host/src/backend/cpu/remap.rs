//! Padding, flips, repeats and triangles on the CPU.

use bytemuck::Pod;
use rayon::prelude::*;
use warpsmith_device::with_word;
use warpsmith_kernels::elementwise::low_bytes;

use super::line::TASK;
use crate::problem::remap::Remapping;
use crate::tensor::{Reading, Writing};

/// `y` is contiguous.
pub(crate) fn run(x: &Reading, remapping: &Remapping, y: &mut Writing) {
    with_word!(x.dtype, W => run_on_words::<W>(x.host(), remapping, y.host_mut()));
}

fn run_on_words<W: Pod + Send + Sync>(x: &[W], remapping: &Remapping, y: &mut [W]) {
    let (remap, origin) = remapping.rules();
    let (columns, width) = (remap.columns, remap.columns.size.get() as usize);
    y.par_chunks_mut(width).with_min_len(TASK.div_ceil(width)).enumerate().for_each(
        |(number, y)| {
            let row = remap.row(number as u64, |axis| remap.rows[axis as usize]);
            let offset = |column: usize| {
                (origin as i64 + row.offset + columns.offset(column as i64)) as usize
            };
            let start = row.reading.start.clamp(0, width as i64);
            let end = row.reading.end.clamp(start, width as i64);
            // The columns that are one stretch of the input.
            let stretch =
                [columns.start, columns.start + if columns.stride == 1 { columns.len } else { 0 }];
            let [first, last] = stretch.map(|column| column.clamp(start, end) as usize);
            let (start, end) = (start as usize, end as usize);

            y[..start].fill(low_bytes(remapping.filler));
            (start..first).chain(last..end).for_each(|column| y[column] = x[offset(column)]);
            if first < last {
                y[first..last].copy_from_slice(&x[offset(first)..][..last - first]);
            }
            y[end..].fill(low_bytes(remapping.filler));
        },
    );
}
