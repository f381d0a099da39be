//! Quantised weights as floats.

use super::index::ensure_some_place;
use crate::backend::{cpu, gpu};
use crate::problem::Flaw;
use crate::problem::quantized::Conversion;
use crate::tensor::Writing;
use crate::{Destination, Error, Float, IndexElement, QuantizedTensor, Result, Tensor};

const OP: &str = "dequantize";

impl QuantizedTensor {
    /// The weights, computed in f32 as ggml does, and rounded once.
    pub fn dequantize<T: Float>(&self) -> Result<Tensor<T>> {
        let conversion = Conversion { weights: self, indices: None };
        // SAFETY: either backend writes every element, or fails.
        unsafe { Tensor::written(self.device(), self.shape(), |y| convert(&conversion, y)) }
    }

    /// [`dequantize`](Self::dequantize) into `out`, which has the same shape and may have any strides.
    pub fn dequantize_into<T: Float>(&self, out: &mut impl Destination<T>) -> Result<()> {
        self.device().ensure_same(OP, out.device())?;
        if out.shape() != self.shape() {
            let shapes =
                format!("the weights are {:?} and the destination {:?}", self.shape(), out.shape());
            return Err(Error::invalid(OP, shapes));
        }
        let mut out = out.view_mut()?;
        let (layout, y) = (*out.layout(), out.reborrow().writing());
        let is_direct = match self.device().gpu() {
            Some(_) => gpu::quantized::pitch(&y).is_some(),
            None => layout.is_contiguous(),
        };
        match is_direct && !layout.is_empty() {
            true => convert(&Conversion { weights: self, indices: None }, y),
            false => out.copy_from(&self.dequantize()?),
        }
    }

    /// The rows of a matrix that `indices` names, as in an embedding: the result has the axes of
    /// `indices`, and then that of a row. One that the matrix lacks is reported as a
    /// [bad index](Tensor#indices-on-the-device) is.
    pub fn dequantize_rows<T: Float, I: IndexElement>(
        &self,
        indices: &Tensor<I>,
    ) -> Result<Tensor<T>> {
        let op = Flaw::Row.op();
        self.device().ensure_same(op, indices.device())?;
        let &[rows, row_len] = self.shape() else {
            return Err(Error::invalid(op, format!("{self:?} is not a matrix")));
        };
        ensure_some_place(op, rows, indices.len())?;
        let indices = indices.contiguous()?;
        let conversion = Conversion { weights: self, indices: Some(indices.reading()) };
        let shape = [indices.shape(), &[row_len]].concat();
        // SAFETY: either backend writes every element, or fails.
        unsafe { Tensor::written(self.device(), shape, |y| convert(&conversion, y)) }
    }
}

fn convert(conversion: &Conversion, mut y: Writing) -> Result<()> {
    match y.device.gpu() {
        Some(_) => gpu::quantized::convert(conversion, &y),
        None => cpu::quantized::convert(conversion, &mut y),
    }
}
