//! Reading and writing at places that a tensor on the device names.

use crate::backend::{cpu, gpu};
use crate::problem::Flaw;
use crate::problem::axes::Axis;
use crate::problem::index::{Scatter, Selection};
use crate::tensor::{Dims, Layout, Reading};
use crate::{Destination, Element, Error, Number, Result, Tensor, TensorMut};

/// The type of an index tensor: `i32` or `i64`.
pub trait IndexElement: Element + Into<i64> {}

impl IndexElement for i32 {}
impl IndexElement for i64 {}

/// # Indices on the device
///
/// These calls work in a [`Graph`](crate::Graph), so a loop can go on with no word from the host.
///
/// An index that is negative or past the end touches no memory: a read gives zeros, and a write is
/// dropped. The next call that waits for the stream, such as `to_vec` or `synchronize`, fails with
/// the operation and the index. On the CPU every call waits, so it is the call itself that fails.
///
/// ```
/// use warpsmith::{Device, Tensor};
///
/// let device = Device::best()?;
/// let table = Tensor::from_slice(&device, &[0.0f32, 0.5, 1.0, 1.5, 2.0, 2.5], [3, 2])?;
/// let rows = table.index_select(0, &Tensor::from_slice(&device, &[2, 0], [2])?)?;
/// assert_eq!(rows.to_vec()?, [2.0, 2.5, 0.0, 0.5]);
///
/// let mut cache = Tensor::zeros(&device, [4, 2])?;
/// cache.index_copy(0, &Tensor::from_slice(&device, &[1, 3], [2])?, &rows)?;
/// assert_eq!(cache.to_vec()?, [0.0, 0.0, 2.0, 2.5, 0.0, 0.0, 0.0, 0.5]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
impl<T: Element> Tensor<T> {
    /// The slices along `axis` that `indices` names. In the result the axes of `indices` take the
    /// place of that one, as in an embedding.
    ///
    /// # Errors
    /// Outside a graph's capture, the call waits for the device, and itself refuses a bad index.
    pub fn index_select<I: IndexElement>(&self, axis: isize, indices: &Tensor<I>) -> Result<Self> {
        let (selection, shape) = slices(self.reading(), axis, indices.reading())?;
        let (device, op) = (self.device(), selection.flaw.op());
        let refuse_on_host = || {
            let mut values = indices.to_vec()?.into_iter().map(Into::<i64>::into).enumerate();
            values.find(|&(_, index)| index as usize >= selection.along.len).map_or(
                Ok(()),
                |(place, index)| {
                    let bounds = format!("axis {axis} of shape {:?}", self.shape());
                    Err(Error::invalid(
                        op,
                        format!("index {index}, at place {place}, is out of range for {bounds}"),
                    ))
                },
            )
        };
        if device.backend().is_capturing() {
            return select(&selection, &shape);
        }
        if device.gpu().is_none() || self.is_empty() || indices.is_empty() {
            refuse_on_host()?;
            return select(&selection, &shape);
        }
        let mut verdict = Tensor::<i64>::zeros(device, [])?;
        let slot = Some(verdict.view_mut()?.writing());
        // SAFETY: the kernel writes every element.
        let selected =
            unsafe { Self::written(device, shape, |y| gpu::gather::select(&selection, &y, slot)) }?;
        if verdict.item()? != 0 {
            refuse_on_host()?;
        }
        Ok(selected)
    }

    /// For each element of `indices`, the element at its position but, along `axis`, at its value.
    /// `indices` has as many axes, and outside `axis` none is longer.
    ///
    /// ```
    /// # use warpsmith::{Device, Tensor};
    /// let device = Device::best()?;
    /// let x = Tensor::from_slice(&device, &[1, 2, 3, 4, 5, 6], [2, 3])?;
    /// assert_eq!(x.gather(1, &Tensor::from_slice(&device, &[2, 0], [2, 1])?)?.to_vec()?, [3, 4]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn gather<I: IndexElement>(&self, axis: isize, indices: &Tensor<I>) -> Result<Self> {
        select(&elements(self.reading(), axis, indices.reading())?, indices.shape())
    }

    /// Overwrites the slices along `axis` that the vector `indices` names with those of `source`.
    /// Of equal indices the last wins.
    pub fn index_copy<I: IndexElement>(
        &mut self,
        axis: isize,
        indices: &Tensor<I>,
        source: &Self,
    ) -> Result<()> {
        scatter(self, axis, indices, source, Flaw::CopyIndex)
    }
}

impl<T: Number> Tensor<T> {
    /// As [`index_copy`](Self::index_copy), but adds. Slices of one index are added in their order,
    /// floats in f32, and the sum is rounded once.
    pub fn index_add<I: IndexElement>(
        &mut self,
        axis: isize,
        indices: &Tensor<I>,
        source: &Self,
    ) -> Result<()> {
        scatter(self, axis, indices, source, Flaw::AddIndex)
    }
}

impl<T: Element> TensorMut<'_, T> {
    /// As [`Tensor::index_copy`].
    pub fn index_copy<I: IndexElement>(
        &mut self,
        axis: isize,
        indices: &Tensor<I>,
        source: &Tensor<T>,
    ) -> Result<()> {
        scatter(self, axis, indices, source, Flaw::CopyIndex)
    }
}

