//! Launches `index_select`.

use bytemuck::Pod;
use warpsmith_device::with_word;
use warpsmith_kernels::gather::{self, Params, THREADS, Vector, WORDS_PER_THREAD};

use crate::plan::gather::Selection;
use crate::{Element, Grid, Result, Tensor};

/// Writes the selection to the contiguous `y`, waits, and returns whether every index was in range.
pub(crate) fn run<T: Element, I: Element>(
    x: &Tensor<T>,
    selection: Selection,
    indices: &Tensor<I>,
    y: &mut Tensor<T>,
) -> Result<bool> {
    let fits = |bytes: usize| {
        bytes >= size_of::<T>()
            && x.address().is_multiple_of(bytes as u64)
            && selection.is_made_of(bytes / size_of::<T>())
    };
    match [16, 8, 4].into_iter().find(|&bytes| fits(bytes)) {
        Some(16) => run_on_words::<Vector, T, I>(x, &selection, indices, y),
        Some(8) => run_on_words::<u64, T, I>(x, &selection, indices, y),
        Some(_) => run_on_words::<u32, T, I>(x, &selection, indices, y),
        None => with_word!(T::DTYPE, W => run_on_words::<W, T, I>(x, &selection, indices, y)),
    }
}

fn run_on_words<W: Pod, T: Element, I: Element>(
    x: &Tensor<T>,
    selection: &Selection,
    indices: &Tensor<I>,
    y: &mut Tensor<T>,
) -> Result<bool> {
    let elements = size_of::<W>() / size_of::<T>();
    let len = y.len() / elements;
    let mut rejected = Tensor::<i32>::zeros(x.device(), [])?;
    let mut launch = x.device().launch();
    let params = Params {
        x: launch.read(x)?.cast(),
        axis_len: selection.chosen.len as u64,
        axis_stride: (selection.chosen.stride / elements) as u64,
        indices: launch.read(indices)?.cast(),
        wide_indices: size_of::<I>() == 8,
        offsets: selection.words(elements),
        y: launch.write(y)?.cast(),
        len: len as u64,
        rejected: launch.write(&mut rejected)?.cast(),
    };
    let blocks = len.div_ceil((THREADS * WORDS_PER_THREAD) as usize);
    // SAFETY: the kernel replaces an index out of range by 0, which a non-empty `x` has, and each
    // word of `y` belongs to one thread.
    unsafe { launch.run_shipped(gather::select::<W>(), Grid::new(blocks), &params) }?;
    Ok(rejected.item()? == 0)
}
