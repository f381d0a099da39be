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
        let Some(stream) = self.device.stream() else {
            gather(elements, self.host(), &self.layout);
            return Ok(());
        };
        stream.download(cast_slice_mut(elements), &self.contiguous()?.operand(Access::Read))
    }

    /// Replaces the elements with `data`, which is in row-major order.
    pub fn upload(&mut self, data: &[T]) -> Result<()> {
        ensure_fills("upload", data.len(), &self.layout)?;
        if !self.is_writable() {
            return Self::from_slice(&self.device, data, self.shape()).map(|new| *self = new);
        }
        self.view_mut()?.upload(data)
    }

    /// This tensor on another device. For another stream of the same device nothing is copied:
    /// the result is a handle whose operations run on that stream.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        if device.shares_memory_with(&self.device) {
            return Ok(Self { device: device.clone(), ..self.clone() });
        }
        self.copy_to(device)
    }

    /// A contiguous copy in new storage.
    pub(crate) fn copy_to(&self, device: &Device) -> Result<Self> {
        // SAFETY: every element is overwritten, and nobody else has the new storage.
        unsafe {
            let copy = Self::uninit(device, self.shape())?;
            copy.overwrite(self)?;
            Ok(copy)
        }
    }

    /// Copies `source`, of the same shape and from any device, into this contiguous tensor, even
    /// if its storage is shared.
    ///
    /// # Safety
    /// In host memory, nothing else uses the storage meanwhile.
    pub(crate) unsafe fn overwrite(&self, source: &Self) -> Result<()> {
        // SAFETY: the caller's promise; a GPU orders the accesses to a buffer.
        let mut to = unsafe { self.view_mut_unchecked() };
        let is_local = self.device.shares_memory_with(&source.device);
        if is_local && !source.is_contiguous() {
            return to.copy_from(source);
        }
        match (self.device.stream(), source.device.stream()) {
            (None, _) => source.download(&mut to.host_mut()[self.offset()..][..self.len()]),
            (Some(_), None) if source.is_contiguous() => {
                to.upload(&source.host()[source.offset()..][..source.len()])
            }
            (Some(_), None) => to.upload(&source.to_vec()?),
            (Some(ours), Some(theirs)) => {
                let from = source.contiguous()?.operand(Access::Read);
                match is_local {
                    true => ours.copy(&to.operand(), &from),
                    false => ours.copy_from_peer(&to.operand(), &from, theirs),
                }
            }
        }
    }
}

impl<T: Element> TensorMut<'_, T> {
    /// Replaces the elements with `data`, which is in row-major order.
    pub fn upload(&mut self, data: &[T]) -> Result<()> {
        ensure_fills("upload", data.len(), self.layout())?;
        let device = self.device().clone();
        self.write_in_order(|to| match device.stream() {
            Some(stream) => stream.upload(&to.operand(), cast_slice(data)),
            None => {
                let offset = to.layout().offset();
                to.host_mut()[offset..][..data.len()].copy_from_slice(data);
                Ok(())
            }
        })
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
