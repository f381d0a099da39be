//! Weights in blocks, on a device.

use std::borrow::Borrow;
use std::fmt;

use rayon::prelude::*;
use warpsmith_kernels::quantized::{Geometry, QuantType, interleave};

use super::{Layout, Tensor};
use crate::backend::try_zeroed_vec;
use crate::{Device, Error, Result};

/// Weights in one of ggml's block formats, with the blocks along the last axis. They take as much
/// memory as in a file, never change, and are cheap to clone.
///
/// They come from a [`Gguf`](crate::Gguf) file or [`from_blocks`](Self::from_blocks), and go to
/// [`Matmul::quantized`](crate::Matmul::quantized) or [`dequantize`](Self::dequantize).
///
/// ```
/// use warpsmith::{Device, QuantType, QuantizedTensor, f16};
///
/// let block = [&f16::from_f32(0.5).to_le_bytes()[..], &[6; 32]].concat();
/// let weights = QuantizedTensor::from_blocks(&Device::best()?, QuantType::Q8_0, &block, [1, 32])?;
/// assert_eq!(weights.dequantize::<f32>()?.to_vec()?, [3.0; 32]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone)]
pub struct QuantizedTensor {
    format: QuantType,
    /// That of the weights, were they floats.
    layout: Layout,
    /// The codes and the heads: contiguous, with the bytes of a row as the last axis.
    planes: [Tensor<u8>; 2],
}

impl QuantizedTensor {
    /// Copies blocks, as ggml stores them, to `device`. `shape` counts weights.
    ///
    /// # Errors
    /// If a row is not whole blocks, or `bytes` is not exactly the blocks of this shape.
    pub fn from_blocks(
        device: &Device,
        format: QuantType,
        bytes: &[u8],
        shape: impl AsRef<[usize]>,
    ) -> Result<Self> {
        const OP: &str = "from_blocks";
        let (shape, geometry) = (shape.as_ref(), format.geometry());
        let layout = Layout::contiguous(OP, shape)?;
        let refuse = |cause| Error::invalid(OP, format!("{format} of shape {shape:?}: {cause}"));
        let Some((row, outer)) =
            shape.split_last().filter(|(row, _)| row.is_multiple_of(geometry.weights))
        else {
            return Err(refuse(format!(
                "a row is not whole blocks of {} weights",
                geometry.weights
            )));
        };
        if u32::try_from(*row).is_err() {
            return Err(refuse(format!("a row has at most {} weights", u32::MAX)));
        }
        let needed = layout.len() / geometry.weights * geometry.bytes;
        if bytes.len() != needed {
            return Err(refuse(format!("it takes {needed} bytes, and {} are given", bytes.len())));
        }
        let planes = split_planes(bytes, &geometry)?;
        let [codes, heads] = [0, 1].map(|plane| {
            let row_bytes = row / geometry.weights * geometry.plane_bytes()[plane];
            Tensor::from_slice(device, &planes[plane], [outer, &[row_bytes]].concat())
        });
        Self { format, layout, planes: [codes?, heads?] }.padded()
    }

    /// The format of the blocks.
    pub fn format(&self) -> QuantType {
        self.format
    }

    /// The size of each axis, in weights.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// Where the blocks are.
    pub fn device(&self) -> &Device {
        self.planes[0].device()
    }

