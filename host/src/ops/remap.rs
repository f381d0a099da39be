//! Padding, flips, repeats and triangles: each is one launch.

use warpsmith_kernels::gather::Border;

use crate::backend::{cpu, gpu};
use crate::problem::axes::Axis;
use crate::problem::remap::{Course, Remapping};
use crate::tensor::{Dims, Layout, bits_of};
use crate::{Element, Error, Result, Tensor};

impl<T: Element> Tensor<T> {
    /// Surrounds the tensor with `value`. `widths` has a `[before, after]` for each of the last
    /// axes, in the order of the shape.
    ///
    /// ```
    /// use warpsmith::{Device, Tensor};
    ///
    /// let x = Tensor::from_slice(&Device::best()?, &[1, 2, 3, 4], [2, 2])?;
    /// assert_eq!(x.pad(&[[1, 0]], 9)?.to_vec()?, [9, 1, 2, 9, 3, 4]);
    /// assert_eq!(x.pad(&[[0, 1], [2, 2]], 0)?.shape(), [3, 6]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn pad(&self, widths: &[[usize; 2]], value: T) -> Result<Self> {
        let padding = padded("pad", self.layout(), widths, Border::Fill)?;
        self.remap("pad", &Remapping { filler: bits_of(value), ..padding })
    }

    /// As [`pad`](Self::pad), with each axis mirrored about its first and its last element. So each
    /// width is less than the size of its axis.
    ///
    /// ```
    /// # use warpsmith::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::best()?, &[1, 2, 3], [3])?;
    /// assert_eq!(x.pad_reflect(&[[2, 1]])?.to_vec()?, [3, 2, 1, 2, 3, 2]);
    /// assert_eq!(x.pad_replicate(&[[2, 1]])?.to_vec()?, [1, 1, 1, 2, 3, 3]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn pad_reflect(&self, widths: &[[usize; 2]]) -> Result<Self> {
        const OP: &str = "pad_reflect";
        self.remap(OP, &padded(OP, self.layout(), widths, Border::Reflect)?)
    }

    /// As [`pad`](Self::pad), with the nearest element of each axis.
    pub fn pad_replicate(&self, widths: &[[usize; 2]]) -> Result<Self> {
        const OP: &str = "pad_replicate";
        self.remap(OP, &padded(OP, self.layout(), widths, Border::Replicate)?)
    }

    /// A copy with each of `axes` reversed.
    pub fn flip(&self, axes: impl AsRef<[isize]>) -> Result<Self> {
        const OP: &str = "flip";
        let (axes, mut flipping) = (axes.as_ref(), plain(self.layout()));
        for &axis in axes {
            if std::mem::replace(
                &mut flipping.courses[self.layout().axis(OP, axis)?].reversed,
                true,
            ) {
                return Err(Error::invalid(
                    OP,
                    format!("axes {axes:?} name an axis of shape {:?} twice", self.shape()),
                ));
            }
        }
        self.remap(OP, &flipping)
    }

    /// The whole tensor, `counts[i]` times over along axis `i`. Further counts in front make new axes.
    ///
    /// ```
    /// # use warpsmith::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::best()?, &[1, 2], [2])?.repeat([2, 2])?;
    /// assert_eq!((x.shape(), x.to_vec()?), (&[2, 4][..], vec![1, 2, 1, 2, 1, 2, 1, 2]));
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn repeat(&self, counts: impl AsRef<[usize]>) -> Result<Self> {
        let (repeating, shape) = repeated(self.layout(), counts.as_ref())?;
        self.remap_as(&repeating, &shape)
    }

    /// The matrices in the last two axes, with zeros above `diagonal`. The main diagonal is 0, and
    /// those above it are positive.
    ///
    /// ```
    /// # use warpsmith::{Bool, Device, Tensor};
    /// let causal = Tensor::full(&Device::best()?, [2, 2], Bool::TRUE)?.tril(0)?;
    /// assert_eq!(causal.to_vec()?, [true, false, true, true]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn tril(&self, diagonal: isize) -> Result<Self> {
        self.remap("tril", &banded("tril", self.layout(), [isize::MIN, diagonal])?)
    }

    /// As [`tril`](Self::tril), with zeros below `diagonal`.
    pub fn triu(&self, diagonal: isize) -> Result<Self> {
        self.remap("triu", &banded("triu", self.layout(), [diagonal, isize::MAX])?)
    }

    fn remap(&self, op: &'static str, remapping: &Remapping) -> Result<Self> {
        let shape: Dims = remapping.courses.iter().map(Course::size).collect();
        self.remap_as(remapping, &Layout::contiguous(op, &shape)?)
    }

    fn remap_as(&self, remapping: &Remapping, result: &Layout) -> Result<Self> {
        let x = self.reading();
        // SAFETY: either backend writes every element.
        unsafe {
            Self::written(self.device(), result.shape(), |mut y| {
                match x.device.gpu() {
                    Some(_) => gpu::remap::run(&x, remapping, &y)?,
                    None => cpu::remap::run(&x, remapping, &mut y),
                }
                Ok(())
            })
        }
    }
}

fn plain(x: &Layout) -> Remapping {
    Remapping { courses: Axis::all(x).map(Course::plain).collect(), diagonals: None, filler: 0 }
}

fn padded(
    op: &'static str,
    x: &Layout,
    widths: &[[usize; 2]],
    border: Border,
) -> Result<Remapping> {
    let refuse = |cause: &str| {
        Error::invalid(op, format!("widths {widths:?} for shape {:?}: {cause}", x.shape()))
    };
    let first = x
        .rank()
        .checked_sub(widths.len())
        .ok_or_else(|| refuse("they name more axes than it has"))?;
    let mut padding = plain(x);
    for (course, &widths) in padding.courses[first..].iter_mut().zip(widths) {
        let (widest, len) = (widths[0].max(widths[1]), course.axis.len);
        match border {
            Border::Reflect if widest >= len.max(1) => {
                return Err(refuse("each must be less than the size of its axis"));
            }
            Border::Replicate if widest > 0 && len == 0 => {
                return Err(refuse("an empty axis has nothing to replicate"));
            }
            _ => *course = Course { widths, border, ..*course },
        }
    }
    Ok(padding)
}

/// Each axis behind one of its count that stays in place, and the result.
fn repeated(x: &Layout, counts: &[usize]) -> Result<(Remapping, Layout)> {
    const OP: &str = "repeat";
    let Some(added) = counts.len().checked_sub(x.rank()) else {
        return Err(Error::invalid(
            OP,
            format!("counts {counts:?} are fewer than the axes of shape {:?}", x.shape()),
        ));
    };
    let axes = || std::iter::repeat_n(Axis::UNIT, added).chain(Axis::all(x)).zip(counts);
    let shape: Dims = axes().map(|(axis, &count)| axis.len.saturating_mul(count)).collect();
    let courses =
        axes().flat_map(|(axis, &len)| [Axis { len, stride: 0 }, axis]).map(Course::plain);
    Ok((Remapping { courses: courses.collect(), ..plain(x) }, Layout::contiguous(OP, &shape)?))
}

/// Keeps the diagonals from `first` to `last`.
fn banded(op: &'static str, x: &Layout, [first, last]: [isize; 2]) -> Result<Remapping> {
    if x.rank() < 2 {
        return Err(Error::invalid(
            op,
            format!("shape {:?} has no matrices: it needs two axes", x.shape()),
        ));
    }
    let near = |diagonal: isize| (diagonal as i64).clamp(-Remapping::FAR, Remapping::FAR);
    Ok(Remapping { diagonals: Some([near(first), near(last) + 1]), ..plain(x) })
}
