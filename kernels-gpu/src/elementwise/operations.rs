//! The elementwise operations. Each is one entry of a table here, from which come the kernels'
//! and the CPU's code, the tensor methods and the methods of fused expressions.

use warpsmith_device::dispatch::ElementType;
use warpsmith_device::math::{max_nan, min_nan, sqrt};
use warpsmith_device::{Element, Float, bf16, f16};

use crate::math;

/// Calls `$declare!` with the unary operations: the variant, its three methods, its f32 parameters,
/// and its function, of one value or of `all` values of an array.
#[macro_export]
macro_rules! unary_operations {
    ($declare:ident) => { $declare! {
        /// `-x`.
        Neg: neg, neg_into, neg_in_place() = (|x| -x);
        /// `|x|`.
        Abs: abs, abs_into, abs_in_place() = (f32::abs);
        /// `x * x`.
        Sqr: sqr, sqr_into, sqr_in_place() = (|x| x * x);
        /// The square root, correctly rounded.
        Sqrt: sqrt, sqrt_into, sqrt_in_place() = (sqrt);
        /// `1 / x`, correctly rounded.
        Recip: recip, recip_into, recip_in_place() = (|x| 1.0 / x);
        /// `e^x`.
        Exp: exp, exp_into, exp_in_place() = (math::exp);
        /// The natural logarithm.
        Log: log, log_into, log_in_place() = (math::log);
        /// The sine of an angle in radians, however large.
        Sin: sin, sin_into, sin_in_place() = (all math::sin_each);
        /// The cosine of an angle in radians, however large.
        Cos: cos, cos_into, cos_in_place() = (all math::cos_each);
        /// The hyperbolic tangent.
        Tanh: tanh, tanh_into, tanh_in_place() = (math::tanh);
        /// `1 / (1 + e^-x)`.
        Sigmoid: sigmoid, sigmoid_into, sigmoid_in_place() = (math::sigmoid);
        /// `max(x, 0)`; NaN stays NaN.
        Relu: relu, relu_into, relu_in_place() = (math::relu);
        /// `x` where it is positive, else `x * slope`.
        LeakyRelu: leaky_relu, leaky_relu_into, leaky_relu_in_place(slope) = (|x| math::leaky_relu(x, slope));
        /// `x * Φ(x)`, where Φ is the standard normal distribution function.
        Gelu: gelu, gelu_into, gelu_in_place() = (math::gelu);
        /// `x / 2 * (1 + tanh(sqrt(2 / π) * (x + 0.044715 * x^3)))`, which approximates GELU.
        GeluTanh: gelu_tanh, gelu_tanh_into, gelu_tanh_in_place() = (math::gelu_tanh);
        /// `x * sigmoid(x)`.
        Silu: silu, silu_into, silu_in_place() = (math::silu);
        /// `minimum(maximum(x, min), max)`; NaN stays NaN.
        Clamp: clamp, clamp_into, clamp_in_place(min, max) = (|x| min_nan(max_nan(x, min), max));
        /// `x * factor`.
        Scale: scale, scale_into, scale_in_place(factor) = (|x| x * factor);
        /// `x + term`.
        AddScalar: add_scalar, add_scalar_into, add_scalar_in_place(term) = (|x| x + term);
        /// `x / divisor`.
        DivScalar: div_scalar, div_scalar_into, div_scalar_in_place(divisor) = (|x| x / divisor);
        /// `minuend - x`.
        RsubScalar: rsub_scalar, rsub_scalar_into, rsub_scalar_in_place(minuend) = (|x| minuend - x);
        /// `dividend / x`.
        RdivScalar: rdiv_scalar, rdiv_scalar_into, rdiv_scalar_in_place(dividend) = (|x| dividend / x);
    } };
}

