//! `index_select` as a walk over its output.

use warpsmith_kernels::index::{Strided, merged_axes};

use crate::problem::axes::Axis;
use crate::tensor::{Dims, Layout};

/// For each position of the output, where to find its index and its element.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    /// The output's shape.
    shape: Dims,
    /// The input's strides, with 0 for the axis that the indices choose along.
    input_strides: Dims,
    /// 0 except for that axis.
    index_strides: Dims,
    /// That axis, in the input.
    pub chosen: Axis,
    /// The elements that lie together in both the input and the output.
    pub run: usize,
}

impl Selection {
    pub fn new(x: &Layout, axis: usize, indices: &Layout) -> Self {
        let (mut shape, mut input_strides) =
            (Dims::from_slice(x.shape()), Dims::from_slice(x.strides()));
        let chosen = Axis {
            len: std::mem::replace(&mut shape[axis], indices.len()),
            stride: std::mem::take(&mut input_strides[axis]),
        };
        let mut index_strides = Dims::from_elem(0, shape.len());
        index_strides[axis] = indices.strides()[0];

        // The innermost axes behind the chosen one are a run, if they have no gaps.
        let run = match merged_axes(&shape[axis + 1..], [&input_strides[axis + 1..]]).next() {
            Some((len, [1])) => len,
            _ => 1,
        };
        let mut left = run;
        while left > 1 {
            left /= shape[shape.len() - 1];
            for dims in [&mut shape, &mut input_strides, &mut index_strides] {
                dims.pop();
            }
        }
        Self { shape, input_strides, index_strides, chosen, run }
    }

    /// Whether the runs and all the input's strides are multiples of `elements`.
    pub fn is_made_of(&self, elements: usize) -> bool {
        let strides = self.shape.iter().zip(&self.input_strides).filter(|(len, _)| **len > 1);
        let mut steps = strides.map(|(_, stride)| *stride).chain([self.run, self.chosen.stride]);
        steps.all(|step| step.is_multiple_of(elements))
    }

    /// From the number of a run to its offsets in the input, at index 0, and in the indices.
    pub fn runs(&self) -> Strided<2> {
        Strided::new(&self.shape, [&self.input_strides, &self.index_strides])
    }

    /// As [`runs`](Self::runs) for words of `elements` each, with the input's offset in words.
    pub fn words(&self, elements: usize) -> Strided<2> {
        let mut words = self.clone();
        words.input_strides.iter_mut().for_each(|stride| *stride /= elements);
        if self.run > 1 {
            words.shape.push(self.run / elements);
            words.input_strides.push(1);
            words.index_strides.push(0);
        }
        words.runs()
    }
}
