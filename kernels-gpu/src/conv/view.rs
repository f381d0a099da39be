//! The tensors of a convolution, as its kernels address them.

use warpsmith_device::{DType, Float, Global, bf16, f16};

use super::Output;
use crate::gemm::Spaced;
use crate::math::{each, leaky_relu};

/// The tensors of a kernel that reads them in place.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Layer<T> {
    /// The input.
    pub x: Images<T>,
    /// The slope of a leaky ReLU on the input.
    pub input_slope: Option<f32>,
    /// The weight.
    pub weight: Weight,
    /// The destination.
    pub output: Output<T>,
}

impl<T: Float> Layer<T> {
    /// Applies the input's activation, and rounds to `T` as a separate pass would.
    #[inline(always)]
    pub(super) fn activate<const N: usize>(&self, values: &mut [f32; N]) {
        if let Some(slope) = self.input_slope {
            each(values, |value| T::from_f32(leaky_relu(value, slope)).to_f32());
        }
    }
}

/// A position and a channel of one image in a batch.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub image: u64,
    pub channel: u32,
    pub y: u64,
    pub x: u64,
}

/// A batch of images with any strides.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Images<T> {
    /// The first element; null for a tensor that is absent.
    pub first: Global<T>,
    /// Elements between images, channels, rows and columns.
    pub strides: [u64; 4],
}

impl<T> Images<T> {
    /// Stands for an absent tensor.
    pub const NONE: Self = Self { first: Global::NULL, strides: [0; 4] };

    /// The offset of the element at an image, a channel, a row and a column, in a tensor of under 2^32
    /// elements. It wraps around for those outside.
    #[inline(always)]
    pub(super) fn offset(&self, at: [u32; 4]) -> u32 {
        (0..4).fold(0, |offset, axis| {
            at[axis].wrapping_mul(self.strides[axis] as u32).wrapping_add(offset)
        })
    }

    /// The element at `point`, which may lie outside the tensor if it is not accessed.
    #[inline(always)]
    pub(super) fn at(&self, point: Point) -> Global<T> {
        let [image, channel, y, x] = self.strides;
        let plane = self
            .first
            .add(point.image.wrapping_mul(image))
            .add(u64::from(point.channel).wrapping_mul(channel));
        plane.add(point.y.wrapping_mul(y)).add(point.x.wrapping_mul(x))
    }
}

/// Values of a kernel's own type `T` or of another float type, which is known at run time.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Floats {
    /// The first value; null for a tensor that is absent.
    pub first: Global<u8>,
    /// The type of the values.
    pub dtype: DType,
}

impl Floats {
    /// Stands for an absent tensor.
    pub const NONE: Self = Self { first: Global::NULL, dtype: DType::F32 };

    /// `count` weights that are `step` apart, then zeros. They are `T` unless that is f32.
    #[inline(always)]
    pub(super) fn weights<T: Float, const N: usize>(
        &self,
        offset: u64,
        step: u64,
        count: u32,
    ) -> [f32; N] {
        #[inline(always)]
        fn read<W: Float, const N: usize>(
            first: Global<u8>,
            offset: u64,
            step: u64,
            count: u32,
        ) -> [f32; N] {
            widen_each(&Spaced::new(first.cast::<W>().add(offset), step).load(count))
        }
        match self.dtype {
            DType::F16 if size_of::<T>() == 4 => read::<f16, N>(self.first, offset, step, count),
            DType::BF16 if size_of::<T>() == 4 => read::<bf16, N>(self.first, offset, step, count),
            _ => read::<T, N>(self.first, offset, step, count),
        }
    }
}

/// A convolution's weight with any strides.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Weight {
    /// The elements.
    pub values: Floats,
    /// Elements between groups, output channels, input channels, rows and columns.
    pub strides: [u64; 5],
}

impl Weight {
    /// The offset of one tap between two channels of a group.
    #[inline(always)]
    pub(super) fn offset(&self, group: u32, output: u32, input: u32, [y, x]: [u32; 2]) -> u64 {
        let mut offset = 0;
        let indices = [group, output, input, y, x];
        for axis in 0..5 {
            offset += u64::from(indices[axis]) * self.strides[axis];
        }
        offset
    }
}

/// Converts values that were loaded one by one, and so share no register.
#[inline(always)]
fn widen_each<T: Float, const N: usize>(values: &[T; N]) -> [f32; N] {
    let mut wide = [0.0; N];
    for i in 0..N {
        wide[i] = values[i].to_f32();
    }
    wide
}
