//! Printing tensors.

use std::fmt::{self, Write};

use warpsmith_device::Element;

use super::{Dims, Tensor};
use crate::Result;

/// Larger tensors are summarised.
const SHOWN_IN_FULL: usize = 1000;

/// How many positions a summary shows at each end of an axis.
const EDGE: usize = 3;

/// To stay within this many elements, a summary shows one position at each end of its outer axes.
const LARGEST_SUMMARY: usize = (2 * EDGE).pow(4);

/// Prints the elements in nested rows, then the type, shape and device. Long axes of a large tensor
/// are cut to their ends, and only those are fetched from the device. A precision applies to the
/// elements.
///
/// ```
/// # use warpsmith::{Device, Tensor};
/// let x = Tensor::from_slice(&Device::cpu(), &[1.0f32, -2.5, 30.0, 4.0], [2, 2])?;
/// assert_eq!(format!("{x:.1}"), "[[ 1.0, -2.5],\n [30.0,  4.0]]\nf32 [2, 2] on cpu");
/// # Ok::<(), warpsmith::Error>(())
/// ```
impl<T: Element> fmt::Display for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Excerpt::of(self, f.precision()) {
            Ok(_) if self.is_empty() => f.write_str("[]")?,
            Ok(excerpt) => excerpt.write(f, &excerpt.cells, 0)?,
            Err(error) => write!(f, "<{error}>")?,
        }
        write!(f, "\n{} {:?} on {}", T::DTYPE, self.shape(), self.device)
    }
}

impl<T: Element> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor<{}>({:?}, on {})", T::DTYPE, self.layout, self.device)
    }
}

/// The elements that are shown, as text, in row-major order.
struct Excerpt {
    cells: Vec<String>,
    width: usize,
    shown: Dims,
    whole: Dims,
}

impl Excerpt {
    fn of<T: Element>(tensor: &Tensor<T>, precision: Option<usize>) -> Result<Self> {
        let shown = shown_sizes(tensor.shape(), tensor.len());
        let mut values = Vec::new();
        fetch(tensor, &shown, &mut values)?;
        let text = |value: T| match precision {
            Some(precision) => format!("{value:.precision$}"),
            None => value.to_string(),
        };
        let cells: Vec<_> = values.into_iter().map(text).collect();
        let width = cells.iter().map(String::len).max().unwrap_or(0);
        Ok(Self { cells, width, shown, whole: tensor.shape().into() })
    }

    fn write(&self, f: &mut impl Write, cells: &[String], axis: usize) -> fmt::Result {
        let Some(&size) = self.shown.get(axis) else {
            // A format's own padding panics past 65,535 columns, which a precision can reach.
            return write!(f, "{}{}", " ".repeat(self.width - cells[0].len()), cells[0]);
        };
        let separator = match self.shown.len() - 1 - axis {
            0 => ", ".to_owned(),
            inner_axes => format!(",{}{}", "\n".repeat(inner_axes), " ".repeat(axis + 1)),
        };
        f.write_char('[')?;
        for (position, part) in cells.chunks(cells.len() / size).enumerate() {
            if position > 0 {
                f.write_str(&separator)?;
            }
            if position == size / 2 && size < self.whole[axis] {
                write!(f, "...{separator}")?;
            }
            self.write(f, part, axis + 1)?;
        }
        f.write_char(']')
    }
}

/// How many positions of each axis are shown.
fn shown_sizes(shape: &[usize], len: usize) -> Dims {
    if len <= SHOWN_IN_FULL {
        return shape.into();
    }
    let mut shown: Dims = shape.iter().map(|&size| size.min(2 * EDGE)).collect();
    for axis in 0..shown.len() {
        if shown.iter().product::<usize>() > LARGEST_SUMMARY {
            shown[axis] = shown[axis].min(2);
        }
    }
    shown
}

/// Appends the elements at the two ends of each axis that is longer than `shown`.
fn fetch<T: Element>(tensor: &Tensor<T>, shown: &[usize], values: &mut Vec<T>) -> Result<()> {
    if tensor.shape() == shown {
        values.extend(tensor.to_vec()?);
        return Ok(());
    }
    let skipped = tensor.shape()[0] - shown[0];
    (0..shown[0]).try_for_each(|position| {
        let index = if position < shown[0] / 2 { position } else { position + skipped };
        fetch(&tensor.select(0, index as isize)?, &shown[1..], values)
    })
}
