//! The elementwise operations. Each is one entry of a table here, from which come the kernels'
//! and the CPU's code, the tensor methods and the methods of fused expressions.

use warpsmith_device::dispatch::ElementType;
use warpsmith_device::math::{max_nan, min_nan, sqrt};
use warpsmith_device::{Bool, Element, Float, bf16, f16, rolled};

use crate::math;

/// Calls `$declare!` with the unary operations: the variant, its three methods, its parameters, and
/// its function in f32, of one value, which may be `long`, or of `all` values of an array. Those of all `numbers` also
/// say what they do to integers.
#[macro_export]
macro_rules! unary_operations {
    ($declare:ident) => { $declare! { numbers {
        /// `-x`.
        Neg: neg, neg_into, neg_in_place() = (|x| -x), Integral::before(0, Binary::Sub);
        /// `|x|`.
        Abs: abs, abs_into, abs_in_place() = (f32::abs), Integral::Abs;
        /// `x * x`.
        Sqr: sqr, sqr_into, sqr_in_place() = (|x| x * x), Integral::Sqr;
        /// 1 where `x` is positive and -1 where it is negative; elsewhere 0, even for NaN.
        Sign: sign, sign_into, sign_in_place() = (|x| truth(x > 0.0) - truth(x < 0.0)), Integral::Clamp(-1, 1);
        /// `minimum(maximum(x, min), max)`; NaN stays NaN.
        Clamp: clamp, clamp_into, clamp_in_place(min, max) = (|x| min_nan(max_nan(x, min), max)), Integral::Clamp(min, max);
        /// `x * factor`.
        Scale: scale, scale_into, scale_in_place(factor) = (|x| x * factor), Integral::after(Binary::Mul, factor);
        /// `x + term`.
        AddScalar: add_scalar, add_scalar_into, add_scalar_in_place(term) = (|x| x + term), Integral::after(Binary::Add, term);
        /// `x / divisor`.
        DivScalar: div_scalar, div_scalar_into, div_scalar_in_place(divisor) = (|x| x / divisor), Integral::after(Binary::Div, divisor);
        /// `minuend - x`.
        RsubScalar: rsub_scalar, rsub_scalar_into, rsub_scalar_in_place(minuend) = (|x| minuend - x), Integral::before(minuend, Binary::Sub);
        /// `dividend / x`.
        RdivScalar: rdiv_scalar, rdiv_scalar_into, rdiv_scalar_in_place(dividend) = (|x| dividend / x), Integral::before(dividend, Binary::Div);
    } floats {
        /// The square root, correctly rounded.
        Sqrt: sqrt, sqrt_into, sqrt_in_place() = (sqrt);
        /// `1 / x`, correctly rounded.
        Recip: recip, recip_into, recip_in_place() = (|x| 1.0 / x);
        /// `1 / sqrt(x)`.
        Rsqrt: rsqrt, rsqrt_into, rsqrt_in_place() = (long |x| 1.0 / sqrt(x));
        /// The largest whole number that is not above `x`.
        Floor: floor, floor_into, floor_in_place() = (math::floor);
        /// The smallest whole number that is not below `x`.
        Ceil: ceil, ceil_into, ceil_in_place() = (math::ceil);
        /// The nearest whole number; of two, the even one.
        Round: round, round_into, round_in_place() = (math::round);
        /// `e^x`.
        Exp: exp, exp_into, exp_in_place() = (math::exp);
        /// The natural logarithm.
        Log: log, log_into, log_in_place() = (math::log);
        /// `x^exponent`.
        PowScalar: pow_scalar, pow_scalar_into, pow_scalar_in_place(exponent) = (long |x| math::pow(x, exponent));
        /// The sine of an angle in radians, however large.
        Sin: sin, sin_into, sin_in_place() = (all math::sin_each);
        /// The cosine of an angle in radians, however large.
        Cos: cos, cos_into, cos_in_place() = (all math::cos_each);
        /// The hyperbolic tangent.
        Tanh: tanh, tanh_into, tanh_in_place() = (math::tanh);
        /// The error function.
        Erf: erf, erf_into, erf_in_place() = (long math::erf);
        /// `1 / (1 + e^-x)`.
        Sigmoid: sigmoid, sigmoid_into, sigmoid_in_place() = (math::sigmoid);
        /// `max(x, 0)`; NaN stays NaN.
        Relu: relu, relu_into, relu_in_place() = (math::relu);
        /// `x` where it is positive, else `x * slope`.
        LeakyRelu: leaky_relu, leaky_relu_into, leaky_relu_in_place(slope) = (|x| math::leaky_relu(x, slope));
        /// `x` where it is positive, else `alpha * (e^x - 1)`.
        Elu: elu, elu_into, elu_in_place(alpha) = (long |x| math::elu(x, alpha));
        /// `ln(1 + e^x)`.
        Softplus: softplus, softplus_into, softplus_in_place() = (long math::softplus);
        /// `x * Φ(x)`, where Φ is the standard normal distribution function.
        Gelu: gelu, gelu_into, gelu_in_place() = (math::gelu);
        /// `x / 2 * (1 + tanh(sqrt(2 / π) * (x + 0.044715 * x^3)))`, which approximates GELU.
        GeluTanh: gelu_tanh, gelu_tanh_into, gelu_tanh_in_place() = (math::gelu_tanh);
        /// `x * sigmoid(x)`.
        Silu: silu, silu_into, silu_in_place() = (math::silu);
    } } };
}

