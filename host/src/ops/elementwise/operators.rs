//! The operators. Each gives a [`Result`], and takes one beside a tensor.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Sub};

use warpsmith_device::{Bool, Float, Integer, Number};

use crate::{Result, Tensor};

/// One operator, with `T` either generic, within a bound, or named.
macro_rules! operator {
    ([$($generics:tt)*] $T:ty, $Trait:ident, $method:ident, |$lhs:ident: $Lhs:ty, $rhs:ident: $Rhs:ty| $body:expr) => {
        impl<$($generics)*> $Trait<$Rhs> for $Lhs {
            type Output = Result<Tensor<$T>>;

            fn $method(self, $rhs: $Rhs) -> Self::Output {
                let $lhs = self;
                $body
            }
        }
    };
}

macro_rules! between_tensors {
    ($generics:tt $T:ty: $($Trait:ident, $method:ident = $call:ident;)*) => {$(
        between_tensors!(@with Tensor<$T>, $generics $T, $Trait, $method, $call);
        between_tensors!(@with &Tensor<$T>, $generics $T, $Trait, $method, $call);
    )*};
    (@with $Tensor:ty, $generics:tt $T:ty, $Trait:ident, $method:ident, $call:ident) => {
        operator!($generics $T, $Trait, $method, |a: $Tensor, b: Tensor<$T>| Tensor::$call(&a, &b));
        operator!($generics $T, $Trait, $method, |a: $Tensor, b: &Tensor<$T>| Tensor::$call(&a, b));
        operator!($generics $T, $Trait, $method, |a: $Tensor, b: Result<Tensor<$T>>| Tensor::$call(&a, &b?));
        operator!($generics $T, $Trait, $method, |a: Result<Tensor<$T>>, b: $Tensor| Tensor::$call(&a?, &b));
    };
}

between_tensors!([T: Number] T: Add, add = add; Sub, sub = sub; Mul, mul = mul; Div, div = div;);
between_tensors!([T: Integer] T: Rem, rem = rem;);
between_tensors!([] Bool: BitAnd, bitand = logical_and; BitOr, bitor = logical_or; BitXor, bitxor = logical_xor;);

macro_rules! beside_scalars {
    ($generics:tt $T:ty, $S:ty, $negated:expr) => {
        beside_scalars!(@with Tensor<$T>, $generics $T, $S, $negated);
        beside_scalars!(@with &Tensor<$T>, $generics $T, $S, $negated);
    };
    (@with $Tensor:ty, $generics:tt $T:ty, $S:ty, $negated:expr) => {
        operator!($generics $T, Add, add, |x: $Tensor, s: $S| x.add_scalar(s));
        operator!($generics $T, Sub, sub, |x: $Tensor, s: $S| x.add_scalar($negated(s)));
        operator!($generics $T, Mul, mul, |x: $Tensor, s: $S| x.scale(s));
        operator!($generics $T, Div, div, |x: $Tensor, s: $S| x.div_scalar(s));
        operator!($generics $T, Add, add, |s: $S, x: $Tensor| x.add_scalar(s));
        operator!($generics $T, Sub, sub, |s: $S, x: $Tensor| x.rsub_scalar(s));
        operator!($generics $T, Mul, mul, |s: $S, x: $Tensor| x.scale(s));
        operator!($generics $T, Div, div, |s: $S, x: $Tensor| x.rdiv_scalar(s));
    };
}

macro_rules! beside_integers {
    ($($T:ty),*) => {$(
        beside_scalars!([] $T, $T, <$T>::wrapping_neg);
        operator!([] $T, Rem, rem, |x: Tensor<$T>, s: $T| x.rem_scalar(s));
        operator!([] $T, Rem, rem, |x: &Tensor<$T>, s: $T| x.rem_scalar(s));
    )*};
}

beside_scalars!([T: Float] T, f32, f32::neg);
beside_integers!(i32, i64, u8);

macro_rules! prefix {
    ([$($generics:tt)*] $T:ty, $Trait:ident, $method:ident = $call:ident) => {
        impl<$($generics)*> $Trait for Tensor<$T> {
            type Output = Result<Tensor<$T>>;

            fn $method(self) -> Self::Output {
                Tensor::$call(&self)
            }
        }

        impl<$($generics)*> $Trait for &Tensor<$T> {
            type Output = Result<Tensor<$T>>;

            fn $method(self) -> Self::Output {
                Tensor::$call(self)
            }
        }
    };
}

prefix!([T: Number] T, Neg, neg = neg);
prefix!([] Bool, Not, not = logical_not);
