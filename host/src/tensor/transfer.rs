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
        let (offset, span) = (self.offset(), self.layout.span());
        match self.device.stream() {
            None => gather(elements, &self.host()[offset..][..span], &self.layout),
            Some(stream) if self.is_contiguous() => {
                stream.download(cast_slice_mut(elements), &self.operand(Access::Read))?;
            }
            Some(stream) => {
                let mut spanned = try_zeroed_vec(span)?;
                stream.download(cast_slice_mut(&mut spanned), &self.operand(Access::Read))?;
                gather(elements, &spanned, &self.layout);
            }
        }
        Ok(())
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
        match self.device.stream() {
            None => source.download(&mut to.host_mut()[self.offset()..][..self.len()]),
            Some(stream)
                if source.is_contiguous() && self.device.shares_memory_with(&source.device) =>
            {
                stream.copy(&to.operand(), &source.operand(Access::Read))
            }
            Some(_) => to.upload(&source.to_vec()?),
        }
    }
}

impl<T: Element> TensorMut<'_, T> {
    /// Replaces the elements with `data`, which is in row-major order.
    pub fn upload(&mut self, data: &[T]) -> Result<()> {
        ensure_fills("upload", data.len(), self.layout())?;
        let (device, layout) = (self.device().clone(), *self.layout());
        match device.stream() {
            _ if !layout.is_contiguous() => return Err(Error::invalid("upload", "strided")),
            Some(stream) => stream.upload(&self.operand(), cast_slice(data))?,
            None => self.host_mut()[layout.offset()..][..data.len()].copy_from_slice(data),
        }
        Ok(())
    }
}

/// Copies a view's elements in row-major order. `spanned` starts at its first element.
fn gather<T: Copy>(elements: &mut [T], spanned: &[T], layout: &Layout) {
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
        walk(elements, spanned, merged.shape(), merged.strides());
    }
}
