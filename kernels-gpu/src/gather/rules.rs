//! Rules for where each axis of a copy reads: padding, flips, repeats and triangles.

use core::ops::Range;

use warpsmith_device::rolled;

use crate::index::{MAX_RANK, WideDivisor};

/// What lies beyond the ends of an axis.
#[repr(u64)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Border {
    /// The filler.
    Fill,
    /// The axis, mirrored about its first or last element.
    Reflect,
    /// That element.
    Replicate,
}

/// How one axis of the output reads the input.
#[repr(C, align(16))]
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// Its size in the output.
    pub size: WideDivisor,
    /// The coordinates that read the input as it is.
    pub start: i64,
    /// How many they are.
    pub len: i64,
    /// The step through the input, which may be 0 or negative.
    pub stride: i64,
    /// What the others read.
    pub border: Border,
}

impl Rule {
    /// The offset that `coordinate` reads, unless it is filled.
    #[inline(always)]
    pub fn offset(&self, coordinate: i64) -> i64 {
        let (at, last) = (coordinate - self.start, self.len - 1);
        let mirrored = last - (last - at.abs()).abs();
        self.stride * if self.border == Border::Reflect { mirrored } else { at.min(last).max(0) }
    }

    /// The coordinates that are not filled.
    #[inline(always)]
    fn reading(&self) -> Range<i64> {
        if self.border == Border::Fill { self.start..self.start + self.len } else { 0..i64::MAX }
    }
}

/// Where each element of a contiguous output comes from.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Remap {
    /// The rule of the last axis.
    pub columns: Rule,
    /// Those of the others, innermost first. An axis that is repeated counts as two.
    pub rows: [Rule; 2 * MAX_RANK],
    /// How many there are.
    pub rank: u32,
    /// An element is filled unless its column, less its row in the matrix, lies in this range.
    pub diagonals: [i64; 2],
}

/// One row of the output.
#[derive(Clone)]
pub struct Row {
    /// What it adds to each column's offset.
    pub offset: i64,
    /// The columns that are not filled.
    pub reading: Range<i64>,
}

impl Remap {
    /// Row `number` of the output. `rule` reads an entry of `rows`.
    #[inline(always)]
    pub fn row(&self, mut number: u64, rule: impl Fn(u32) -> Rule) -> Row {
        let mut row = Row { offset: 0, reading: self.columns.reading() };
        for axis in rolled(0..self.rank) {
            let rule = rule(axis);
            let (rest, coordinate) = rule.size.div_rem(number);
            let coordinate = coordinate as i64;
            if axis == 0 {
                row.reading.start = row.reading.start.max(coordinate + self.diagonals[0]);
                row.reading.end = row.reading.end.min(coordinate + self.diagonals[1]);
            }
            if !rule.reading().contains(&coordinate) {
                row.reading.end = 0;
            }
            row.offset += rule.offset(coordinate);
            number = rest;
        }
        row
    }
}
