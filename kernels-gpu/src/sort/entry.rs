//! An element's place in the order, and its index, as one unsigned number.

use bytemuck::Pod;
use warpsmith_device::dispatch::{ElementType, WordType};
use warpsmith_device::{DType, bf16, f16};

/// A key above an index. No two entries of a line are equal, so any sort of them is stable.
pub trait Entry: Pod + Ord {
    /// Follows every real entry.
    const LAST: Self;

    /// The entry of an element with these `bits`. NaN is the largest, and the two zeros are equal.
    fn new(bits: u64, order: Order, index: u32) -> Self;

    /// The element's index.
    fn index(self) -> u32;
}

/// What is sorted, and which way.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Order {
    /// The elements' type.
    pub dtype: DType,
    /// Whether the largest comes first.
    pub descending: bool,
}

impl Order {
    /// Whether the entries are u128, and not u64.
    pub fn has_wide_entries(self) -> bool {
        self.dtype.word_type() == WordType::U64
    }
}

/// For every type of up to 32 bits.
impl Entry for u64 {
    const LAST: Self = Self::MAX;

    #[inline(always)]
    fn new(bits: u64, Order { dtype, descending }: Order, index: u32) -> Self {
        // One formula serves every type, so that a kernel decides nothing for each element.
        let (sign, largest): (u32, u32) = match dtype.element_type() {
            ElementType::F32 => (1 << 31, f32::INFINITY.to_bits()),
            ElementType::F16 => (1 << 15, f16::INFINITY.to_bits().into()),
            ElementType::BF16 => (1 << 15, bf16::INFINITY.to_bits().into()),
            ElementType::I32 | ElementType::I64 | ElementType::U8 => (1 << 31, u32::MAX),
            ElementType::Bool => (1 << 31, 0),
        };
        let (bits, magnitude) = (bits as u32, bits as u32 & !sign);
        let is_mirrored = (bits & sign != 0) & (largest != u32::MAX);
        let key = if is_mirrored { sign - magnitude } else { bits ^ sign };
        let key = if magnitude > largest { u32::MAX } else { key };
        u64::from(if descending { !key } else { key }) << 32 | u64::from(index)
    }

    #[inline(always)]
    fn index(self) -> u32 {
        self as u32
    }
}

/// For i64.
impl Entry for u128 {
    const LAST: Self = Self::MAX;

    #[inline(always)]
    fn new(bits: u64, order: Order, index: u32) -> Self {
        let key = bits ^ 1 << 63;
        u128::from(if order.descending { !key } else { key }) << 64 | u128::from(index)
    }

    #[inline(always)]
    fn index(self) -> u32 {
        self as u32
    }
}
