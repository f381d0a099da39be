//! The methods of the unary and binary operations, three for each entry of the kernels' tables.

use warpsmith_device::{Element, Float, Integer, Number};
use warpsmith_kernels::elementwise::{Binary, Integral, IntegralPair, Sides, Unary};
use warpsmith_kernels::{binary_operations, unary_operations};

use super::{Call, Input};
use crate::problem::elementwise::Operation;
use crate::tensor::Scalar;
use crate::{Destination, Result, Tensor, TensorMut};

/// `op` on floats, or `integral` on integers.
fn unary<'a, T: Element>(
    op: Unary,
    integral: Option<Integral>,
    inputs: &'a [&'a dyn Input],
) -> Call<'a> {
    let integral = integral.filter(|_| T::DTYPE.float_type().is_none());
    Call {
        name: op.name(),
        operation: integral.map_or(Operation::Unary(op), Operation::Integral),
        inputs,
    }
}

fn binary<'a, T: Element>(op: Binary, inputs: &'a [&'a dyn Input]) -> Call<'a> {
    let operation = match T::DTYPE.float_type() {
        Some(_) => Operation::Binary(op),
        None => Operation::Integral(Integral::Pair(IntegralPair::Arithmetic(op), Sides::Inputs)),
    };
    Call { name: op.name(), operation, inputs }
}

macro_rules! unary_methods {
    (@call $variant:ident($($parameter:ident),*), $inputs:expr) => {
        unary::<T>(Unary::$variant { $($parameter),* }, None, $inputs)
    };
    (@call $variant:ident($($parameter:ident),*), $inputs:expr, $integral:expr) => {
        unary::<T>(
            Unary::$variant { $($parameter: Scalar::of($parameter).real()),* },
            {
                $(let $parameter = Scalar::of($parameter).whole();)*
                Some($integral)
            },
            $inputs,
        )
    };
    (numbers $numbers:tt floats $floats:tt) => {
        unary_methods! {
            /// # Unary operations
            ///
            /// Floats are computed in f32 and rounded once, and integers wrap around. Each operation comes
            /// in three forms: for a new tensor, into the caller's memory, and in place.
            ///
            /// ```
            /// # use warpsmith::{Device, Tensor};
            /// let x = Tensor::from_slice(&Device::best()?, &[-4.0f32, 9.0], [2])?;
            /// let mut y = x.abs()?;
            /// y.sqrt_in_place()?;
            /// x.narrow(0, 0, 1)?.scale_into(0.25, &mut y.narrow_mut(0, 0, 1)?)?;
            /// assert_eq!(y.to_vec()?, [-1.0, 3.0]);
            /// # Ok::<(), warpsmith::Error>(())
            /// ```
            Number, T::Scalar, $numbers
        }
        unary_methods! {
            /// # Unary operations on floats
            Float, f32, $floats
        }
    };
    ($(#[$heading:meta])* $Kind:ident, $Scalar:ty, {
        $($(#[$doc:meta])* $variant:ident: $name:ident, $into:ident, $in_place:ident($($parameter:ident),*)
        = $function:tt $(, $integral:expr)?;)*
    }) => {
        $(#[$heading])*
        impl<T: $Kind> Tensor<T> {$(
            $(#[$doc])*
            pub fn $name(&self $(, $parameter: $Scalar)*) -> Result<Self> {
                unary_methods!(@call $variant($($parameter),*), &[self] $(, $integral)?).run()
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") into `out`, of the same shape.")]
            pub fn $into(&self $(, $parameter: $Scalar)*, out: &mut impl Destination<T>) -> Result<()> {
                unary_methods!(@call $variant($($parameter),*), &[self] $(, $integral)?).run_into(out)
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") in place.")]
            pub fn $in_place(&mut self $(, $parameter: $Scalar)*) -> Result<()> {
                unary_methods!(@call $variant($($parameter),*), &[] $(, $integral)?).update(self)
            }
        )*}

        impl<T: $Kind> TensorMut<'_, T> {$(
            #[doc = concat!("[`Tensor::", stringify!($name), "`] in place.")]
            pub fn $in_place(&mut self $(, $parameter: $Scalar)*) -> Result<()> {
                unary_methods!(@call $variant($($parameter),*), &[] $(, $integral)?).update(self)
            }
        )*}
    };
}
unary_operations!(unary_methods);

