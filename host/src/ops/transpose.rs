//! The part of `copy_from` and `contiguous` that changes which axis is contiguous.

use crate::backend::{cpu, gpu};
use crate::plan::transpose::Transposition;
use crate::{Element, Result, Tensor, TensorMut};

/// Copies `from` to `to`, of the same shape, in tiles. Returns false, having done nothing, if the
/// copy is not a transposition.
pub(crate) fn try_copy<T: Element>(from: &Tensor<T>, to: &mut TensorMut<'_, T>) -> Result<bool> {
    let Some(transposition) = Transposition::of(from.layout(), to.layout()) else {
        return Ok(false);
    };
    match to.device().gpu().copied() {
        // The GPU's tiles hold no single bytes.
        Some(_) if size_of::<T>() == 1 => return Ok(false),
        Some(gpu) => gpu::transpose::run(from, &transposition, &gpu, to)?,
        None => cpu::transpose::run(from, &transposition, to),
    }
    Ok(true)
}
