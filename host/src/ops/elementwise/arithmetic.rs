//! The methods of the unary and binary operations, three for each entry of the kernels' tables.

use warpsmith_device::Float;
use warpsmith_kernels::elementwise::{Binary, Unary};
use warpsmith_kernels::{binary_operations, unary_operations};

use super::{Call, Input};
use crate::problem::elementwise::Operation;
use crate::{Destination, Result, Tensor, TensorMut};

pub(super) fn unary<'a>(op: Unary, inputs: &'a [&'a dyn Input]) -> Call<'a> {
    Call { name: op.name(), operation: Operation::Unary(op), inputs }
}

pub(super) fn binary<'a>(op: Binary, inputs: &'a [&'a dyn Input]) -> Call<'a> {
    Call { name: op.name(), operation: Operation::Binary(op), inputs }
}

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $variant:ident: $name:ident, $into:ident, $in_place:ident($($parameter:ident),*)
        = $function:tt;)*) => {
        /// # Unary operations
        ///
        /// Each is computed in f32 and rounded once. It comes in three forms: for a new tensor, into
        /// the caller's memory, and in place.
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
        impl<T: Float> Tensor<T> {$(
            $(#[$doc])*
            pub fn $name(&self $(, $parameter: f32)*) -> Result<Self> {
                unary(Unary::$variant { $($parameter),* }, &[self]).run()
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") into `out`, of the same shape.")]
            pub fn $into(&self $(, $parameter: f32)*, out: &mut impl Destination<T>) -> Result<()> {
                unary(Unary::$variant { $($parameter),* }, &[self]).run_into(out)
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") in place.")]
            pub fn $in_place(&mut self $(, $parameter: f32)*) -> Result<()> {
                unary(Unary::$variant { $($parameter),* }, &[]).update(self)
            }
        )*}

        impl<T: Float> TensorMut<'_, T> {$(
            #[doc = concat!("[`Tensor::", stringify!($name), "`] in place.")]
            pub fn $in_place(&mut self $(, $parameter: f32)*) -> Result<()> {
                unary(Unary::$variant { $($parameter),* }, &[]).update(self)
            }
        )*}
    };
}
unary_operations!(unary_methods);

macro_rules! binary_methods {
    ($($(#[$doc:meta])* $variant:ident: $name:ident, $into:ident, $in_place:ident = $function:expr;)*) => {
        /// # Binary operations
        ///
        /// Both sides broadcast, by NumPy's rules. The operators `+ - * /` call these methods; they
        /// take owned or borrowed tensors, an `f32` on either side, or a [`Result`] beside a tensor.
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
        impl<T: Float> Tensor<T> {$(
            $(#[$doc])*
            pub fn $name(&self, rhs: &Self) -> Result<Self> {
                binary(Binary::$variant, &[self, rhs]).run()
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") into `out`, of the result's shape.")]
            pub fn $into(&self, rhs: &Self, out: &mut impl Destination<T>) -> Result<()> {
                binary(Binary::$variant, &[self, rhs]).run_into(out)
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") in place; only `rhs` broadcasts.")]
            pub fn $in_place(&mut self, rhs: &Self) -> Result<()> {
                binary(Binary::$variant, &[rhs]).update(self)
            }
        )*}

        impl<T: Float> TensorMut<'_, T> {$(
            #[doc = concat!("[`Tensor::", stringify!($name), "`] in place; only `rhs` broadcasts.")]
            pub fn $in_place(&mut self, rhs: &Tensor<T>) -> Result<()> {
                binary(Binary::$variant, &[rhs]).update(self)
            }
        )*}
    };
}
binary_operations!(binary_methods);
