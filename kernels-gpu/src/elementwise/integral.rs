//! Elementwise operations on integers and masks. All are computed in i64, and then wrap into the
//! result's type, so one kernel serves every type.

use warpsmith_device::dispatch::ElementType;
use warpsmith_device::{Bool, Element, bf16, f16};

use super::operations::{each_pair, mapped, quotient};
use super::{Binary, Comparison};
use crate::math::integer_to_float;

/// An operation on two integers.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntegralPair {
    /// One that floats have too.
    Arithmetic(Binary),
    /// What [`Binary::Div`] leaves over.
    Remainder,
    /// 1 where it holds, else 0.
    Compare(Comparison),
}

/// Where the two sides of an [`IntegralPair`] come from.
#[repr(u64)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sides {
    /// The two inputs.
    Inputs,
    /// The input, and this.
    ConstantRight(i64),
    /// This, and the input.
    ConstantLeft(i64),
}

/// An operation on one or two tensors of integers.
#[repr(u64)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integral {
    /// `|x|`.
    Abs,
    /// `x * x`.
    Sqr,
    /// `min(max(x, .0), .1)`.
    Clamp(i64, i64),
    /// An operation on two values.
    Pair(IntegralPair, Sides),
}

impl Integral {
    /// `x`.
    pub const IDENTITY: Self = Self::Clamp(i64::MIN, i64::MAX);

    /// `op(x, constant)`.
    pub const fn after(op: Binary, constant: i64) -> Self {
        Self::Pair(IntegralPair::Arithmetic(op), Sides::ConstantRight(constant))
    }

    /// `op(constant, x)`.
    pub const fn before(constant: i64, op: Binary) -> Self {
        Self::Pair(IntegralPair::Arithmetic(op), Sides::ConstantLeft(constant))
    }

    /// Applies it to the values of the inputs, which `input` reads.
    #[inline(always)]
    pub fn apply<const N: usize>(&self, input: impl Fn(u32) -> [i64; N]) -> [i64; N] {
        let x = input(0);
        let (op, mut lhs, rhs) = match *self {
            Self::Abs => return mapped(&x, i64::wrapping_abs),
            Self::Sqr => (IntegralPair::Arithmetic(Binary::Mul), x, x),
            Self::Clamp(min, max) => return mapped(&x, |x| x.max(min).min(max)),
            Self::Pair(op, Sides::Inputs) => (op, x, input(1)),
            Self::Pair(op, Sides::ConstantRight(constant)) => (op, x, [constant; N]),
            Self::Pair(op, Sides::ConstantLeft(constant)) => (op, [constant; N], x),
        };
        match op {
            IntegralPair::Arithmetic(op) => op.apply_to_integers(&mut lhs, &rhs),
            IntegralPair::Remainder => {
                each_pair(&mut lhs, &rhs, |a, b| a.wrapping_sub(quotient(a, b).wrapping_mul(b)));
            }
            IntegralPair::Compare(op) => each_pair(&mut lhs, &rhs, |a, b| op.holds(a, b).into()),
        }
        lhs
    }
}

/// The values of bytes that are u8 or else, as 0 and 1, [`Bool`].
#[inline(always)]
pub fn widen_bytes<const N: usize>(bytes: &[u8; N], are_bool: bool) -> [i64; N] {
    let largest = if are_bool { 1 } else { u8::MAX };
    mapped(bytes, |byte| byte.min(largest).into())
}

/// Converts to any element type: to floats by rounding once, to integers by wrapping.
#[inline(always)]
pub fn convert_integers<U: Element, const N: usize>(values: &[i64; N]) -> [U; N] {
    match U::DTYPE.element_type() {
        ElementType::F32 => bytemuck::cast(mapped(values, integer_to_float::<f32>)),
        ElementType::F16 => bytemuck::cast(mapped(values, integer_to_float::<f16>)),
        ElementType::BF16 => bytemuck::cast(mapped(values, integer_to_float::<bf16>)),
        ElementType::I32 => bytemuck::cast(mapped(values, |n| n as i32)),
        ElementType::I64 => bytemuck::cast(*values),
        ElementType::U8 => bytemuck::cast(mapped(values, |n| n as u8)),
        ElementType::Bool => bytemuck::cast(mapped(values, |n| Bool::from(n != 0))),
    }
}
