//! Moving elements between the host and devices.

use bytemuck::{cast_slice, cast_slice_mut};
use warpsmith_device::Element;

use super::create::ensure_fills;
use super::{Layout, Tensor, TensorMut};
use crate::backend::{Access, try_zeroed_vec};
use crate::{Device, Error, Result};

impl<T: Element> Tensor<T> {
    /// The elements in row-major order. Waits for the work that computes them.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut elements = try_zeroed_vec(self.len())?;
        self.download(&mut elements)?;
        Ok(elements)
    }

    /// The only element of a tensor that has exactly one.
    pub fn item(&self) -> Result<T> {
        if self.len() != 1 {
            return Err(Error::invalid(
                "item",
                format!("shape {:?} is not one element", self.shape()),
            ));
        }
        Ok(self.to_vec()?[0])
    }

    /// As [`to_vec`](Self::to_vec), into the caller's memory.
    pub fn download(&self, elements: &mut [T]) -> Result<()> {
        ensure_fills("download", elements.len(), &self.layout)?;
        let backend = self.device.backend();
        match self.device.stream() {
            Some(stream) => {
                stream.download(cast_slice_mut(elements), &self.contiguous()?.operand(Access::Read))
            }
            None => backend.read_on_host(&self.operand(Access::Read), || {
                gather(elements, self.host(), &self.layout)
            }),
        }?;
        backend.take_reports()
    }

    /// Replaces the elements with `data`, which is in row-major order.
    pub fn upload(&mut self, data: &[T]) -> Result<()> {
        ensure_fills("upload", data.len(), &self.layout)?;
        if !self.is_writable() {
            self.ensure_may_detach()?;
            return Self::from_slice(&self.device, data, self.shape()).map(|new| self.detach(new));
        }
        self.view_mut()?.upload(data)
    }

    /// This tensor on another device. For another stream of the same device nothing is copied:
    /// the result is a handle whose operations run on that stream.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        if device.shares_memory_with(&self.device) {
            return Ok(self.share(device, self.layout));
        }
        self.copy_to(device)
    }

    /// A contiguous copy in new storage.
    pub(crate) fn copy_to(&self, device: &Device) -> Result<Self> {
        // SAFETY: every element is overwritten.
        let mut copy = unsafe { Self::uninit(device, self.shape()) }?;
        copy.view_mut()?.overwrite(self)?;
        Ok(copy)
    }
}

impl<T: Element> TensorMut<'_, T> {
    /// Replaces the elements with `data`, which is in row-major order.
    pub fn upload(&mut self, data: &[T]) -> Result<()> {
        ensure_fills("upload", data.len(), self.layout())?;
        let device = self.device().clone();
        self.write_in_order(|to| device.backend().upload(&to.operand(), cast_slice(data)))
    }

    /// Copies `source`, of the same shape and from any device, into this contiguous view.
    pub(crate) fn overwrite(&mut self, source: &Tensor<T>) -> Result<()> {
        let (ours, theirs) = (&self.device().clone(), source.device());
        if ours.shares_memory_with(theirs) {
            return match source.is_contiguous() {
                true => ours.backend().copy(&self.operand(), &source.operand(Access::Read)),
                false => self.copy_from(source),
            };
        }
        match (ours.gpu(), theirs.gpu()) {
            (None, _) => {
                let offset = self.layout().offset();
                source.download(&mut self.host_mut()[offset..][..source.len()])
            }
            (Some(_), None) if source.is_contiguous() => {
                self.upload(&source.host()[source.offset()..][..source.len()])
            }
            (Some(_), None) => self.upload(&source.to_vec()?),
            (Some(_), Some(_)) => self.copy_between_gpus(source),
        }
    }

    fn copy_between_gpus(&mut self, source: &Tensor<T>) -> Result<()> {
        let devices = [self.device().clone(), source.device().clone()];
        if let [Some(ours), Some(theirs)] = devices.each_ref().map(Device::stream) {
            let from = source.contiguous()?.operand(Access::Read);
            return ours.copy_from_peer(&self.operand(), &from, theirs);
        }
        devices
            .iter()
            .try_for_each(|gpu| gpu.backend().forbid_in_capture("copying between GPUs"))?;
        self.upload(&source.to_vec()?)
    }

    /// Lets `write` set all the elements through a contiguous view: this one, or a stand-in.
    pub(super) fn write_in_order(
        &mut self,
        write: impl FnOnce(&mut TensorMut<'_, T>) -> Result<()>,
    ) -> Result<()> {
        if self.layout().is_contiguous() {
            return write(self);
        }
        // SAFETY: `write` sets every element.
        let mut staged = unsafe { Tensor::uninit(self.device(), self.shape()) }?;
        write(&mut staged.view_mut()?)?;
        self.copy_from(&staged)
    }
}

/// Copies a view's elements out of its storage, in row-major order.
fn gather<T: Copy>(elements: &mut [T], storage: &[T], layout: &Layout) {
    fn walk<T: Copy>(to: &mut [T], from: &[T], shape: &[usize], strides: &[usize]) {
        match (shape, strides) {
            ([], _) | ([_], [1]) => to.copy_from_slice(&from[..to.len()]),
            ([_], &[stride]) => to.iter_mut().zip(0..).for_each(|(to, i)| *to = from[i * stride]),
            _ => {
                for (i, to) in to.chunks_mut(to.len() / shape[0]).enumerate() {
                    walk(to, &from[i * strides[0]..], &shape[1..], &strides[1..]);
                }
            }
        }
    }
    if !layout.is_empty() {
        let merged = layout.merged();
        walk(elements, &storage[layout.offset()..], merged.shape(), merged.strides());
    }
}
