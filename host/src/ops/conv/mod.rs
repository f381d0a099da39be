//! Forward and transposed convolutions, in one and two dimensions.

mod arguments;
mod linear;
mod sizes;
mod weight;

use std::fmt;

use warpsmith_kernels::math::Activation;

use crate::limits::GpuLimits;
use crate::plan::costs::Candidate;
use crate::{Destination, Float, Precision, Result, Tensor};
use arguments::Arguments;
use sizes::Kind;
pub use sizes::PerAxis;
pub use weight::{ConvWeight, PackedWeight, WeightPacker};

/// A transposed convolution in one or two dimensions, as PyTorch's `conv_transpose1d` and `2d`.
///
/// The input is `[N, C_in, L]` or `[N, C_in, H, W]`, and may leave out `N`. The weight is
/// `[C_in, C_out / groups, K]` or `[C_in, C_out / groups, K_h, K_w]`. Along each axis, input `i`
/// adds its product with tap `k` to output `i * stride + k * dilation - padding`, and there are
/// `(L - 1) * stride + (K - 1) * dilation + 1 + output_padding - 2 * padding` outputs.
///
/// The result is `then(output_scale * (snake(activation(sum + bias)) + residuals))`, computed in f32
/// and rounded once.
///
/// ```
/// use warpsmith::{ConvTranspose, Device, Tensor};
///
/// let device = Device::best()?;
/// let x = Tensor::from_slice(&device, &[1.0f32, 2.0, 3.0], [1, 1, 3])?;
/// let weight = Tensor::from_slice(&device, &[0.5f32, 1.0, 0.5], [1, 1, 3])?;
/// let y = ConvTranspose::new(&x, &weight).stride(2).padding(1).run()?;
/// assert_eq!(y.to_vec()?, [1.0, 1.5, 2.0, 2.5, 3.0]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ConvTranspose<T>(Box<Arguments<T>>);

/// A convolution in one dimension, as PyTorch's `conv1d`.
///
/// The input is `[N, C_in, L]` or `[C_in, L]`, and the weight `[C_out, C_in / groups, K]`. Output
/// `o` sums the products of tap `k` and input `o * stride + k * dilation - padding`, and there are
/// `(L + 2 * padding - (K - 1) * dilation - 1) / stride + 1` outputs.
///
/// The result is `then(output_scale * (snake(activation(sum + bias)) + residuals))`, computed in f32
/// and rounded once.
///
/// ```
/// use warpsmith::{Conv1d, Device, Tensor};
///
/// let device = Device::best()?;
/// let x = Tensor::from_slice(&device, &[1.0f32, -4.0, 3.0], [1, 1, 3])?;
/// let weight = Tensor::from_slice(&device, &[1.0f32, 1.0, 1.0], [1, 1, 3])?;
/// // A vocoder's residual unit: x + conv(leaky_relu(x)).
/// let y = Conv1d::new(&x, &weight).padding(1).input_leaky_relu(0.25).residual(&x).run()?;
/// assert_eq!(y.to_vec()?, [1.0, -1.0, 5.0]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Conv1d<T>(Box<Arguments<T>>);

/// A convolution in two dimensions, as PyTorch's `conv2d`.
///
/// The input is `[N, C_in, H, W]` or `[C_in, H, W]`, and the weight `[C_out, C_in / groups, K_h, K_w]`.
/// Each axis, and the result, is as in [`Conv1d`].
///
/// ```
/// use warpsmith::{Activation, Conv2d, Device, Tensor, bf16};
///
/// let device = Device::best()?;
/// let x = Tensor::<bf16>::randn(&device, [2, 16, 14, 14], 1)?;
/// let weight = Tensor::<bf16>::randn(&device, [32, 16, 3, 3], 2)?;
/// let y = Conv2d::new(&x, &weight).stride(2).padding(1).activation(Activation::Relu).run()?;
/// assert_eq!(y.shape(), [2, 32, 7, 7]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Conv2d<T>(Box<Arguments<T>>);