/// Calls `$declare!` with the binary operations: the variant, its three methods and its function in
/// f32. Those of all `numbers` also have one in i64.
#[macro_export]
macro_rules! binary_operations {
    ($declare:ident) => {
        $declare! { numbers {
            /// `lhs + rhs`.
            Add: add, add_into, add_in_place = |a, b| a + b, i64::wrapping_add;
            /// `lhs - rhs`.
            Sub: sub, sub_into, sub_in_place = |a, b| a - b, i64::wrapping_sub;
            /// `lhs * rhs`.
            Mul: mul, mul_into, mul_in_place = |a, b| a * b, i64::wrapping_mul;
            /// `lhs / rhs`: for floats correctly rounded; for integers toward zero, and 0 where `rhs` is.
            Div: div, div_into, div_in_place = |a, b| a / b, quotient;
            /// The larger of each pair, or NaN if either is NaN.
            Maximum: maximum, maximum_into, maximum_in_place = max_nan, i64::max;
            /// The smaller of each pair, or NaN if either is NaN.
            Minimum: minimum, minimum_into, minimum_in_place = min_nan, i64::min;
        } floats {
            /// `lhs^rhs`.
            Pow: pow, pow_into, pow_in_place = math::pow;
            /// The angle of the point (`rhs`, `lhs`), from -π to π.
            Atan2: atan2, atan2_into, atan2_in_place = math::atan2;
        } }
    };
}

macro_rules! declare_unary {
    (@apply $values:ident, all $function:path) => { $function($values) };
    (@apply $values:ident, long $function:expr) => { in_turns($values, &[0.0; N], |x, _| ($function)(x)) };
    (@apply $values:ident, $function:expr) => { math::each($values, $function) };
    (numbers { $($numbers:tt)* } floats { $($floats:tt)* }) => { declare_unary!($($numbers)* $($floats)*); };
    ($($(#[$doc:meta])* $variant:ident: $name:ident, $into:ident, $in_place:ident($($parameter:ident),*)
        = ($($function:tt)*) $(, $integral:expr)?;)*) => {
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
                #[allow(clippy::redundant_closure_call, reason = "the table holds closures")]
                match *self {
                    $(Self::$variant { $($parameter),* } => declare_unary!(@apply values, $($function)*),)*
                }
            }
        }
    };
}
unary_operations!(declare_unary);

