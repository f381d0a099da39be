//! Copies, fills and casts.

use std::ops::Range;

use warpsmith_device::Element;

use super::Call;
use crate::problem::elementwise::Operation;
use crate::tensor::{Layout, bits_of};
use crate::{Destination, Error, Result, Tensor, TensorMut};

impl<T: Element> Tensor<T> {
    /// The same elements in row-major order without gaps: this tensor if it is so, else a copy.
    pub fn contiguous(&self) -> Result<Self> {
        if self.is_contiguous() {
            return Ok(self.clone());
        }
        // SAFETY: the copy writes every element, or the tensor is dropped.
        let mut copy = unsafe { Self::uninit(self.device(), self.shape()) }?;
        copy.copy_from(self)?;
        Ok(copy)
    }

    /// Overwrites the elements with those of `source`, which is on the same device and broadcasts.
    ///
    /// ```
    /// # use warpsmith::{Device, Tensor};
    /// let device = Device::best()?;
    /// let mut x = Tensor::<i32>::zeros(&device, [2, 3])?;
    /// x.narrow_mut(1, 1, 2)?.copy_from(&Tensor::from_slice(&device, &[7, 8], [2])?)?;
    /// assert_eq!(x.to_vec()?, [0, 7, 8, 0, 7, 8]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn copy_from(&mut self, source: &Self) -> Result<()> {
        copy(self, source)
    }

    /// Copies the positions `from` along `axis` to as many from `to` on. They may overlap, as in
    /// [`slice::copy_within`], and then go through a temporary of their size.
    ///
    /// ```
    /// # use warpsmith::{Device, Tensor};
    /// let mut window = Tensor::from_slice(&Device::best()?, &[1, 2, 3, 4, 5, 6], [2, 3])?;
    /// window.copy_within(1, 1..3, 0)?;
    /// assert_eq!(window.to_vec()?, [2, 3, 3, 5, 6, 6]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn copy_within(&mut self, axis: isize, from: Range<usize>, to: usize) -> Result<()> {
        ensure_within(self.layout(), axis, &from, to)?;
        self.view_mut()?.copy_within(axis, from, to)
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()> {
        fill(self, value)
    }
}

impl<T: Element> TensorMut<'_, T> {
    /// As [`Tensor::copy_from`].
    pub fn copy_from(&mut self, source: &Tensor<T>) -> Result<()> {
        copy(self, source)
    }

    /// As [`Tensor::copy_within`].
    pub fn copy_within(&mut self, axis: isize, from: Range<usize>, to: usize) -> Result<()> {
        ensure_within(self.layout(), axis, &from, to)?;
        // SAFETY: the source is only read where the target is apart from it, or else copied first.
        let mut source = unsafe { self.alias() }.narrow(axis, from.start, from.len())?;
        if from.start.abs_diff(to) < from.len() {
            source = source.copy_to(self.device())?;
        }
        let mut target = self.reborrow().narrow(axis, to, from.len())?;
        // Not `copy`: the CPU transposes through slices of the whole storage, which would alias.
        Call { name: "copy_within", operation: Operation::Copy, inputs: &[&source] }
            .overwrite(&mut target)
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()> {
        fill(self, value)
    }
}

impl<T: Element> Tensor<T> {
    /// A contiguous copy in another type, by the rules of Rust's `as`. Whatever becomes a float is
    /// rounded once, to nearest even. A float becomes an integer by rounding toward zero and
    /// saturating, with 0 for NaN, and an integer wraps into a narrower one. All but 0 is true.
    ///
    /// ```
    /// # use warpsmith::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::best()?, &[-2.7f32, 3e9, f32::NAN], [3])?;
    /// assert_eq!(x.cast::<i32>()?.to_vec()?, [-2, i32::MAX, 0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn cast<U: Element>(&self) -> Result<Tensor<U>> {
        Call { name: "cast", operation: Operation::cast(T::DTYPE, U::DTYPE), inputs: &[self] }.run()
    }

    /// [`cast`](Self::cast) into `out`, of the same shape.
    pub fn cast_into<U: Element>(&self, out: &mut impl Destination<U>) -> Result<()> {
        Call { name: "cast", operation: Operation::cast(T::DTYPE, U::DTYPE), inputs: &[self] }
            .run_into(out)
    }
}

fn copy<T: Element>(target: &mut impl Destination<T>, source: &Tensor<T>) -> Result<()> {
    const OP: &str = "copy_from";
    target.device().ensure_same(OP, source.device())?;
    let source = source.with_layout(source.layout().broadcast_to(OP, target.shape())?);
    let mut target = target.view_mut()?;
    if crate::ops::transpose::try_copy(&source, &mut target)? {
        return Ok(());
    }
    Call { name: OP, operation: Operation::Copy, inputs: &[&source] }.overwrite(&mut target)
}

fn ensure_within(layout: &Layout, axis: isize, from: &Range<usize>, to: usize) -> Result<()> {
    const OP: &str = "copy_within";
    let size = layout.shape()[layout.axis(OP, axis)?];
    if from.start <= from.end && from.end <= size && to <= size - from.len() {
        return Ok(());
    }
    let shape = layout.shape();
    let cause = format!("a copy of {from:?} to {to} does not fit axis {axis} of shape {shape:?}");
    Err(Error::invalid(OP, cause))
}

fn fill<T: Element>(target: &mut impl Destination<T>, value: T) -> Result<()> {
    Call { name: "fill", operation: Operation::Fill(bits_of(value)), inputs: &[] }.overwrite(target)
}
