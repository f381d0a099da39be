//! `+ - * /` and unary minus. Each gives a [`Result`], and takes one beside a tensor.

use std::ops::{Add, Div, Mul, Neg, Sub};

use warpsmith_device::Float;
use warpsmith_kernels::elementwise::{Binary, Unary};

use super::arithmetic::unary;
use crate::{Result, Tensor};

/// `op(x, scalar)` as an operation on `x`.
pub(crate) fn scalar_on_the_right(op: Binary, scalar: f32) -> Unary {
    match op {
        Binary::Add => Unary::AddScalar { term: scalar },
        Binary::Sub => Unary::AddScalar { term: -scalar },
        Binary::Mul => Unary::Scale { factor: scalar },
        Binary::Div => Unary::DivScalar { divisor: scalar },
        Binary::Maximum => Unary::Clamp { min: scalar, max: f32::INFINITY },
        Binary::Minimum => Unary::Clamp { min: f32::NEG_INFINITY, max: scalar },
    }
}

/// `op(scalar, x)` as an operation on `x`.
pub(crate) fn scalar_on_the_left(op: Binary, scalar: f32) -> Unary {
    match op {
        Binary::Sub => Unary::RsubScalar { minuend: scalar },
        Binary::Div => Unary::RdivScalar { dividend: scalar },
        Binary::Add | Binary::Mul | Binary::Maximum | Binary::Minimum => {
            scalar_on_the_right(op, scalar)
        }
    }
}

macro_rules! operator {
    ($Trait:ident, $method:ident, |$lhs:ident: $Lhs:ty, $rhs:ident: $Rhs:ty| $body:expr) => {
        impl<T: Float> $Trait<$Rhs> for $Lhs {
            type Output = Result<Tensor<T>>;

            fn $method(self, $rhs: $Rhs) -> Self::Output {
                let $lhs = self;
                $body
            }
        }
    };
}

macro_rules! operators {
    ($($Trait:ident, $method:ident;)*) => {$(
        operators!(@with Tensor<T>, $Trait, $method);
        operators!(@with &Tensor<T>, $Trait, $method);
    )*};
    (@with $Tensor:ty, $Trait:ident, $method:ident) => {
        operator!($Trait, $method, |a: $Tensor, b: Tensor<T>| Tensor::$method(&a, &b));
        operator!($Trait, $method, |a: $Tensor, b: &Tensor<T>| Tensor::$method(&a, b));
        operator!($Trait, $method, |a: $Tensor, b: Result<Tensor<T>>| Tensor::$method(&a, &b?));
        operator!($Trait, $method, |a: Result<Tensor<T>>, b: $Tensor| Tensor::$method(&a?, &b));
        operator!($Trait, $method, |a: $Tensor, b: f32| {
            apply(scalar_on_the_right(Binary::$Trait, b), &a)
        });
        operator!($Trait, $method, |a: f32, b: $Tensor| {
            apply(scalar_on_the_left(Binary::$Trait, a), &b)
        });
    };
}

operators! {
    Add, add;
    Sub, sub;
    Mul, mul;
    Div, div;
}

fn apply<T: Float>(op: Unary, x: &Tensor<T>) -> Result<Tensor<T>> {
    unary(op, &[x]).run()
}

impl<T: Float> Neg for Tensor<T> {
    type Output = Result<Tensor<T>>;

    fn neg(self) -> Self::Output {
        -&self
    }
}

impl<T: Float> Neg for &Tensor<T> {
    type Output = Result<Tensor<T>>;

    fn neg(self) -> Self::Output {
        Tensor::neg(self)
    }
}
