//! The values of a GGUF file's metadata.

use super::cursor::{Cursor, Parsed};

/// The most arrays within each other.
const MAX_DEPTH: usize = 8;

/// A value in the metadata of a [`Gguf`](crate::Gguf) file.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "most variants are named after their type")]
pub enum GgufValue {
    U8(u8),
    I8(i8),
    U16(u16),
    I16(i16),
    U32(u32),
    I32(i32),
    U64(u64),
    I64(i64),
    F32(f32),
    F64(f64),
    Bool(bool),
    String(String),
    /// A string that is not UTF-8, as some vocabularies have.
    Bytes(Vec<u8>),
    /// Values of one type.
    Array(Vec<GgufValue>),
}

impl GgufValue {
    /// An integer of any width, if `T` holds it. Files differ in the width that they give a key.
    pub fn as_integer<T: TryFrom<i128>>(&self) -> Option<T> {
        let wide: i128 = match *self {
            Self::U8(value) => value.into(),
            Self::I8(value) => value.into(),
            Self::U16(value) => value.into(),
            Self::I16(value) => value.into(),
            Self::U32(value) => value.into(),
            Self::I32(value) => value.into(),
            Self::U64(value) => value.into(),
            Self::I64(value) => value.into(),
            Self::F32(_) | Self::F64(_) | Self::Bool(_) => return None,
            Self::String(_) | Self::Bytes(_) | Self::Array(_) => return None,
        };
        wide.try_into().ok()
    }

    /// Any number.
    pub fn as_f64(&self) -> Option<f64> {
        if let Self::F32(value) = *self {
            return Some(value.into());
        }
        if let Self::F64(value) = *self {
            return Some(value);
        }
        self.as_integer::<i128>().map(|value| value as f64)
    }

    /// A truth value.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    /// A string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The values of an array.
    pub fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(values) = self { Some(values) } else { None }
    }

    /// Reads a type, and a value of it.
    pub(super) fn parse(cursor: &mut Cursor) -> Parsed<Self> {
        let (_, read) = reader(cursor.number()?)?;
        read(cursor, 0)
    }
}

/// Reads a value that lies within a number of arrays.
type Reader = fn(&mut Cursor, usize) -> Parsed<GgufValue>;

/// The least bytes of a value of the type with this number, and its reader.
fn reader(id: u32) -> Parsed<(usize, Reader)> {
    use GgufValue::*;
    Ok(match id {
        0 => (1, |cursor, _| cursor.number().map(U8)),
        1 => (1, |cursor, _| cursor.number().map(I8)),
        2 => (2, |cursor, _| cursor.number().map(U16)),
        3 => (2, |cursor, _| cursor.number().map(I16)),
        4 => (4, |cursor, _| cursor.number().map(U32)),
        5 => (4, |cursor, _| cursor.number().map(I32)),
        6 => (4, |cursor, _| cursor.number().map(F32)),
        7 => (1, |cursor, _| cursor.number().map(|byte: u8| Bool(byte != 0))),
        8 => (8, |cursor, _| {
            let text = std::string::String::from_utf8(cursor.string()?.into());
            Ok(text.map_or_else(|error| Bytes(error.into_bytes()), String))
        }),
        9 => (12, array),
        10 => (8, |cursor, _| cursor.number().map(U64)),
        11 => (8, |cursor, _| cursor.number().map(I64)),
        12 => (8, |cursor, _| cursor.number().map(F64)),
        _ => return Err(format!("{id} is not a type of value")),
    })
}

fn array(cursor: &mut Cursor, depth: usize) -> Parsed<GgufValue> {
    if depth == MAX_DEPTH {
        return Err(format!("arrays are nested more than {MAX_DEPTH} deep"));
    }
    let (least_bytes, read) = reader(cursor.number()?)?;
    let values = (0..cursor.len(least_bytes)?).map(|_| read(cursor, depth + 1));
    values.collect::<Parsed<_>>().map(GgufValue::Array)
}
