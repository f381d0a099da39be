//! Writing a tensor to a file without a copy of it in memory.

use bytemuck::cast_slice;
use warpsmith_device::Element;

use super::NewFile;
use crate::{Result, Tensor};

/// The most that a save holds on the host, and on the tensor's device for a strided view.
const PIECE_BYTES: usize = 4 << 20;

/// Appends the elements in row-major order.
pub(super) fn write_elements<T: Element>(tensor: &Tensor<T>, file: &mut NewFile) -> Result<()> {
    let most = PIECE_BYTES / size_of::<T>();
    if tensor.len() <= most {
        return file.write(cast_slice(&tensor.to_vec()?));
    }
    let rows = tensor.shape()[0];
    match most / (tensor.len() / rows) {
        0 => (0..rows).try_for_each(|row| write_elements(&tensor.select(0, row as isize)?, file)),
        step => (0..rows).step_by(step).try_for_each(|start| {
            write_elements(&tensor.narrow(0, start, step.min(rows - start))?, file)
        }),
    }
}
