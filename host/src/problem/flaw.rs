//! Bad input that only the device can see.

use crate::Error;

/// A kind of bad value in a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    SelectIndex,
    GatherIndex,
    CopyIndex,
    AddIndex,
    /// Its value is the row's number plus 1.
    Logits,
    KeyLength,
    QueryStart,
    Block,
    Position,
    Row,
    CachePosition,
}

impl Flaw {
    /// In the order of their discriminants.
    pub const ALL: [Self; 11] = [
        Self::SelectIndex,
        Self::GatherIndex,
        Self::CopyIndex,
        Self::AddIndex,
        Self::Logits,
        Self::KeyLength,
        Self::QueryStart,
        Self::Block,
        Self::Position,
        Self::Row,
        Self::CachePosition,
    ];

    pub fn op(self) -> &'static str {
        match self {
            Self::SelectIndex => "index_select",
            Self::GatherIndex => "gather",
            Self::CopyIndex => "index_copy",
            Self::AddIndex => "index_add",
            Self::Logits => "sample",
            Self::KeyLength | Self::QueryStart | Self::Block => "attention",
            Self::Position => "rope",
            Self::CachePosition => "kv_cache",
            Self::Row => "dequantize_rows",
        }
    }

    pub fn error(self, value: i64) -> Error {
        Error::invalid(
            self.op(),
            match self {
                Self::SelectIndex
                | Self::GatherIndex
                | Self::CopyIndex
                | Self::AddIndex
                | Self::Row => {
                    format!("index {value} is out of range")
                }
                Self::KeyLength => {
                    format!("{value} in key_lengths is negative, or more than the cache holds")
                }
                Self::QueryStart => {
                    format!("queries from position {value} on are not all in the cache")
                }
                Self::Block => format!("{value} in block_table is not a block of the cache"),
                Self::Position => format!("{value} in positions is not a row of the tables"),
                Self::CachePosition => {
                    format!("position {value} is not in the cache, or not in the tables")
                }
                Self::Logits => {
                    format!("row {} of the logits has a NaN, or nothing but -inf", value - 1)
                }
            },
        )
    }
}
