//! The types that tensors hold, and conversions to and from f32.

use bytemuck::Pod;
use core::fmt;
use half::{bf16, f16};

use crate::Bool;
use crate::dispatch::FloatType;

/// An element type as a value, for choices made at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum DType {
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// bfloat16: the range of f32 with 8 bits of precision.
    BF16,
    /// A 32-bit signed integer.
    I32,
    /// A 64-bit signed integer.
    I64,
    /// An 8-bit unsigned integer.
    U8,
    /// A [`Bool`].
    Bool,
}

impl DType {
    /// The size of one element in bytes.
    pub const fn size(self) -> usize {
        match self {
            DType::U8 | DType::Bool => 1,
            DType::F16 | DType::BF16 => 2,
            DType::F32 | DType::I32 => 4,
            DType::I64 => 8,
        }
    }

    /// The name of the Rust type.
    pub const fn name(self) -> &'static str {
        match self {
            DType::F32 => "f32",
            DType::F16 => "f16",
            DType::BF16 => "bf16",
            DType::I32 => "i32",
            DType::I64 => "i64",
            DType::U8 => "u8",
            DType::Bool => "bool",
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A type that a tensor can hold: `f32`, `f16`, `bf16`, `i32`, `i64`, `u8` or [`Bool`].
pub trait Element:
    sealed::Sealed + Pod + Default + PartialOrd + fmt::Debug + fmt::Display + Send + Sync
{
    /// This type as a value.
    const DTYPE: DType;

    /// The type of a sum: a float's own, and else `i64`.
    type Total: Element;
}

macro_rules! elements {
    ($($ty:ty => $dtype:ident, $total:ty;)*) => {$(
        impl sealed::Sealed for $ty {}
        impl Element for $ty {
            const DTYPE: DType = DType::$dtype;
            type Total = $total;
        }
    )*};
}
elements! {
    f32 => F32, f32;
    f16 => F16, f16;
    bf16 => BF16, bf16;
    i32 => I32, i64;
    i64 => I64, i64;
    u8 => U8, i64;
    Bool => Bool, i64;
}

/// An element type with arithmetic: a [`Float`] or an [`Integer`].
pub trait Number: Element {
    /// The type of a constant beside a tensor: `f32` for the floats, else the type itself.
    type Scalar: Element;
}

/// `i32`, `i64` or `u8`. Arithmetic on them wraps around.
pub trait Integer: Element<Total = i64> + Number<Scalar = Self> + Into<i64> {}

/// A type that fused expressions read and write: a [`Float`], or [`Bool`] as 0 and 1.
pub trait FloatOrBool: Element {}

impl FloatOrBool for Bool {}

macro_rules! numbers {
    ($kind:ident, $scalar:ty: $($ty:ty),*) => {$(
        impl $kind for $ty {}
        impl Number for $ty {
            type Scalar = $scalar;
        }
    )*};
}
numbers!(FloatOrBool, f32: f32, f16, bf16);
numbers!(Integer, Self: i32, i64, u8);

/// `f32`, `f16` or `bf16`. Arithmetic on all three is done in f32.
///
/// The conversions are the hardware's in a kernel, and give the same bits on the host.
pub trait Float: Element<Total = Self> + Number<Scalar = f32> + FloatOrBool {
    /// This type among the floats.
    #[doc(hidden)]
    const FLOAT_TYPE: FloatType;

    /// Converts exactly.
    fn to_f32(self) -> f32;

    /// Rounds to nearest, ties to even.
    fn from_f32(value: f32) -> Self;

    /// Converts two neighbours that share a register.
    #[doc(hidden)]
    #[inline(always)]
    fn widen_pair(pair: [Self; 2]) -> [f32; 2] {
        [pair[0].to_f32(), pair[1].to_f32()]
    }

    /// Rounds two values into one register.
    #[doc(hidden)]
    #[inline(always)]
    fn narrow_pair(pair: [f32; 2]) -> [Self; 2] {
        [Self::from_f32(pair[0]), Self::from_f32(pair[1])]
    }

    /// Converts an array exactly, two elements at a time.
    #[inline(always)]
    fn widen<const N: usize>(values: [Self; N]) -> [f32; N] {
        in_pairs(&values, Self::widen_pair, Self::to_f32)
    }

    /// Rounds an array to nearest, two elements at a time.
    #[inline(always)]
    fn narrow<const N: usize>(values: [f32; N]) -> [Self; N] {
        in_pairs(&values, Self::narrow_pair, Self::from_f32)
    }
}

#[inline(always)]
fn in_pairs<A: Pod, B: Pod, const N: usize>(
    from: &[A; N],
    pair: impl Fn([A; 2]) -> [B; 2],
    single: impl Fn(A) -> B,
) -> [B; N] {
    let mut to = [B::zeroed(); N];
    for i in 0..N / 2 {
        [to[2 * i], to[2 * i + 1]] = pair([from[2 * i], from[2 * i + 1]]);
    }
    if N % 2 == 1 {
        to[N - 1] = single(from[N - 1]);
    }
    to
}

impl Float for f32 {
    const FLOAT_TYPE: FloatType = FloatType::F32;

    #[inline(always)]
    fn to_f32(self) -> f32 {
        self
    }

    #[inline(always)]
    fn from_f32(value: f32) -> f32 {
        value
    }
}

impl Float for f16 {
    const FLOAT_TYPE: FloatType = FloatType::F16;

    #[inline(always)]
    fn to_f32(self) -> f32 {
        portable!(
            ptx = ptx_pure!(reg32: f32, "cvt.f32.f16 {}, {};", in(reg16) self.to_bits()),
            host = f16::to_f32(self),
        )
    }

    #[inline(always)]
    fn from_f32(value: f32) -> f16 {
        portable!(
            ptx = f16::from_bits(ptx_pure!(reg16: u16, "cvt.rn.f16.f32 {}, {};", in(reg32) value)),
            host = f16::from_f32(value),
        )
    }

    #[cfg(all(target_arch = "nvptx64", not(tier = "sm_75")))]
    #[inline(always)]
    fn narrow_pair([low, high]: [f32; 2]) -> [f16; 2] {
        // SAFETY: a conversion between registers.
        bytemuck::cast(unsafe {
            ptx_pure!(reg32: u32, "cvt.rn.f16x2.f32 {}, {}, {};", in(reg32) high, in(reg32) low)
        })
    }
}

impl Float for bf16 {
    const FLOAT_TYPE: FloatType = FloatType::BF16;

    #[inline(always)]
    fn to_f32(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    /// Turing has no instruction for it, and this form vectorises on the host.
    #[cfg(any(not(target_arch = "nvptx64"), tier = "sm_75"))]
    #[inline(always)]
    fn from_f32(value: f32) -> bf16 {
        let bits = value.to_bits();
        let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16;
        bf16::from_bits(if value.is_nan() { 0x7fff } else { rounded as u16 })
    }

    #[cfg(all(target_arch = "nvptx64", not(tier = "sm_75")))]
    #[inline(always)]
    fn from_f32(value: f32) -> bf16 {
        Self::narrow_pair([value, 0.0])[0]
    }

    #[cfg(target_arch = "nvptx64")]
    #[inline(always)]
    fn widen_pair(pair: [bf16; 2]) -> [f32; 2] {
        let bits: u32 = bytemuck::cast(pair);
        [f32::from_bits(bits << 16), f32::from_bits(bits & 0xffff_0000)]
    }

    #[cfg(all(target_arch = "nvptx64", not(tier = "sm_75")))]
    #[inline(always)]
    fn narrow_pair([low, high]: [f32; 2]) -> [bf16; 2] {
        // SAFETY: a conversion between registers.
        bytemuck::cast(unsafe {
            ptx_pure!(reg32: u32, "cvt.rn.bf16x2.f32 {}, {}, {};", in(reg32) high, in(reg32) low)
        })
    }
}
