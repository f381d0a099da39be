//! The one place where a [`DType`] becomes a type.
//!
//! Other crates cannot match a `DType` without a wildcard, which would take a new type for an old
//! one. They match the closed enums here, or use the macros, so a new type stops the build wherever
//! it needs a decision.

use crate::DType;

/// A [`DType`] that can be matched exhaustively.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant is named after its type")]
pub enum ElementType {
    F32,
    F16,
    BF16,
    I32,
    I64,
    U8,
    Bool,
}

/// The type of a [`Float`](crate::Float).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each variant is named after its type")]
#[repr(u8)]
pub enum FloatType {
    F32,
    F16,
    BF16,
}

/// The unsigned integer that holds an element, for work that only moves bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant is named after its type")]
// With a wider tag, `word_type` would become a table in global memory.
#[repr(u8)]
pub enum WordType {
    U8,
    U16,
    U32,
    U64,
}

#[doc(hidden)]
impl DType {
    /// In the order of their discriminants.
    pub const ALL: [DType; 7] =
        [DType::F32, DType::F16, DType::BF16, DType::I32, DType::I64, DType::U8, DType::Bool];

    #[inline(always)]
    pub const fn element_type(self) -> ElementType {
        match self {
            DType::F32 => ElementType::F32,
            DType::F16 => ElementType::F16,
            DType::BF16 => ElementType::BF16,
            DType::I32 => ElementType::I32,
            DType::I64 => ElementType::I64,
            DType::U8 => ElementType::U8,
            DType::Bool => ElementType::Bool,
        }
    }

    #[inline(always)]
    pub const fn float_type(self) -> Option<FloatType> {
        match self {
            DType::F32 => Some(FloatType::F32),
            DType::F16 => Some(FloatType::F16),
            DType::BF16 => Some(FloatType::BF16),
            DType::I32 | DType::I64 | DType::U8 | DType::Bool => None,
        }
    }

    #[inline(always)]
    pub const fn word_type(self) -> WordType {
        match self {
            DType::U8 | DType::Bool => WordType::U8,
            DType::F16 | DType::BF16 => WordType::U16,
            DType::F32 | DType::I32 => WordType::U32,
            DType::I64 => WordType::U64,
        }
    }
}

impl FloatType {
    /// The same type among all the others.
    #[inline(always)]
    pub const fn dtype(self) -> DType {
        crate::with_float!(self, T => <T as crate::Element>::DTYPE)
    }

    /// The size of one element in bytes.
    #[inline(always)]
    pub const fn size(self) -> usize {
        self.dtype().size()
    }
}

/// Evaluates `$body` with `$T` naming the element type of a [`DType`].
#[doc(hidden)]
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_type!($dtype.element_type(), $T => $body, ElementType {
            F32: f32, F16: $crate::f16, BF16: $crate::bf16, I32: i32, I64: i64, U8: u8,
            Bool: $crate::Bool
        })
    };
}

/// Evaluates `$body` with `$T` naming a [`FloatType`].
#[doc(hidden)]
#[macro_export]
macro_rules! with_float {
    ($float:expr, $T:ident => $body:expr) => {
        $crate::with_type!($float, $T => $body, FloatType {
            F32: f32, F16: $crate::f16, BF16: $crate::bf16
        })
    };
}

/// Evaluates `$body` with `$W` naming the [`WordType`] of a [`DType`].
#[doc(hidden)]
#[macro_export]
macro_rules! with_word {
    ($dtype:expr, $W:ident => $body:expr) => {
        $crate::with_type!($dtype.word_type(), $W => $body, WordType {
            U8: u8, U16: u16, U32: u32, U64: u64
        })
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! with_type {
    ($value:expr, $T:ident => $body:expr, $kind:ident { $($variant:ident: $type:ty),* }) => {
        match $value {$(
            $crate::dispatch::$kind::$variant => {
                type $T = $type;
                $body
            }
        )*}
    };
}
