//! Stored numbers of any type and byte order, to elements, with at most one rounding.

use std::cmp::Ordering;

use bytemuck::{Pod, cast_slice_mut};
use warpsmith_device::dispatch::ElementType;
use warpsmith_device::{Bool, DType, Float, bf16, f16};

/// A type of number that a file can hold and we can read.
#[derive(Clone, Copy, Debug)]
pub(super) struct Format {
    pub name: &'static str,
    pub size: usize,
    /// Reads one number from the low bytes of a little-endian word.
    read: fn(u64) -> Number,
}

enum Number {
    Integer(i128),
    Real(f64),
}

impl Format {
    /// The format with this Rust name, such as `u8` or `bf16`.
    pub fn named(name: &str) -> Option<Self> {
        use Number::{Integer, Real};
        let format = |name, size, read| Self { name, size, read };
        [
            format("bool", 1, |bits| Integer((bits != 0).into())),
            format("u8", 1, |bits| Integer(bits.into())),
            format("u16", 2, |bits| Integer(bits.into())),
            format("u32", 4, |bits| Integer(bits.into())),
            format("u64", 8, |bits| Integer(bits.into())),
            format("i8", 1, |bits| Integer((bits as i8).into())),
            format("i16", 2, |bits| Integer((bits as i16).into())),
            format("i32", 4, |bits| Integer((bits as i32).into())),
            format("i64", 8, |bits| Integer((bits as i64).into())),
            format("f16", 2, |bits| Real(f16::from_bits(bits as u16).into())),
            format("bf16", 2, |bits| Real(bf16::from_bits(bits as u16).into())),
            format("f32", 4, |bits| Real(f32::from_bits(bits as u32).into())),
            format("f64", 8, |bits| Real(f64::from_bits(bits))),
        ]
        .into_iter()
        .find(|format| format.name == name)
    }

    /// Fills `elements`, the bytes of a slice of `dtype`, from `stored`. Fails with the first
    /// integer that an integer type cannot hold.
    pub fn decode(
        self,
        stored: &[u8],
        big_endian: bool,
        dtype: DType,
        elements: &mut [u8],
    ) -> Result<(), i128> {
        if self.name == dtype.name() {
            elements.copy_from_slice(stored);
            if big_endian {
                elements.chunks_exact_mut(self.size).for_each(<[u8]>::reverse);
            }
            return Ok(());
        }
        let numbers = stored.chunks_exact(self.size).map(|bytes| {
            let push = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
            (self.read)(if big_endian {
                bytes.iter().fold(0, push)
            } else {
                bytes.iter().rfold(0, push)
            })
        });
        match dtype.element_type() {
            ElementType::F32 => fill(elements, numbers, |number| Ok(number.nearest_f32().0)),
            ElementType::F16 => fill(elements, numbers, |number| Ok(number.narrow::<f16>())),
            ElementType::BF16 => fill(elements, numbers, |number| Ok(number.narrow::<bf16>())),
            ElementType::I32 => {
                fill(elements, numbers, |number| number.integer(|real| real as i32))
            }
            ElementType::I64 => {
                fill(elements, numbers, |number| number.integer(|real| real as i64))
            }
            ElementType::U8 => fill(elements, numbers, |number| number.integer(|real| real as u8)),
            ElementType::Bool => fill(elements, numbers, |number| Ok(Bool::from(number.is_true()))),
        }
    }
}

fn fill<T: Pod>(
    elements: &mut [u8],
    numbers: impl Iterator<Item = Number>,
    convert: impl Fn(Number) -> Result<T, i128>,
) -> Result<(), i128> {
    for (element, number) in cast_slice_mut(elements).iter_mut().zip(numbers) {
        *element = convert(number)?;
    }
    Ok(())
}

impl Number {
    /// The nearest f32, and how its magnitude compares with the number's.
    fn nearest_f32(self) -> (f32, Option<Ordering>) {
        match self {
            Self::Integer(n) => (n as f32, (n as f32 as i128).abs().partial_cmp(&n.abs())),
            Self::Real(x) => (x as f32, f64::from(x as f32).abs().partial_cmp(&x.abs())),
        }
    }

    /// Rounds to a 16-bit float as if directly: an inexact f32 is first made odd, so that it cannot
    /// pass for a tie.
    fn narrow<T: Float>(self) -> T {
        let (nearest, magnitude) = self.nearest_f32();
        T::from_f32(f32::from_bits(match magnitude {
            Some(Ordering::Less) => nearest.to_bits() | 1,
            Some(Ordering::Greater) => (nearest.to_bits() - 1) | 1,
            _ => nearest.to_bits(),
        }))
    }

    fn is_true(&self) -> bool {
        match *self {
            Self::Integer(n) => n != 0,
            Self::Real(x) => x != 0.0,
        }
    }

    fn integer<T: TryFrom<i128>>(self, truncate: fn(f64) -> T) -> Result<T, i128> {
        match self {
            Self::Integer(n) => n.try_into().map_err(|_| n),
            Self::Real(x) => Ok(truncate(x)),
        }
    }
}