/// Writes the options that all the builders have.
macro_rules! convolution {
    ($builder:ident) => {
        impl<T: Float> $builder<T> {
            /// Convolves `x` with `weight`. Either may be any view.
            ///
            /// A [`PackedWeight`] brings its own stride, dilation, groups and precision.
            pub fn new(x: &Tensor<T>, weight: &impl ConvWeight<T>) -> Self {
                Self(Arguments::new(Kind::$builder, x, weight.to_weight()))
            }

            /// The stride; 1 by default.
            pub fn stride(mut self, stride: impl Into<PerAxis>) -> Self {
                self.0.options.stride = stride.into();
                self
            }

            /// The padding at each end of an axis; 0 by default.
            pub fn padding(mut self, padding: impl Into<PerAxis>) -> Self {
                let padding = padding.into();
                self.0.padding = [padding.clone(), padding];
                self
            }

            /// The distance between taps; 1 by default.
            pub fn dilation(mut self, dilation: impl Into<PerAxis>) -> Self {
                self.0.options.dilation = dilation.into();
                self
            }

            /// Splits the channels into this many independent convolutions; 1 by default.
            pub fn groups(mut self, groups: usize) -> Self {
                self.0.options.groups = groups;
                self
            }

            /// How f32 values are multiplied: [`Precision::Tf32`] allows tensor cores, and
            /// [`Precision::Split`] uses Hopper's with the accuracy of f32. It has no effect on f16
            /// and bf16 input.
            pub fn precision(mut self, precision: Precision) -> Self {
                self.0.call.precision = precision;
                self
            }

            /// Convolves `leaky_relu(x, slope)`, rounded to the input's type, in place of `x`.
            pub fn input_leaky_relu(mut self, slope: f32) -> Self {
                self.0.call.input_slope = Some(slope);
                self
            }

            /// Convolves Snake of `x`, rounded to the input's type, in place of `x`. The parameters
            /// are as for [`snake`](Self::snake), with the input's channels. It does not go with
            /// [`input_leaky_relu`](Self::input_leaky_relu).
            pub fn input_snake<P: Float>(
                mut self,
                alpha: &Tensor<P>,
                inv_beta: &Tensor<P>,
            ) -> Self {
                self.0.call.input_snake = Some([alpha.clone().into(), inv_beta.clone().into()]);
                self
            }

            /// Adds a bias of shape `[C_out]`.
            pub fn bias(mut self, bias: &Tensor<T>) -> Self {
                self.0.call.bias = Some(bias.clone());
                self
            }

            /// Applies an activation after the bias.
            pub fn activation(mut self, activation: Activation) -> Self {
                self.0.call.activation = activation;
                self
            }

            /// Applies Snake, `y + sin(alpha * y)^2 * inv_beta`, after the bias and the activation.
            ///
            /// The parameters are f32 or of the input's type. They hold one value, or one for each
            /// output channel: `[C_out]`, or a shape such as `[1, C_out, 1]` that broadcasts so.
            pub fn snake<P: Float>(mut self, alpha: &Tensor<P>, inv_beta: &Tensor<P>) -> Self {
                self.0.call.snake = Some([alpha.clone().into(), inv_beta.clone().into()]);
                self
            }

            /// Adds a tensor that broadcasts to the output, after the activation. A second call
            /// adds a second one, which is the limit.
            pub fn residual(mut self, residual: &Tensor<T>) -> Self {
                self.0.call.residuals.push(residual.clone());
                self
            }

            /// Multiplies the result, residuals included, by `scale`.
            pub fn output_scale(mut self, scale: f32) -> Self {
                self.0.call.output_scale = scale;
                self
            }

            /// Applies an activation last, after the residuals and the scale: the end of a ResNet
            /// block. On a GPU, any but ReLU costs more here than as the [`activation`](Self::activation).
            pub fn then(mut self, activation: Activation) -> Self {
                self.0.call.then = activation;
                self
            }

            /// Makes [`run`](Self::run) store the channels of a position side by side. The shape
            /// stays the same, as with PyTorch's `channels_last` memory format.
            pub fn channels_last(mut self) -> Self {
                self.0.channels_last = true;
                self
            }

            /// Computes the result into a new tensor.
            ///
            /// # Errors
            /// If an option or a shape is invalid, which the error names, or if the tensors are
            /// on different devices.
            pub fn run(&self) -> Result<Tensor<T>> {
                self.0.run()
            }

            /// Computes the result into `out`, which has its shape and any strides.
            ///
            /// # Errors
            /// As for [`run`](Self::run). Then `out` is unchanged.
            pub fn run_into(&self, out: &mut impl Destination<T>) -> Result<()> {
                self.0.run_into(out)
            }

            /// The tilings that `gpu` would choose among for [`run`](Self::run), wherever the
            /// tensors are.
            #[doc(hidden)]
            pub fn candidates(&self, gpu: &GpuLimits) -> Result<Vec<Box<dyn Candidate>>> {
                self.0.candidates(gpu)
            }
        }

        impl<T: Float> fmt::Debug for $builder<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let (x, weight) = (self.0.call.x.shape(), self.0.call.weight.shape());
                write!(f, "{}<{}>({x:?} with {weight:?})", stringify!($builder), T::DTYPE)
            }
        }
    };
}

convolution!(ConvTranspose);
convolution!(Conv1d);
convolution!(Conv2d);

impl<T: Float> ConvTranspose<T> {
    /// Lengthens the output at the end of each axis; 0 by default. It must be less than the stride
    /// or the dilation.
    pub fn output_padding(mut self, output_padding: impl Into<PerAxis>) -> Self {
        self.0.output_padding = output_padding.into();
        self
    }
}

impl<T: Float> Conv1d<T> {
    /// Pads the two ends differently, in place of [`padding`](Self::padding). With
    /// `reach = (K - 1) * dilation`, a causal filter takes `(reach, 0)` and PyTorch's `"same"` is
    /// `(reach / 2, reach - reach / 2)`.
    pub fn uneven_padding(mut self, before: usize, after: usize) -> Self {
        self.0.padding = [before.into(), after.into()];
        self
    }
}

impl<T: Float> Conv2d<T> {
    /// Pads the two ends of each axis differently, as [`Conv1d::uneven_padding`] does its one.
    pub fn uneven_padding(mut self, before: impl Into<PerAxis>, after: impl Into<PerAxis>) -> Self {
        self.0.padding = [before.into(), after.into()];
        self
    }
}
