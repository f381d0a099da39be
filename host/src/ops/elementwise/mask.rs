//! Masks: making them by comparison, combining them, and choosing by them.

use warpsmith_device::{Bool, Element, Float};
use warpsmith_kernels::comparisons;
use warpsmith_kernels::elementwise::{
    Binary, Combine, Comparison, Constant, Integral, IntegralPair, Pair, Program, Sides, Source,
    Step,
};

use super::{Call, Input};
use crate::problem::elementwise::Operation;
use crate::tensor::{Scalar, bits_of};
use crate::{Result, Tensor, TensorMut};

/// What a tensor of `T` is compared with: a reference to another, or a constant. Beside floats that
/// is an `f32`, which is not rounded to `T`.
pub trait Comparand<T>: sealed::Comparand<T> {}

impl<T, C: sealed::Comparand<T>> Comparand<T> for C {}

mod sealed {
    use super::{Bool, Comparison, Result, Tensor};

    pub trait Comparand<T> {
        fn right_of(
            self,
            lhs: &Tensor<T>,
            name: &'static str,
            op: Comparison,
        ) -> Result<Tensor<Bool>>;
    }
}

impl<T: Element> sealed::Comparand<T> for &Tensor<T> {
    fn right_of(self, lhs: &Tensor<T>, name: &'static str, op: Comparison) -> Result<Tensor<Bool>> {
        compare(name, op, T::DTYPE.float_type().is_some(), &[lhs, self], None)
    }
}

macro_rules! constants {
    ($([$($generics:tt)*] $T:ty: $Constant:ty;)*) => {$(
        impl<$($generics)*> sealed::Comparand<$T> for $Constant {
            fn right_of(self, lhs: &Tensor<$T>, name: &'static str, op: Comparison) -> Result<Tensor<Bool>> {
                compare(name, op, lhs.dtype().float_type().is_some(), &[lhs], Some(Scalar::of(self)))
            }
        }
    )*};
}
constants!([T: Float] T: f32; [] i32: i32; [] i64: i64; [] u8: u8;);

fn compare(
    name: &'static str,
    op: Comparison,
    are_floats: bool,
    inputs: &[&dyn Input],
    constant: Option<Scalar>,
) -> Result<Tensor<Bool>> {
    if !are_floats {
        let sides =
            constant.map_or(Sides::Inputs, |constant| Sides::ConstantRight(constant.whole()));
        let operation = Operation::Integral(Integral::Pair(IntegralPair::Compare(op), sides));
        return Call { name, operation, inputs }.run();
    }
    let rhs = constant.map_or(Source::Input(1), |constant| Source::Constant(constant.real()));
    let program = Program::of([Step::FIRST, Step::fetch(rhs, Combine::AsRhs(Pair::Compare(op)))]);
    Call { name, operation: Operation::Fused(&program), inputs }.run()
}

macro_rules! comparison_methods {
    ($($(#[$doc:meta])* $name:ident = $op:ident;)*) => {
        /// # Comparisons
        ///
        /// Both sides broadcast. The result is a mask, which the operators `& | ^ !` combine.
        ///
        /// ```
        /// # use warpsmith::{Device, Tensor};
        /// let x = Tensor::from_slice(&Device::best()?, &[-2.0f32, 0.5, 3.0], [3])?;
        /// let inside = (x.gt(0.0)? & x.lt(&x.sqr()?))?;
        /// assert_eq!(inside.to_vec()?, [false, false, true]);
        /// assert_eq!(inside.where_cond(&x, &x.neg()?)?.to_vec()?, [2.0, -0.5, 3.0]);
        /// # Ok::<(), warpsmith::Error>(())
        /// ```
        impl<T: Element> Tensor<T> {$(
            $(#[$doc])*
            pub fn $name(&self, rhs: impl Comparand<T>) -> Result<Tensor<Bool>> {
                rhs.right_of(self, stringify!($name), Comparison::$op)
            }
        )*}
    };
}
comparisons!(comparison_methods);

impl<T: Float> Tensor<T> {
    /// Where an element is NaN.
    pub fn isnan(&self) -> Result<Tensor<Bool>> {
        sealed::Comparand::right_of(0.0, self, "isnan", Comparison::UNORDERED)
    }
}

/// # Masks
///
/// All the tensors of a call broadcast together.
impl Tensor<Bool> {
    /// Where both are true.
    pub fn logical_and(&self, rhs: &Self) -> Result<Self> {
        self.logic("logical_and", Binary::Minimum, rhs)
    }

    /// Where either is true.
    pub fn logical_or(&self, rhs: &Self) -> Result<Self> {
        self.logic("logical_or", Binary::Maximum, rhs)
    }

    /// Where just one is true.
    pub fn logical_xor(&self, rhs: &Self) -> Result<Self> {
        self.logic("logical_xor", Binary::Sub, rhs)
    }

    /// Where it is false.
    pub fn logical_not(&self) -> Result<Self> {
        compare("logical_not", Comparison::EQ, false, &[self], Some(Scalar::Whole(0)))
    }

    /// `if_true` where this mask is true, and else `if_false`: PyTorch's `where`. Every bit is kept.
    pub fn where_cond<T: Element>(
        &self,
        if_true: &Tensor<T>,
        if_false: &Tensor<T>,
    ) -> Result<Tensor<T>> {
        const OP: &str = "where_cond";
        self.device().ensure_same(OP, if_false.device())?;
        let on_our_stream = if_false.to_device(self.device())?;
        let operation = Operation::Choose(Constant::None);
        Call { name: OP, operation, inputs: &[&on_our_stream, self, if_true] }.run()
    }

    /// Where `op` of the two, as 0 and 1, is not 0.
    fn logic(&self, name: &'static str, op: Binary, rhs: &Self) -> Result<Self> {
        let operation =
            Operation::Integral(Integral::Pair(IntegralPair::Arithmetic(op), Sides::Inputs));
        Call { name, operation, inputs: &[self, rhs] }.run()
    }
}

impl<T: Element> Tensor<T> {
    /// This tensor with `value` wherever `mask` is true. Both broadcast.
    pub fn masked_fill(&self, mask: &Tensor<Bool>, value: T) -> Result<Self> {
        masked_fill(value, &[self, mask]).run()
    }

    /// [`masked_fill`](Self::masked_fill) in place; only `mask` broadcasts.
    pub fn masked_fill_in_place(&mut self, mask: &Tensor<Bool>, value: T) -> Result<()> {
        masked_fill(value, &[mask]).update(self)
    }
}

impl<T: Element> TensorMut<'_, T> {
    /// [`Tensor::masked_fill`] in place; only `mask` broadcasts.
    pub fn masked_fill_in_place(&mut self, mask: &Tensor<Bool>, value: T) -> Result<()> {
        masked_fill(value, &[mask]).update(self)
    }
}

fn masked_fill<'a, T: Element>(value: T, inputs: &'a [&'a dyn Input]) -> Call<'a> {
    Call {
        name: "masked_fill",
        operation: Operation::Choose(Constant::Bits(bits_of(value))),
        inputs,
    }
}