/// Calls `$declare!` with the binary operations: the variant, its three methods and its function.
#[macro_export]
macro_rules! binary_operations {
    ($declare:ident) => {
        $declare! {
            /// `lhs + rhs`.
            Add: add, add_into, add_in_place = |a, b| a + b;
            /// `lhs - rhs`.
            Sub: sub, sub_into, sub_in_place = |a, b| a - b;
            /// `lhs * rhs`.
            Mul: mul, mul_into, mul_in_place = |a, b| a * b;
            /// `lhs / rhs`, correctly rounded.
            Div: div, div_into, div_in_place = |a, b| a / b;
            /// The larger of each pair, or NaN if either is NaN.
            Maximum: maximum, maximum_into, maximum_in_place = max_nan;
            /// The smaller of each pair, or NaN if either is NaN.
            Minimum: minimum, minimum_into, minimum_in_place = min_nan;
        }
    };
}

macro_rules! declare_unary {
    (@apply $values:ident, all $function:path) => { $function($values) };
    (@apply $values:ident, $function:expr) => { math::each($values, $function) };
    ($($(#[$doc:meta])* $variant:ident: $name:ident, $into:ident, $in_place:ident($($parameter:ident),*)
        = ($($function:tt)*);)*) => {
        /// An operation on one value.
        #[repr(C)]
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Unary {
            $($(#[$doc])* $variant { $(#[doc = "See the formula."] $parameter: f32),* },)*
        }

        impl Unary {
            /// The name of its method.
            pub const fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => stringify!($name),)*
                }
            }

            /// Its parameters, then zeros.
            pub const fn parameters(&self) -> [f32; 2] {
                match *self {
                    $(Self::$variant { $($parameter),* } => {
                        let [first, second, ..] = [$($parameter,)* 0.0, 0.0];
                        [first, second]
                    })*
                }
            }

            /// Applies it to each value.
            #[inline(always)]
            pub fn apply<const N: usize>(&self, values: &mut [f32; N]) {
                match *self {
                    $(Self::$variant { $($parameter),* } => declare_unary!(@apply values, $($function)*),)*
                }
            }
        }
    };
}
unary_operations!(declare_unary);

macro_rules! declare_binary {
    ($($(#[$doc:meta])* $variant:ident: $name:ident, $into:ident, $in_place:ident = $function:expr;)*) => {
        /// An operation on two values.
        #[repr(u8)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Binary {
            $($(#[$doc])* $variant,)*
        }

        impl Binary {
            /// The name of its method.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($name),)*
                }
            }

            /// Applies it to each pair, and leaves the results in `lhs`.
            #[inline(always)]
            pub fn apply<const N: usize>(self, lhs: &mut [f32; N], rhs: &[f32; N]) {
                match self {
                    $(Self::$variant => each_pair(lhs, rhs, $function),)*
                }
            }
        }
    };
}
binary_operations!(declare_binary);

#[inline(always)]
fn each_pair<const N: usize>(lhs: &mut [f32; N], rhs: &[f32; N], f: impl Fn(f32, f32) -> f32) {
    for i in 0..N {
        lhs[i] = f(lhs[i], rhs[i]);
    }
}

/// Converts to any element type: to floats by rounding to nearest even, to integers as `as` does.
#[inline(always)]
pub fn convert<U: Element, const N: usize>(values: [f32; N]) -> [U; N] {
    #[inline(always)]
    fn integers<I: Element, const N: usize>(values: &[f32; N], f: impl Fn(f32) -> I) -> [I; N] {
        let mut integers = [I::default(); N];
        for i in 0..N {
            integers[i] = f(values[i]);
        }
        integers
    }
    match U::DTYPE.element_type() {
        ElementType::F16 => bytemuck::cast(f16::narrow(values)),
        ElementType::BF16 => bytemuck::cast(bf16::narrow(values)),
        ElementType::I32 => bytemuck::cast(integers(&values, |x| x as i32)),
        ElementType::I64 => bytemuck::cast(integers(&values, |x| x as i64)),
        ElementType::F32 => bytemuck::cast(values),
    }
}
