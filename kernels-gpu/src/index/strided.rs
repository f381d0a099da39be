//! From a position in row-major order to offsets in strided tensors.

use super::{Divisor, WideDivisor};

/// The most axes that a tensor can have.
pub const MAX_RANK: usize = 8;

/// The axes of `N` tensors of one shape, innermost first, as `(size, strides)`.
///
/// Axes of size 1 are dropped, and neighbours that every tensor walks as one axis are merged.
pub fn merged_axes<const N: usize>(
    shape: &[usize],
    strides: [&[usize]; N],
) -> impl Iterator<Item = (usize, [usize; N])> {
    let mut axes = (0..shape.len())
        .rev()
        .filter(|&axis| shape[axis] != 1)
        .map(move |axis| (shape[axis], strides.map(|strides| strides[axis])))
        .peekable();
    core::iter::from_fn(move || {
        let (mut size, inner) = axes.next()?;
        while let Some((outer_size, _)) =
            axes.next_if(|(_, outer)| (0..N).all(|n| inner[n].checked_mul(size) == Some(outer[n])))
        {
            size *= outer_size;
        }
        Some((size, inner))
    })
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct DividedAxis<const N: usize> {
    size: WideDivisor,
    narrow_size: Divisor,
    strides: [u64; N],
}

/// Maps a position in row-major order to its offset in each of `N` tensors of one shape.
///
/// ```
/// # use warpsmith_kernels::index::Strided;
/// let row_major_and_transposed = Strided::new(&[2, 3], [&[3, 1], &[1, 2]]);
/// assert_eq!(row_major_and_transposed.offsets(4), [4, 3]);
/// ```
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Strided<const N: usize> {
    /// The axes that take a division, innermost first: all but the outermost.
    inner: [DividedAxis<N>; MAX_RANK - 1],
    outermost_strides: [u64; N],
    divisions: u32,
    /// Every position is below [`Divisor::LIMIT`].
    narrow: bool,
}

impl<const N: usize> Strided<N> {
    /// Prepares the mapping for at most [`MAX_RANK`] axes, given outermost first.
    pub fn new(shape: &[usize], strides: [&[usize]; N]) -> Self {
        let axis = |size: usize, strides: [usize; N]| DividedAxis {
            size: WideDivisor::new(size.max(1) as u64),
            narrow_size: Divisor::new(size.clamp(1, Divisor::LIMIT as usize) as u32),
            strides: strides.map(|stride| stride as u64),
        };
        let mut axes = [axis(1, [0; N]); MAX_RANK];
        let mut divisions = 0;
        for (index, (size, strides)) in merged_axes(shape, strides).enumerate() {
            axes[index] = axis(size, strides);
            divisions = index;
        }
        let len = shape.iter().fold(1, |len: usize, &size| len.saturating_mul(size));
        Self {
            inner: core::array::from_fn(|index| axes[index]),
            outermost_strides: axes[divisions].strides,
            divisions: divisions as u32,
            narrow: len <= Divisor::LIMIT as usize,
        }
    }

    /// The offsets, in elements, of the element at `position`.
    #[inline(always)]
    pub fn offsets(&self, position: u64) -> [u64; N] {
        if self.narrow {
            self.narrow_offsets(position as u32)
        } else {
            self.walk(position, |axis, rest| axis.size.div_rem(rest))
        }
    }

    /// [`Self::offsets`] in half the code, for a `position` below [`Divisor::LIMIT`].
    #[inline(always)]
    pub fn narrow_offsets(&self, position: u32) -> [u64; N] {
        self.walk(position, |axis, rest| axis.narrow_size.div_rem(rest))
    }

    /// The loop has a constant bound and no `break`, so that it unrolls: an index known only at run
    /// time would copy the kernel's parameters to local memory.
    #[inline(always)]
    fn walk<I: Copy + Into<u64>>(
        &self,
        mut rest: I,
        div_rem: impl Fn(&DividedAxis<N>, I) -> (I, I),
    ) -> [u64; N] {
        let mut offsets = [0; N];
        let mut advance = |coordinate: I, strides: &[u64; N]| {
            for n in 0..N {
                offsets[n] += coordinate.into() * strides[n];
            }
        };
        if self.divisions != 0 {
            for index in 0..MAX_RANK - 1 {
                if (index as u32) < self.divisions {
                    let (quotient, coordinate) = div_rem(&self.inner[index], rest);
                    advance(coordinate, &self.inner[index].strides);
                    rest = quotient;
                }
            }
        }
        advance(rest, &self.outermost_strides);
        offsets
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_division(shape: &[usize], strides: &[usize], mut position: usize) -> u64 {
        let mut offset = 0;
        for (size, stride) in shape.iter().zip(strides).rev() {
            offset += position % size * stride;
            position /= size;
        }
        offset as u64
    }

    #[test]
    fn offsets_agree_with_division() {
        let layouts: [(&[usize], &[usize]); 5] = [
            (&[], &[]),
            (&[4, 1, 5, 6], &[30, 99, 6, 1]),
            (&[3, 7, 5], &[0, 1, 0]),
            (&[2, 3, 2, 3, 2, 3, 2, 3], &[1, 2, 6, 12, 36, 72, 216, 432]),
            (&[3, 5_000_000_001, 7], &[1, 22, 3]),
        ];
        for (shape, strides) in layouts {
            let strided = Strided::new(shape, [strides]);
            let len: usize = shape.iter().product();
            for position in (0..len).step_by(len / 2000 + 1).chain([len - 1]) {
                assert_eq!(
                    strided.offsets(position as u64),
                    [by_division(shape, strides, position)]
                );
            }
        }
    }

    #[test]
    fn axes_merge_only_where_every_tensor_allows() {
        let axes = merged_axes(&[2, 3, 1, 4, 5], [&[60, 20, 7, 5, 1], &[0, 1, 7, 0, 0]]);
        assert!(axes.eq([(20, [1, 0]), (3, [20, 1]), (2, [60, 0])]));
    }
}
