//! `index_select` on the CPU.

use rayon::prelude::*;

use super::line::TASK;
use crate::plan::gather::Selection;
use crate::{Element, Result, Tensor};

/// Writes the selection to the contiguous `y`. Every index is in range.
pub(crate) fn run<T: Element, I: Element + Into<i64>>(
    x: &Tensor<T>,
    selection: &Selection,
    indices: &Tensor<I>,
    y: &mut Tensor<T>,
) -> Result<()> {
    let (x, indices) = (&x.host()[x.offset()..], &indices.host()[indices.offset()..]);
    let (runs, len) = (selection.runs(), selection.run);
    let mut y = y.view_mut()?;
    y.host_mut().par_chunks_mut(len).with_min_len(TASK.div_ceil(len)).enumerate().for_each(
        |(run, y)| {
            let [offset, entry] = runs.offsets(run as u64).map(|offset| offset as usize);
            let start = offset + indices[entry].into() as usize * selection.chosen.stride;
            y.copy_from_slice(&x[start..start + len]);
        },
    );
    Ok(())
}