    /// A copy on `device`.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        self.map_planes(self.layout, |plane| plane.to_device(device))?.padded()
    }

    /// The view of `len` entries of the first axis, from `start` on: some rows of a matrix.
    pub fn narrow(&self, start: usize, len: usize) -> Result<Self> {
        self.ensure_rows("narrow")?;
        self.map_planes(self.layout.narrow(0, start, len)?, |plane| plane.narrow(0, start, len))
    }

    /// The view of one entry of the first axis: an expert's matrix, from those of all.
    pub fn select(&self, index: isize) -> Result<Self> {
        self.ensure_rows("select")?;
        self.map_planes(self.layout.select(0, index)?, |plane| plane.select(0, index))
    }

    /// Joins `parts` of one format along the first axis, so that one product serves them all. It waits for the device.
    pub fn cat(parts: &[impl Borrow<Self>]) -> Result<Self> {
        const OP: &str = "cat";
        let parts = Vec::from_iter(parts.iter().map(Borrow::borrow));
        let first =
            parts.first().ok_or_else(|| Error::invalid(OP, "there are no tensors to join"))?;
        first.ensure_rows(OP)?;
        let kind = |part: &Self| (part.format, part.shape()[1..].to_vec());
        if let Some(other) = parts.iter().find(|part| kind(part) != kind(first)) {
            return Err(Error::invalid(
                OP,
                format!("{first:?} and {other:?} differ in more than their first axes"),
            ));
        }
        first.device().backend().forbid_in_capture(OP)?;
        let join = |plane: usize| {
            Tensor::cat(&Vec::from_iter(parts.iter().map(|part| &part.planes[plane])), 0)
        };
        let planes = [join(0)?, join(1)?];
        let layout =
            Layout::contiguous(OP, &[&planes[0].shape()[..1], &first.shape()[1..]].concat())?;
        let mut joined = Self { format: first.format, layout, planes };
        joined.pad()?;
        joined.settled()
    }

    /// Waits for the kernels that write it, since a product reads its weights while earlier kernels still run.
    fn settled(self) -> Result<Self> {
        self.device().synchronize().map(|()| self)
    }

    /// For planes that were copied, and so need no wait unless they are padded.
    fn padded(mut self) -> Result<Self> {
        if self.pad()? { self.settled() } else { Ok(self) }
    }

    /// Has the memory of its heads end on a whole vector, and returns whether that took a kernel. A product copies only
    /// the valid bytes of the last one, but compute-sanitizer counts all 16.
    fn pad(&mut self) -> Result<bool> {
        let heads = &self.planes[1];
        let (len, spare) = (heads.len(), heads.len().next_multiple_of(16) - heads.len());
        let is_short = spare > 0 && heads.device().gpu().is_some();
        if is_short {
            let whole = heads.reshape([len])?.pad(&[[0, spare]], 0)?;
            self.planes[1] = whole.narrow(0, 0, len)?.reshape(heads.shape())?;
        }
        Ok(is_short)
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(crate) fn planes(&self) -> &[Tensor<u8>; 2] {
        &self.planes
    }

    /// The weights of a row.
    pub(crate) fn row_len(&self) -> usize {
        self.shape()[self.layout.rank() - 1]
    }

    fn ensure_rows(&self, op: &'static str) -> Result<()> {
        match self.layout.rank() {
            1 => Err(Error::invalid(op, format!("{self:?} is one row, with no axis of rows"))),
            _ => Ok(()),
        }
    }

    fn map_planes(
        &self,
        layout: Layout,
        f: impl Fn(&Tensor<u8>) -> Result<Tensor<u8>>,
    ) -> Result<Self> {
        let planes = [f(&self.planes[0])?, f(&self.planes[1])?];
        Ok(Self { format: self.format, layout: layout.at_origin(), planes })
    }
}

/// The codes of all the blocks, and their heads.
fn split_planes(bytes: &[u8], geometry: &Geometry) -> Result<[Vec<u8>; 2]> {
    let ([code_bytes, head_bytes], count) = (geometry.plane_bytes(), bytes.len() / geometry.bytes);
    let (mut codes, mut heads) =
        (try_zeroed_vec(count * code_bytes)?, try_zeroed_vec(count * head_bytes)?);
    let planes = codes.par_chunks_mut(code_bytes).zip(heads.par_chunks_mut(head_bytes));
    planes.zip(bytes.par_chunks(geometry.bytes)).for_each(|((codes, head), block)| {
        let (before, after) = head.split_at_mut(geometry.codes.start);
        before.copy_from_slice(&block[..geometry.codes.start]);
        let runs = block[geometry.codes.clone()].as_chunks().0.iter().map(interleave);
        codes.as_chunks_mut().0.iter_mut().zip(runs).for_each(|(to, run)| *to = run);
        after.copy_from_slice(&block[geometry.codes.end..]);
    });
    Ok([codes, heads])
}

impl fmt::Debug for QuantizedTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "QuantizedTensor<{}>({:?})", self.format, self.shape())
    }
}
