//! Element types by PyTorch's names, its promotion of them, and Python's numbers.

use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt, PySequence};
use smallvec::SmallVec;
use warpsmith::{Bool, DType, Element, bf16, f16};
use warpsmith_device::dispatch::ElementType;

use crate::failure::{Failure, Outcome};

pub fn name(dtype: DType) -> &'static str {
    match dtype.element_type() {
        ElementType::F32 => "float32",
        ElementType::F16 => "float16",
        ElementType::BF16 => "bfloat16",
        ElementType::I32 => "int32",
        ElementType::I64 => "int64",
        ElementType::U8 => "uint8",
        ElementType::Bool => "bool",
    }
}

pub fn named(wanted: &str) -> Outcome<DType> {
    DType::ALL.into_iter().find(|&dtype| name(dtype) == wanted).ok_or_else(|| {
        let ours = DType::ALL.map(name).join(", ");
        Failure::of_type(format!("dtype {wanted} is not supported; the types are {ours}"))
    })
}

/// A result may be stored in a type of its own kind or a later one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Truth,
    Whole,
    Real,
}

pub fn kind(dtype: DType) -> Kind {
    match dtype.element_type() {
        ElementType::Bool => Kind::Truth,
        ElementType::I32 | ElementType::I64 | ElementType::U8 => Kind::Whole,
        ElementType::F32 | ElementType::F16 | ElementType::BF16 => Kind::Real,
    }
}

/// `dtype` if it is a float, else PyTorch's default float.
pub fn as_float(dtype: DType) -> DType {
    if kind(dtype) == Kind::Real { dtype } else { DType::F32 }
}

/// Among operands of one [`Kind`], only those of the highest standing have a say in the result's type.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Number,
    NoAxes,
    Tensor,
}

/// As `torch.result_type`.
pub fn promote(a: (DType, Standing), b: (DType, Standing)) -> DType {
    let say = |(dtype, standing): (DType, Standing)| (kind(dtype), standing, dtype.size());
    match say(a).cmp(&say(b)) {
        std::cmp::Ordering::Greater => a.0,
        std::cmp::Ordering::Less => b.0,
        std::cmp::Ordering::Equal if a.0 == b.0 => a.0,
        // Neither of the two halves holds the other.
        std::cmp::Ordering::Equal => DType::F32,
    }
}

#[derive(Clone, Copy)]
pub enum Number {
    Truth(bool),
    Whole(i64),
    Real(f64),
}

impl FromPyObject<'_, '_> for Number {
    type Error = PyErr;

    fn extract(number: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if number.is_instance_of::<PyBool>() {
            number.extract().map(Self::Truth)
        } else if number.is_instance_of::<PyInt>() {
            number.extract().map(Self::Whole)
        } else {
            number.extract().map(Self::Real)
        }
    }
}

impl Number {
    pub fn vote(self) -> (DType, Standing) {
        let dtype = match self {
            Self::Truth(_) => DType::Bool,
            Self::Whole(_) => DType::I64,
            Self::Real(_) => DType::F32,
        };
        (dtype, Standing::Number)
    }

    pub fn real(self) -> f32 {
        match self {
            Self::Real(value) => value as f32,
            Self::Truth(_) | Self::Whole(_) => self.whole() as f32,
        }
    }

    fn whole(self) -> i64 {
        match self {
            Self::Truth(value) => value.into(),
            Self::Whole(value) => value,
            Self::Real(value) => value as i64,
        }
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Real(value) => Self::Real(-value),
            Self::Truth(_) | Self::Whole(_) => Self::Whole(self.whole().wrapping_neg()),
        }
    }

    /// The number as a `T`, unless that is an integer type too narrow for it.
    pub fn exact<T: FromNumber>(self) -> Outcome<T> {
        if T::holds(self) {
            return Ok(T::wrapping(self));
        }
        let cause = format!("{} is out of the range of {}", self.whole(), name(T::DTYPE));
        Err(PyOverflowError::new_err(cause).into())
    }
}

pub trait FromNumber: Element {
    /// The least and the greatest value.
    const RANGE: [Self; 2];

    fn wrapping(number: Number) -> Self;

    fn holds(_: Number) -> bool {
        true
    }
}

macro_rules! from_number {
    (floats $($F:ty),*; integers $($I:ty),*) => {
        $(impl FromNumber for $F {
            const RANGE: [Self; 2] = [Self::NEG_INFINITY, Self::INFINITY];

            fn wrapping(number: Number) -> Self {
                warpsmith::Float::from_f32(number.real())
            }
        })*
        $(impl FromNumber for $I {
            const RANGE: [Self; 2] = [Self::MIN, Self::MAX];

            fn wrapping(number: Number) -> Self {
                number.whole() as Self
            }

            fn holds(number: Number) -> bool {
                i64::from(Self::wrapping(number)) == number.whole()
            }
        })*
    };
}
from_number!(floats f32, f16, bf16; integers i32, i64, u8);

impl FromNumber for Bool {
    const RANGE: [Self; 2] = [Self::FALSE, Self::TRUE];

    fn wrapping(number: Number) -> Self {
        (number.real() != 0.0).into()
    }
}

pub type Counts = SmallVec<[usize; 4]>;

/// A whole number, or a sequence of them.
pub struct Ints(pub SmallVec<[i64; 2]>);

impl<'a, 'py> FromPyObject<'a, 'py> for Ints {
    type Error = PyErr;

    fn extract(object: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        // Asking for an abstract class is slow, so the usual one comes first.
        if object.is_instance_of::<PyInt>() || !object.is_instance_of::<PySequence>() {
            return Ok(Self([object.extract()?].into_iter().collect()));
        }
        object.try_iter()?.map(|item| item?.extract()).collect::<PyResult<_>>().map(Self)
    }
}

/// Sizes or steps, which are not negative.
pub fn counts(name: &str, values: &[i64]) -> Outcome<Counts> {
    let counts = values.iter().map(|&value| usize::try_from(value)).collect::<Result<_, _>>();
    counts.map_err(|_| Failure::of_value(format!("{name} {values:?} must not be negative")))
}

pub fn refuse(op: &str, wanted: &str, dtype: DType) -> Failure {
    Failure::of_type(format!("{op} takes {wanted}, not {}", name(dtype)))
}

/// Evaluates `$body` with `$T` naming `$dtype`, which `$op` needs to be a float.
macro_rules! with_float {
    ($op:expr, $dtype:expr, $T:ident => $body:expr) => {
        match $dtype.float_type() {
            Some(float) => warpsmith_device::with_float!(float, $T => $body),
            None => Err($crate::types::refuse($op, "float32, float16 or bfloat16", $dtype)),
        }
    };
}

/// The same for an integer.
macro_rules! with_integer {
    ($op:expr, $dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            warpsmith::DType::I32 => {
                type $T = i32;
                $body
            }
            warpsmith::DType::I64 => {
                type $T = i64;
                $body
            }
            warpsmith::DType::U8 => {
                type $T = u8;
                $body
            }
            other => Err($crate::types::refuse($op, "numbers", other)),
        }
    };
}

/// The same for either.
macro_rules! with_number {
    ($op:expr, $dtype:expr, $T:ident => $body:expr) => {
        match $dtype.float_type() {
            Some(float) => warpsmith_device::with_float!(float, $T => $body),
            None => $crate::types::with_integer!($op, $dtype, $T => $body),
        }
    };
}

pub(crate) use {with_float, with_integer, with_number};