macro_rules! declare_binary {
    // The operations that only floats have are long.
    (@apply $lhs:ident, $rhs:ident, $function:expr) => { in_turns($lhs, $rhs, $function) };
    (@apply $lhs:ident, $rhs:ident, $function:expr, $integral:expr) => { each_pair($lhs, $rhs, $function) };
    (numbers { $($numbers:tt)* } floats { $($floats:tt)* }) => { declare_binary!($($numbers)* $($floats)*); };
    ($($(#[$doc:meta])* $variant:ident: $name:ident, $into:ident, $in_place:ident
        = $function:expr $(, $integral:expr)?;)*) => {
        /// An operation on two values.
        #[repr(u8)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
                    $(Self::$variant => declare_binary!(@apply lhs, rhs, $function $(, $integral)?),)*
                }
            }

            /// The same for integers, if they have the operation.
            #[inline(always)]
            pub fn apply_to_integers<const N: usize>(self, lhs: &mut [i64; N], rhs: &[i64; N]) {
                match self {
                    $(Self::$variant => { $(each_pair(lhs, rhs, $integral))? })*
                }
            }
        }
    };
}
binary_operations!(declare_binary);

/// `a / b` toward zero, wrapping; 0 where `b` is.
#[inline(always)]
pub(super) fn quotient(a: i64, b: i64) -> i64 {
    if b == 0 { 0 } else { a.wrapping_div(b) }
}

/// 1 or 0.
#[inline(always)]
pub(super) fn truth(holds: bool) -> f32 {
    if holds { 1.0 } else { 0.0 }
}

#[inline(always)]
pub(super) fn each_pair<V: Copy, const N: usize>(
    lhs: &mut [V; N],
    rhs: &[V; N],
    f: impl Fn(V, V) -> V,
) {
    for i in 0..N {
        lhs[i] = f(lhs[i], rhs[i]);
    }
}

/// [`each_pair`] for a long function, whose copy for every lane would swell a kernel that all the
/// operations share. Registers cannot be indexed, so the lanes come round to the front, two at a time.
#[inline(always)]
fn in_turns<const N: usize>(lhs: &mut [f32; N], rhs: &[f32; N], f: impl Fn(f32, f32) -> f32) {
    const MOST_IN_REGISTERS: usize = 16;
    if N > MOST_IN_REGISTERS || N % 2 == 1 {
        return each_pair(lhs, rhs, f);
    }
    let mut rhs = *rhs;
    for _ in rolled(0..N as u32 / 2) {
        let (results, used) = ([f(lhs[0], rhs[0]), f(lhs[1], rhs[1])], [rhs[0], rhs[1]]);
        for i in 2..N {
            (lhs[i - 2], rhs[i - 2]) = (lhs[i], rhs[i]);
        }
        [lhs[N - 2], lhs[N - 1]] = results;
        // Left out, LLVM would peel turns off the loop until `rhs` stood still.
        [rhs[N - 2], rhs[N - 1]] = used;
    }
}

/// `array::map`, in a form that stays in registers.
#[inline(always)]
pub(super) fn mapped<A: Copy, B: Element, const N: usize>(
    from: &[A; N],
    f: impl Fn(A) -> B,
) -> [B; N] {
    let mut to = [B::default(); N];
    for i in 0..N {
        to[i] = f(from[i]);
    }
    to
}

/// Converts to any element type: to floats by rounding to nearest even, to integers as `as` does.
#[inline(always)]
pub fn convert<U: Element, const N: usize>(values: [f32; N]) -> [U; N] {
    match U::DTYPE.element_type() {
        ElementType::F16 => bytemuck::cast(f16::narrow(values)),
        ElementType::BF16 => bytemuck::cast(bf16::narrow(values)),
        ElementType::I32 => bytemuck::cast(mapped(&values, |x| x as i32)),
        ElementType::I64 => bytemuck::cast(mapped(&values, |x| x as i64)),
        ElementType::U8 => bytemuck::cast(mapped(&values, |x| x as u8)),
        ElementType::Bool => bytemuck::cast(mapped(&values, |x| Bool::from(x != 0.0))),
        ElementType::F32 => bytemuck::cast(values),
    }
}
