//! Pooling and interpolation.

use warpsmith_kernels::index::Strided;
use warpsmith_kernels::resample::{Axis, Method, Resampling};

/// Planes that become a contiguous output.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Planes {
    /// The images, channels, rows and columns of the output.
    pub shape: [usize; 4],
    /// Whether it is stored with the channels last.
    pub channels_last: bool,
    /// The elements between the input's images, and between its channels.
    pub strides: [usize; 2],
    pub axes: [Axis; 2],
    pub method: Method,
}

impl Planes {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// How each output is made, in the order of memory.
    pub fn resampling(&self) -> Resampling {
        let stored = |mut numbers: [usize; 4]| {
            numbers[1..].rotate_left(usize::from(self.channels_last));
            numbers
        };
        let strides =
            [[self.strides[0], self.strides[1], 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]].map(stored);
        let outputs =
            Strided::new(&stored(self.shape), strides.each_ref().map(|strides| &strides[..]));
        Resampling { outputs, axes: self.axes, method: self.method }
    }
}
