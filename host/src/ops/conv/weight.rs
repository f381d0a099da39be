//! What a convolution takes as its weight: a tensor, or one packed ahead of time.

use std::fmt;

use super::sizes::{self, FilterOptions, Kind, PerAxis};
use crate::backend::gpu;
use crate::problem::conv::Filter;
use crate::{AnyTensor, Error, Float, Precision, Result, Tensor, bf16, f16};

/// A weight for an input of type `T`: a `Tensor<T>`, a [`PackedWeight<T>`], or for f32 input also
/// an f16 or bf16 tensor.
pub trait ConvWeight<T>: sealed::ToWeight<T> {}

pub(super) mod sealed {
    /// The tensor, and its packed form if it came with one.
    #[allow(missing_debug_implementations, reason = "no user can name it")]
    pub struct Weight<T>(pub(crate) crate::AnyTensor, pub(crate) Option<super::PackedWeight<T>>);

    pub trait ToWeight<T> {
        fn to_weight(&self) -> Weight<T>;
    }
}

macro_rules! tensor_weights {
    ($([$($generics:tt)*] $weight:ty => $input:ty),*) => {$(
        impl<$($generics)*> ConvWeight<$input> for Tensor<$weight> {}

        impl<$($generics)*> sealed::ToWeight<$input> for Tensor<$weight> {
            fn to_weight(&self) -> sealed::Weight<$input> {
                sealed::Weight(self.clone().into(), None)
            }
        }
    )*};
}
tensor_weights!([T: Float] T => T, [] f16 => f32, [] bf16 => f32);

impl<T: Float> ConvWeight<T> for PackedWeight<T> {}

impl<T: Float> sealed::ToWeight<T> for PackedWeight<T> {
    fn to_weight(&self) -> sealed::Weight<T> {
        sealed::Weight(self.weight.clone(), Some(self.clone()))
    }
}

/// A convolution's weight, rearranged once in the order that the kernels read it, for input of
/// type `T`. A plain tensor is rearranged in every call.
///
/// It serves any batch, length and padding. It is a cheap handle, and keeps the plain tensor alive.
///
/// ```
/// use warpsmith::{ConvTranspose, Device, PackedWeight, Tensor, f16};
///
/// let device = Device::best()?;
/// let weight = Tensor::<f16>::randn(&device, [64, 32, 16], 1)?;
/// let packed = PackedWeight::conv_transpose(&weight).stride(8).pack()?;
/// for frames in [10, 25] {
///     let x = Tensor::<f16>::randn(&device, [1, 64, frames], 2)?;
///     let y = ConvTranspose::new(&x, &packed).padding(4).run()?;
///     assert_eq!(y.shape(), [1, 32, 8 * frames]);
/// }
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone)]
pub struct PackedWeight<T> {
    weight: AnyTensor,
    pub(super) options: FilterOptions,
    pub(super) precision: Precision,
    pub(super) filter: Filter,
    /// Absent where no kernel would read it.
    pub(super) image: Option<Tensor<T>>,
}

impl<T: Float> PackedWeight<T> {
    /// Starts to pack a weight for [`ConvTranspose`](super::ConvTranspose).
    pub fn conv_transpose(weight: &impl ConvWeight<T>) -> WeightPacker<T> {
        WeightPacker::new(Kind::ConvTranspose, weight)
    }

    /// Starts to pack a weight for [`Conv1d`](super::Conv1d).
    pub fn conv1d(weight: &impl ConvWeight<T>) -> WeightPacker<T> {
        WeightPacker::new(Kind::Conv1d, weight)
    }

    /// Starts to pack a weight for [`Conv2d`](super::Conv2d).
    pub fn conv2d(weight: &impl ConvWeight<T>) -> WeightPacker<T> {
        WeightPacker::new(Kind::Conv2d, weight)
    }

    /// The shape of the plain tensor.
    pub fn shape(&self) -> &[usize] {
        self.weight.shape()
    }
}

/// The options that a [`PackedWeight`] is made for. They mean what they do in the convolution.
#[derive(Clone)]
#[must_use]
pub struct WeightPacker<T> {
    weight: AnyTensor,
    options: FilterOptions,
    precision: Precision,
    input: std::marker::PhantomData<T>,
}

impl<T: Float> WeightPacker<T> {
    fn new(kind: Kind, weight: &impl ConvWeight<T>) -> Self {
        let (weight, options) = (weight.to_weight().0, FilterOptions::new(kind));
        Self { weight, options, precision: Precision::Full, input: std::marker::PhantomData }
    }

    /// The stride; 1 by default.
    pub fn stride(mut self, stride: impl Into<PerAxis>) -> Self {
        self.options.stride = stride.into();
        self
    }

    /// The distance between taps; 1 by default.
    pub fn dilation(mut self, dilation: impl Into<PerAxis>) -> Self {
        self.options.dilation = dilation.into();
        self
    }

    /// The number of groups; 1 by default.
    pub fn groups(mut self, groups: usize) -> Self {
        self.options.groups = groups;
        self
    }

    /// How f32 values are multiplied; true f32 by default.
    pub fn precision(mut self, precision: Precision) -> Self {
        self.precision = precision;
        self
    }

    /// Packs the weight, on its device.
    ///
    /// # Errors
    /// If the weight's rank or an option is invalid.
    pub fn pack(self) -> Result<PackedWeight<T>> {
        let Self { weight, options, precision, .. } = self;
        let shape = weight.shape();
        let filter = sizes::filter(&options, shape).map_err(|cause| {
            Error::invalid(options.kind.op(), format!("weight {shape:?}: {cause}"))
        })?;
        let image = gpu::conv::pack(&filter, &weight, precision)?;
        Ok(PackedWeight { weight, options, precision, filter, image })
    }
}

impl<T: Float> fmt::Debug for PackedWeight<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PackedWeight<{}>({:?}, on {})", T::DTYPE, self.shape(), self.weight.device())
    }
}

impl<T: Float> fmt::Debug for WeightPacker<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WeightPacker<{}>({:?})", T::DTYPE, self.weight.shape())
    }
}
