//! Lines of any float type, read as f32 and folded with vector instructions.

use std::ops::Range;

use half::slice::HalfFloatSliceExt;
use warpsmith_device::dispatch::FloatType;

use crate::tensor::Reading;
use crate::{Float, Tensor, bf16, f16};

/// The elements that are widened at a time.
pub(super) const BLOCK: usize = 512;

/// The elements worth a task of their own.
pub(super) const TASK: usize = 1 << 16;

/// Independent accumulators: enough to hide the latency of a vector addition.
const LANES: usize = 32;

/// Evenly spaced floats, of a type known only at run time so that the loops compile once.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    float: FloatType,
    /// From the first element to the end of the storage.
    bytes: &'a [u8],
    stride: usize,
    pub len: usize,
}

impl<'a> Line<'a> {
    /// The elements of `tensor` if it is contiguous, and in any case the origin for [`at`](Self::at).
    pub fn of<T: Float>(tensor: &'a Tensor<T>) -> Self {
        let bytes = bytemuck::cast_slice(&tensor.host()[tensor.offset()..]);
        Self { float: T::FLOAT_TYPE, bytes, stride: 1, len: tensor.len() }
    }

    /// As [`of`](Self::of), unless the tensor holds no floats.
    pub fn of_erased(tensor: &'a Reading) -> Option<Self> {
        Some(Self {
            float: tensor.dtype.float_type()?,
            bytes: tensor.host(),
            stride: 1,
            len: tensor.layout.len(),
        })
    }

    /// Copies the elements to `buffer`, which is as long.
    #[inline(always)]
    pub fn widen_into(self, buffer: &mut [f32]) {
        match (self.float, self.stride) {
            (FloatType::F32, 1) => buffer.copy_from_slice(&self.elements()[..self.len]),
            (FloatType::F32 | FloatType::F16 | FloatType::BF16, _) => _ = self.widen(buffer),
        }
    }

    /// Another line of the storage, `offset` elements on.
    #[inline(always)]
    pub fn at(self, offset: usize, stride: usize, len: usize) -> Self {
        Self { bytes: &self.bytes[offset * self.float.size()..], stride, len, ..self }
    }

    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        self.at(range.start * self.stride, self.stride, range.len())
    }

    /// The line in parts of at most [`BLOCK`].
    #[inline(always)]
    pub fn blocks(self) -> impl Iterator<Item = Self> {
        (0..self.len)
            .step_by(BLOCK)
            .map(move |start| self.slice(start..self.len.min(start + BLOCK)))
    }

    /// The elements, in place if they are contiguous f32, else in `buffer`.
    #[inline(always)]
    pub fn widen<'b>(self, buffer: &'b mut [f32]) -> &'b [f32]
    where
        'a: 'b,
    {
        let buffer = &mut buffer[..self.len];
        match (self.float, self.stride) {
            (FloatType::F32, 1) => return &self.elements()[..self.len],
            (FloatType::F16, 1) => self.elements::<f16>()[..self.len].convert_to_f32_slice(buffer),
            (FloatType::F32, _) => self.convert::<f32>(buffer),
            (FloatType::F16, _) => self.convert::<f16>(buffer),
            (FloatType::BF16, _) => self.convert::<bf16>(buffer),
        }
        buffer
    }

    #[inline(always)]
    fn elements<T: Float>(self) -> &'a [T] {
        bytemuck::cast_slice(self.bytes)
    }

    #[inline(always)]
    fn convert<T: Float>(self, buffer: &mut [f32]) {
        let elements = self.elements::<T>();
        match self.stride {
            1 => buffer.iter_mut().zip(elements).for_each(|(to, from)| *to = from.to_f32()),
            stride => buffer
                .iter_mut()
                .enumerate()
                .for_each(|(i, to)| *to = elements[i * stride].to_f32()),
        }
    }

    /// Combines `map` of every element, pairwise: the order does not depend on the threads, and the
    /// error of a sum grows only with the logarithm of its length. `buffer` is any [`BLOCK`] floats.
    pub fn fold<A: Copy + Send + Sync>(
        self,
        buffer: &mut [f32],
        identity: A,
        map: impl Fn(f32) -> A + Copy + Send + Sync,
        combine: impl Fn(A, A) -> A + Copy + Send + Sync,
    ) -> A {
        if self.len > 4 * BLOCK {
            let middle = (self.len / 2).next_multiple_of(BLOCK);
            let half =
                |range, buffer: &mut [f32]| self.slice(range).fold(buffer, identity, map, combine);
            let (left, right) = if self.len > TASK {
                rayon::join(
                    || half(0..middle, buffer),
                    || half(middle..self.len, &mut [0.0; BLOCK]),
                )
            } else {
                (half(0..middle, buffer), half(middle..self.len, buffer))
            };
            return combine(left, right);
        }
        vectorized(
            #[inline(always)]
            || {
                let mut total = identity;
                for block in self.blocks() {
                    total = combine(total, fold_block(block.widen(buffer), identity, map, combine));
                }
                total
            },
        )
    }
}

#[inline(always)]
fn fold_block<A: Copy>(
    values: &[f32],
    identity: A,
    map: impl Fn(f32) -> A,
    combine: impl Fn(A, A) -> A,
) -> A {
    let mut lanes = [identity; LANES];
    let (rows, rest) = values.as_chunks::<LANES>();
    for row in rows {
        for i in 0..LANES {
            lanes[i] = combine(lanes[i], map(row[i]));
        }
    }
    let mut total = identity;
    if !rows.is_empty() {
        // Seeing through to the narrow steps below, the compiler would narrow the loop above too.
        let mut lanes = std::hint::black_box(lanes);
        for half in [16, 8, 4, 2, 1] {
            for i in 0..half {
                lanes[i] = combine(lanes[i], lanes[i + half]);
            }
        }
        total = lanes[0];
    }
    let short = |values: &[f32]| values.iter().fold(identity, |total, &x| combine(total, map(x)));
    combine(total, rest.chunks(8).map(short).fold(identity, &combine))
}

/// Rounds `values` to `float`, into `bytes`.
#[inline(always)]
pub(super) fn narrow(values: &[f32], float: FloatType, bytes: &mut [u8]) {
    match float {
        FloatType::F16 => bytemuck::cast_slice_mut::<_, f16>(bytes).convert_from_f32_slice(values),
        FloatType::BF16 => {
            let elements = bytemuck::cast_slice_mut::<_, bf16>(bytes).iter_mut();
            elements.zip(values).for_each(|(to, &value)| *to = <bf16 as Float>::from_f32(value));
        }
        FloatType::F32 => bytes.copy_from_slice(bytemuck::cast_slice(values)),
    }
}

/// Runs `work`, which must be inlined, compiled for this processor's widest vectors.
#[inline(always)]
pub(super) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}
