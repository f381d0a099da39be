//! Transposition on the CPU, in tiles that fit the first-level cache.

use std::sync::atomic::{AtomicPtr, Ordering};

use bytemuck::Pod;
use rayon::prelude::*;
use warpsmith_device::with_word;

use crate::plan::transpose::Transposition;
use crate::problem::axes::offset;
use crate::{DType, Element, Tensor, TensorMut};

/// The elements along each side of a square tile.
const SIDE: usize = 64;

/// `transposition` is the copy from `from` to `to`.
pub(crate) fn run<T: Element>(
    from: &Tensor<T>,
    transposition: &Transposition,
    to: &mut TensorMut<'_, T>,
) {
    let first = to.layout().offset();
    let (from, to) = (&from.host()[from.offset()..], &mut to.host_mut()[first..]);
    run_on_bytes(bytemuck::cast_slice(from), T::DTYPE, transposition, bytemuck::cast_slice_mut(to));
}

fn run_on_bytes(from: &[u8], dtype: DType, transposition: &Transposition, to: &mut [u8]) {
    with_word!(dtype, W => run_on_words::<W>(from, transposition, to))
}

fn run_on_words<W: Pod + Send + Sync>(from: &[u8], transposition: &Transposition, to: &mut [u8]) {
    let (from, to) = (bytemuck::cast_slice::<_, W>(from), bytemuck::cast_slice_mut::<_, W>(to));
    // The tiles interleave in the output, so it cannot be split into slices.
    let (capacity, to) = (to.len(), AtomicPtr::new(to.as_mut_ptr()));
    let Transposition { rows, columns, batch } = transposition;
    let width = SIDE * SIDE / rows.len.min(SIDE);
    let height = SIDE * SIDE / columns.len.min(width);
    let (down, across) = (rows.len.div_ceil(height), columns.len.div_ceil(width));

    (0..transposition.matrices() * across * down).into_par_iter().with_min_len(8).for_each(
        |tile| {
            let (matrix, left, top) =
                (tile / down / across, tile / down % across * width, tile % down * height);
            let from = &from[offset(&batch[0], matrix) + top * rows.stride..];
            let (corner, len) = (offset(&batch[1], matrix) + top, height.min(rows.len - top));
            for column in left..columns.len.min(left + width) {
                let start = corner + column * columns.stride;
                assert!(start + len <= capacity);
                // SAFETY: the run is inside the output, and belongs to this tile alone, because no two
                // elements of a mutable view share an address.
                let run = unsafe {
                    std::slice::from_raw_parts_mut(to.load(Ordering::Relaxed).add(start), len)
                };
                for (row, word) in run.iter_mut().enumerate() {
                    *word = from[row * rows.stride + column];
                }
            }
        },
    );
}