impl<T: Number> TensorMut<'_, T> {
    /// As [`Tensor::index_add`].
    pub fn index_add<I: IndexElement>(
        &mut self,
        axis: isize,
        indices: &Tensor<I>,
        source: &Tensor<T>,
    ) -> Result<()> {
        scatter(self, axis, indices, source, Flaw::AddIndex)
    }
}

/// The selection of `index_select`, and the shape of its result.
fn slices<'a>(x: Reading<'a>, axis: isize, indices: Reading<'a>) -> Result<(Selection<'a>, Dims)> {
    let flaw = Flaw::SelectIndex;
    x.device.ensure_same(flaw.op(), indices.device)?;
    let at = x.layout.axis(flaw.op(), axis)?;
    let spliced = |outer: &[usize], inner: &[usize]| {
        Dims::from_iter(outer[..at].iter().chain(inner).chain(&outer[at + 1..]).copied())
    };
    let zeros = |layout: &Layout| Dims::from_elem(0, layout.rank());
    let shape = spliced(x.shape(), indices.shape());
    Layout::contiguous(flaw.op(), &shape)?;
    let strides = [
        spliced(x.layout.strides(), &zeros(&indices.layout)),
        spliced(&zeros(&x.layout), indices.layout.strides()),
    ];
    let along = Axis { len: x.shape()[at], stride: x.layout.strides()[at] };
    Ok((Selection { x, along, indices, strides, flaw }, shape))
}

/// The selection of `gather`.
fn elements<'a>(x: Reading<'a>, axis: isize, indices: Reading<'a>) -> Result<Selection<'a>> {
    let flaw = Flaw::GatherIndex;
    x.device.ensure_same(flaw.op(), indices.device)?;
    let (ours, theirs) = (x.layout.with_an_axis()?, indices.layout.with_an_axis()?);
    let at = ours.axis(flaw.op(), axis)?;
    let fits = |i: usize| i == at || theirs.shape()[i] <= ours.shape()[i];
    if theirs.rank() != ours.rank() || !(0..ours.rank()).all(fits) {
        let cause = format!(
            "indices of shape {:?} need the rank of {:?}, and no more elements outside axis {axis}",
            indices.shape(),
            x.shape()
        );
        return Err(Error::invalid(flaw.op(), cause));
    }
    let mut strides = [ours.strides(), theirs.strides()].map(Dims::from_slice);
    let along = Axis { len: ours.shape()[at], stride: std::mem::take(&mut strides[0][at]) };
    Ok(Selection { x, along, indices, strides, flaw })
}

fn select<T: Element>(selection: &Selection, shape: &[usize]) -> Result<Tensor<T>> {
    let device = selection.x.device;
    ensure_some_place(selection.flaw.op(), selection.along.len, selection.indices.layout.len())?;
    // SAFETY: either backend writes every element, or fails.
    unsafe {
        Tensor::written(device, shape, |mut y| match device.gpu() {
            Some(_) => gpu::gather::select(selection, &y, None),
            None => cpu::gather::select(selection, &mut y),
        })
    }
}

fn scatter<T: Element, I: IndexElement>(
    target: &mut impl Destination<T>,
    axis: isize,
    indices: &Tensor<I>,
    source: &Tensor<T>,
    flaw: Flaw,
) -> Result<()> {
    let device = target.device().clone();
    device.ensure_same(flaw.op(), indices.device())?;
    device.ensure_same(flaw.op(), source.device())?;
    let axis = ensure_slices_fit(flaw.op(), target.shape(), axis, indices.shape(), source.shape())?;
    if source.is_empty() {
        return Ok(());
    }
    let sorted = (indices.len() > 1).then(|| indices.to_device(&device)?.sort(0)).transpose()?;
    let scatter = Scatter {
        source: source.reading(),
        axis,
        indices: sorted.as_ref().map_or(indices, |(indices, _)| indices).reading(),
        slices: sorted.as_ref().map(|(_, slices)| slices.reading()),
        adds: flaw == Flaw::AddIndex,
    };
    let mut target = target.view_mut()?.writing();
    match device.gpu() {
        Some(_) => gpu::gather::scatter(&scatter, &target),
        None => cpu::gather::scatter(&scatter, &mut target),
    }
}

/// The position of `axis`, along which `source` has a slice of `target` for each index.
fn ensure_slices_fit(
    op: &'static str,
    target: &[usize],
    axis: isize,
    indices: &[usize],
    source: &[usize],
) -> Result<usize> {
    let at = Layout::contiguous(op, target)?.axis(op, axis)?;
    if indices.len() > 1 {
        return Err(Error::invalid(
            op,
            format!("the indices have shape {indices:?}, and must be a vector"),
        ));
    }
    let mut needed = Dims::from_slice(target);
    needed[at] = indices.iter().product();
    if source != &needed[..] {
        let cause = format!(
            "the source has shape {source:?}, and {} slices along axis {axis} of {target:?} have {needed:?}",
            needed[at]
        );
        return Err(Error::invalid(op, cause));
    }
    ensure_some_place(op, target[at], needed[at]).map(|()| at)
}

/// Refuses `count` indices into an axis of `len` elements, if none can be in range.
pub(super) fn ensure_some_place(op: &'static str, len: usize, count: usize) -> Result<()> {
    match len == 0 && count > 0 {
        true => Err(Error::invalid(op, "the axis is empty, so every index is out of range")),
        false => Ok(()),
    }
}
