//! Single elements without their type.

use warpsmith_device::{DType, Element};

/// The bytes of `value`, as the first of a little-endian word.
pub(crate) fn bits_of<T: Element>(value: T) -> u64 {
    let mut bytes = [0; 8];
    bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
    u64::from_le_bytes(bytes)
}

/// A constant beside a tensor, in the type that the tensor's arithmetic is done in.
#[derive(Clone, Copy)]
pub(crate) enum Scalar {
    Real(f32),
    Whole(i64),
}

impl Scalar {
    /// `value` is of a [`Number::Scalar`](crate::Number::Scalar) type.
    pub fn of<S: Element>(value: S) -> Self {
        let bits = bits_of(value);
        match S::DTYPE {
            DType::F32 => Self::Real(f32::from_bits(bits as u32)),
            DType::I32 => Self::Whole((bits as i32).into()),
            DType::I64 | DType::U8 => Self::Whole(bits as i64),
            other => unreachable!("no type has {other} for its scalars"),
        }
    }

    pub fn real(self) -> f32 {
        match self {
            Self::Real(value) => value,
            Self::Whole(value) => value as f32,
        }
    }

    pub fn whole(self) -> i64 {
        match self {
            Self::Real(value) => value as i64,
            Self::Whole(value) => value,
        }
    }
}