macro_rules! binary_methods {
    (numbers $numbers:tt floats $floats:tt) => {
        binary_methods! {
            /// # Binary operations
            ///
            /// Both sides broadcast, by NumPy's rules. The operators `+ - * /` call these methods; they
            /// take owned or borrowed tensors, a scalar on either side, or a [`Result`] beside a tensor.
            ///
            /// ```
            /// # use warpsmith::{Device, Tensor};
            /// let device = Device::best()?;
            /// let column = Tensor::from_slice(&device, &[1.0f32, 2.0], [2, 1])?;
            /// let row = Tensor::from_slice(&device, &[10.0, 20.0], [2])?;
            /// let y = (&column * &row + (1.0 - &column)?)?;
            /// assert_eq!(y.to_vec()?, [10.0, 20.0, 19.0, 39.0]);
            /// # Ok::<(), warpsmith::Error>(())
            /// ```
            ///
            /// Types are never promoted. With a cast this compiles:
            ///
            /// ```
            /// # use warpsmith::{Result, Tensor, bf16};
            /// fn add(x: &Tensor<bf16>, y: &Tensor<f32>) -> Result<Tensor<f32>> {
            ///     x.cast::<f32>()? + y
            /// }
            /// ```
            ///
            /// and without it, it does not:
            ///
            /// ```compile_fail,E0277
            /// # use warpsmith::{Result, Tensor, bf16};
            /// fn add(x: &Tensor<bf16>, y: &Tensor<f32>) {
            ///     let _ = x + y;
            /// }
            /// ```
            Number, $numbers
        }
        binary_methods! {
            /// # Binary operations on floats
            Float, $floats
        }
    };
    ($(#[$heading:meta])* $Kind:ident, {
        $($(#[$doc:meta])* $variant:ident: $name:ident, $into:ident, $in_place:ident = $($function:expr),+;)*
    }) => {
        $(#[$heading])*
        impl<T: $Kind> Tensor<T> {$(
            $(#[$doc])*
            pub fn $name(&self, rhs: &Self) -> Result<Self> {
                binary::<T>(Binary::$variant, &[self, rhs]).run()
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") into `out`, of the result's shape.")]
            pub fn $into(&self, rhs: &Self, out: &mut impl Destination<T>) -> Result<()> {
                binary::<T>(Binary::$variant, &[self, rhs]).run_into(out)
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") in place; only `rhs` broadcasts.")]
            pub fn $in_place(&mut self, rhs: &Self) -> Result<()> {
                binary::<T>(Binary::$variant, &[rhs]).update(self)
            }
        )*}

        impl<T: $Kind> TensorMut<'_, T> {$(
            #[doc = concat!("[`Tensor::", stringify!($name), "`] in place; only `rhs` broadcasts.")]
            pub fn $in_place(&mut self, rhs: &Tensor<T>) -> Result<()> {
                binary::<T>(Binary::$variant, &[rhs]).update(self)
            }
        )*}
    };
}
binary_operations!(binary_methods);

/// # Remainders
///
/// ```
/// # use warpsmith::{Device, Tensor};
/// let x = Tensor::<i64>::from_slice(&Device::best()?, &[7, -7], [2])?;
/// assert_eq!(((&x / 4)?.to_vec()?, (&x % 4)?.to_vec()?), (vec![1, -1], vec![3, -3]));
/// # Ok::<(), warpsmith::Error>(())
/// ```
impl<T: Integer> Tensor<T> {
    /// What [`div`](Self::div) leaves over, as with Rust's `%`: it has the sign of `self`, and is
    /// `self` where `rhs` is 0.
    pub fn rem(&self, rhs: &Self) -> Result<Self> {
        remainder(Sides::Inputs, &[self, rhs]).run()
    }

    /// [`rem`](Self::rem) by a constant.
    pub fn rem_scalar(&self, divisor: T) -> Result<Self> {
        remainder(Sides::ConstantRight(divisor.into()), &[self]).run()
    }
}

fn remainder<'a>(sides: Sides, inputs: &'a [&'a dyn Input]) -> Call<'a> {
    Call {
        name: "rem",
        operation: Operation::Integral(Integral::Pair(IntegralPair::Remainder, sides)),
        inputs,
    }
}
