//! Reading or writing by index, as a walk over the positions of the tensor that is in order.

use warpsmith_kernels::index::{Strided, merged_axes};

use crate::problem::index::{Scatter, Selection};
use crate::tensor::{Dims, Layout, MAX_RANK};

/// For each position, its offset in `N - 1` tensors at index 0, and last the offset of its index.
#[derive(Clone, Debug)]
pub(crate) struct IndexedWalk<const N: usize> {
    /// The axes outside the run, outermost first.
    shape: Dims,
    strides: [Dims; N],
    /// The elements that share an index, and lie together in every tensor.
    pub run: usize,
}

impl IndexedWalk<2> {
    /// Over a result of `shape`.
    pub fn selecting(selection: &Selection, shape: &[usize]) -> Self {
        Self::new(shape, selection.strides.each_ref().map(|strides| &strides[..]))
    }
}

impl IndexedWalk<3> {
    /// Over the source, with the offsets in it and in `target`.
    pub fn scattering(Scatter { source, axis, .. }: &Scatter, target: &Layout) -> Self {
        let mut strides =
            [source.layout.strides(), target.strides(), &[0; MAX_RANK]].map(Dims::from_slice);
        [strides[0][*axis], strides[1][*axis], strides[2][*axis]] = [0, 0, 1];
        Self::new(source.shape(), strides.each_ref().map(|strides| &strides[..]))
    }
}

impl<const N: usize> IndexedWalk<N> {
    fn new(shape: &[usize], strides: [&[usize]; N]) -> Self {
        let mut axes = merged_axes(shape, strides).peekable();
        let together = std::array::from_fn(|n| usize::from(n + 1 < N));
        let run = axes.next_if(|&(_, strides)| strides == together).map_or(1, |(len, _)| len);
        let mut walk =
            Self { shape: Dims::new(), strides: std::array::from_fn(|_| Dims::new()), run };
        for (len, strides) in axes {
            walk.shape.insert(0, len);
            walk.strides.iter_mut().zip(strides).for_each(|(ours, stride)| ours.insert(0, stride));
        }
        walk
    }

    /// The bytes of the widest word that can move elements of `size`. `placements` are the tensors'
    /// addresses, and the steps in bytes that an index takes.
    pub fn word_bytes(&self, size: usize, placements: &[u64]) -> usize {
        let steps = self.strides[..N - 1]
            .iter()
            .flatten()
            .chain([&self.run])
            .map(|&step| (step * size) as u64);
        1 << steps
            .chain(placements.iter().copied())
            .fold(16, |bits, step| bits | step)
            .trailing_zeros()
    }

    /// From the number of a run to its offsets.
    pub fn runs(&self) -> Strided<N> {
        Strided::new(&self.shape, self.strides.each_ref().map(|strides| &strides[..]))
    }

    /// As [`runs`](Self::runs) for words of `elements` each, with the tensors' offsets in words.
    pub fn words(&self, elements: usize) -> Strided<N> {
        let mut words = self.clone();
        words.strides[..N - 1].iter_mut().flatten().for_each(|stride| *stride /= elements);
        if self.run > 1 {
            words.shape.push(self.run / elements);
            (1..).zip(&mut words.strides).for_each(|(n, strides)| strides.push(usize::from(n < N)));
        }
        words.runs()
    }
}
