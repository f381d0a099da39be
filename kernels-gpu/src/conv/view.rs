//! The tensors of a convolution, as its kernels address them.

use warpsmith_device::{DType, Float, Global, bf16, f16};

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

    /// The values at `offset(i)` for each `i` below `count`, then zeros.
    #[inline(always)]
    fn read<T: Float, const N: usize>(&self, count: u32, offset: impl Fn(u64) -> u64) -> [f32; N] {
        let first = self.first.cast::<T>();
        let mut values = [T::default(); N];
        for i in 0..N {
            if (i as u32) < count {
                values[i] = first.add(offset(i as u64)).load_readonly();
            }
        }
        widen_each(&values)
    }

    /// [`read`](Self::read) for parameters, which are `T` or f32.
    #[inline(always)]
    pub(super) fn parameters<T: Float, const N: usize>(
        &self,
        count: u32,
        offset: impl Fn(u64) -> u64,
    ) -> [f32; N] {
        match self.dtype {
            DType::F32 => self.read::<f32, N>(count, offset),
            _ if size_of::<T>() == 4 => self.read::<f32, N>(count, offset),
            _ => self.read::<T, N>(count, offset),
        }
    }

    /// [`read`](Self::read) for weights, which are `T` unless that is f32.
    #[inline(always)]
    pub(super) fn weights<T: Float, const N: usize>(
        &self,
        count: u32,
        offset: impl Fn(u64) -> u64,
    ) -> [f32; N] {
        match self.dtype {
            DType::F16 if size_of::<T>() == 4 => self.read::<f16, N>(count, offset),
            DType::BF16 if size_of::<T>() == 4 => self.read::<bf16, N>(count, offset),
            _ => self.read::<T, N>(count, offset),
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
pub(super) fn widen_each<T: Float, const N: usize>(values: &[T; N]) -> [f32; N] {
    let mut wide = [0.0; N];
    for i in 0..N {
        wide[i] = values[i].to_f32();
    }
    wide
}

/// The first `count` of the elements `step` apart from `first` on, then zeros.
#[inline(always)]
pub(super) fn load_run<T: Float, const N: usize>(
    first: Global<T>,
    step: u64,
    count: u32,
) -> [T; N] {
    let mut values = [T::default(); N];
    let mut from = first;
    for i in 0..N {
        if (i as u32) < count {
            values[i] = from.load_readonly();
        }
        from = from.add(step);
    }
    values
}

/// Whether all `N` elements of such a run can move in accesses of 16 bytes.
#[inline(always)]
pub(super) fn is_vector<T, const N: usize>(first: Global<T>, step: u64, count: u32) -> bool {
    step == 1 && count >= N as u32 && first.address().is_multiple_of(16)
}
