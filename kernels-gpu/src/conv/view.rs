//! The tensors of a convolution, as its kernels address them.

use bytemuck::Pod;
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

    /// One value of a parameter, which is `T` or f32.
    #[inline(always)]
    pub(super) fn parameter<T: Float>(&self, offset: u64) -> f32 {
        match self.dtype == DType::F32 {
            true => self.first.cast::<f32>().add(offset).load_readonly(),
            false => self.first.cast::<T>().add(offset).load_readonly().to_f32(),
        }
    }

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
            widen_each(&Run::new(first.cast::<W>().add(offset), step).load(count))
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

/// Evenly spaced elements. Each access moves on past those that it covers.
#[derive(Clone, Copy)]
pub(super) struct Run<T> {
    next: Global<T>,
    step_bytes: u64,
}

/// A count that takes in a whole array, so that no access needs a test.
pub(super) const ALL: u32 = u32::MAX;

impl<T: Float> Run<T> {
    #[inline(always)]
    pub fn new(first: Global<T>, step: u64) -> Self {
        Self { next: first, step_bytes: step.wrapping_mul(size_of::<T>() as u64) }
    }

    #[inline(always)]
    pub fn advance(&mut self) -> Global<T> {
        let current = self.next;
        self.next = current.stepped(self.step_bytes);
        current
    }

    /// The next `count` elements, then zeros.
    #[inline(always)]
    pub fn load<const N: usize>(&mut self, count: u32) -> [T; N] {
        self.load_as(count)
    }

    /// As [`load`](Self::load), with a `V` that starts at each element.
    #[inline(always)]
    pub fn load_as<V: Pod, const N: usize>(&mut self, count: u32) -> [V; N] {
        let mut values = [V::zeroed(); N];
        for i in 0..N {
            let from = self.advance().cast();
            if (i as u32) < count {
                values[i] = from.load_readonly();
            }
        }
        values
    }

    /// Writes the first `count` of `values`, each of which starts at an element.
    #[inline(always)]
    pub fn store<V: Pod, const N: usize>(&mut self, count: u32, values: [V; N]) {
        for i in 0..N {
            let to = self.advance().cast();
            if (i as u32) < count {
                to.store(values[i]);
            }
        }
    }

    /// Whether the elements can move 16 bytes at a time.
    #[inline(always)]
    pub fn is_vector(&self) -> bool {
        self.step_bytes == size_of::<T>() as u64 && self.next.address().is_multiple_of(16)
    }

    /// The run of elements `step` apart, from the next on.
    #[inline(always)]
    pub fn by(self, step: u64) -> Self {
        Self::new(self.next, step)
    }
}
