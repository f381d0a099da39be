//! Copies in which each axis has a rule for where to read: padding, flips, repeats and triangles.

use core::ops::Range;

use bytemuck::Pod;
use warpsmith_device::{Global, Param, kernel, rolled, thread};

use super::THREADS;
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

/// The parameters of [`remap`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RemapParams {
    /// The rules.
    pub remap: Remap,
    /// The element of the input at which every axis starts.
    pub x: Global<u8>,
    /// The output.
    pub y: Global<u8>,
    /// Its length.
    pub len: u64,
    /// The filler, in the low bytes.
    pub filler: u64,
}

/// Writes `PACK` neighbours of the output in each thread.
#[kernel(threads = THREADS, tiers = [Sm75], for (W, PACK) in [(u8, 8), (u16, 8), (u32, 4), (u64, 2)])]
pub fn remap<W: Pod, const PACK: usize>(p: &RemapParams) {
    let first = thread::index_1d() * PACK as u64;
    let (y, columns) = (p.y.cast::<W>().add(first), &p.remap.columns);
    let row = |number| p.remap.row(number, |axis| Param::of(p, &p.remap.rows).at(axis).load());
    let read = |row: &Row, column: i64| match row.reading.contains(&column) {
        true => p.x.cast::<W>().add(row.offset + columns.offset(column)).load_readonly(),
        false => bytemuck::pod_read_unaligned(&p.filler.to_le_bytes()[..size_of::<W>()]),
    };

    // The last pack, and one that could meet three rows, goes an element at a time.
    if first + PACK as u64 > p.len || columns.size.get() < PACK as u64 {
        for i in rolled(0..p.len.saturating_sub(first).min(PACK as u64) as u32) {
            let (number, column) = columns.size.div_rem(first + u64::from(i));
            y.add(i).store(read(&row(number), column as i64));
        }
        return;
    }
    let (number, column) = columns.size.div_rem(first);
    let (column, width) = (column as i64, columns.size.get() as i64);
    let this = row(number);
    let next = if column + PACK as i64 > width { row(number + 1) } else { this.clone() };
    let mut pack = [W::zeroed(); PACK];
    for i in 0..PACK {
        let at = column + i as i64;
        let (row, at) = if at < width { (this.clone(), at) } else { (next.clone(), at - width) };
        pack[i] = read(&row, at);
    }
    y.store_array(pack);
}
