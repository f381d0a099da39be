//! What a pass of a sort reads and writes.

use core::array::from_fn;

use warpsmith_device::{Global, with_word};

use super::{Entry, Order, SHARE};
use crate::index::{Divisor, Strided};

/// The parameters of every pass. The first makes entries of the elements, and the last looks the
/// elements up again, so that they keep their bits.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    /// What is sorted, and which way.
    pub order: Order,
    /// The elements.
    pub x: Global<u8>,
    /// The sorted elements.
    pub values: Global<u8>,
    /// Their indices, laid out alike.
    pub indices: Global<i64>,
    /// Where each line starts, in `x` and in the results.
    pub starts: Strided<2>,
    /// The step along a line, in each.
    pub strides: [u64; 2],
    /// The number of lines.
    pub lines: u64,
    /// What this pass reads; null in the first.
    pub from: Entries,
    /// What it writes; null in the last.
    pub to: Entries,
    /// The entries of a line that are worked on together.
    pub piece: u32,
    /// How many pieces a line has.
    pub pieces: Divisor,
    /// How many of each piece's first entries are kept.
    pub kept: u32,
}

/// Contiguous lines of entries.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Entries {
    /// The first entry.
    pub first: Global<u8>,
    /// The length of a line.
    pub len: u32,
}

impl Entries {
    #[inline(always)]
    fn line<E>(&self, number: u64) -> Global<E> {
        self.first.cast().add(number * u64::from(self.len))
    }
}

/// One line of a [`Pass`].
pub(super) struct Line<'a> {
    pass: &'a Pass,
    number: u64,
    starts: [u64; 2],
}

impl Pass {
    #[inline(always)]
    pub(super) fn line(&self, number: u64) -> Line<'_> {
        Line { pass: self, number, starts: self.starts.offsets(number) }
    }
}

impl Line<'_> {
    /// The entry at `position`, which may be past the end, as the line may.
    #[inline(always)]
    pub fn read<E: Entry>(&self, position: u32) -> E {
        let Pass { from, order, lines, .. } = self.pass;
        if position >= from.len || self.number >= *lines {
            E::LAST
        } else if from.first.is_null() {
            E::new(self.element(position), *order, position)
        } else {
            from.line(self.number).add(position).load()
        }
    }

    /// As [`read`](Self::read), for [`SHARE`] positions that are `step` apart, all in flight together.
    #[inline(always)]
    #[allow(clippy::useless_conversion, reason = "one of the words is u64")]
    pub fn read_share<E: Entry>(&self, first: u32, step: u32) -> [E; SHARE] {
        let (p, mut entries) = (self.pass, [E::LAST; SHARE]);
        if first >= p.from.len || self.number >= p.lines {
            return entries;
        }
        let position = |i: usize| first + i as u32 * step;
        let inside = |i: usize| position(i).min(p.from.len - 1);
        if p.from.first.is_null() {
            let mut bits = [0u64; SHARE];
            with_word!(p.order.dtype, W => for i in 0..SHARE {
                bits[i] = p.x.cast::<W>().add(self.starts[0]).add(u64::from(inside(i)) * p.strides[0]).load().into();
            });
            entries = from_fn(|i| E::new(bits[i], p.order, position(i)));
        } else {
            entries = from_fn(|i| p.from.line(self.number).add(inside(i)).load());
        }
        from_fn(|i| if position(i) < p.from.len { entries[i] } else { E::LAST })
    }

    /// Writes what [`read`](Self::read) gave, unless that was past the end, or `position` is.
    #[inline(always)]
    pub fn write<E: Entry>(&self, position: u32, entry: E) {
        let p = self.pass;
        if entry == E::LAST || position >= p.to.len {
            return;
        }
        if !p.to.first.is_null() {
            return p.to.line(self.number).add(position).store(entry);
        }
        let (offset, bits) =
            (self.starts[1] + u64::from(position) * p.strides[1], self.element(entry.index()));
        with_word!(p.order.dtype, W => p.values.cast().add(offset).store(bits as W));
        p.indices.add(offset).store(entry.index().into());
    }

    #[inline(always)]
    #[allow(clippy::useless_conversion, reason = "one of the words is u64")]
    fn element(&self, index: u32) -> u64 {
        let offset = self.starts[0] + u64::from(index) * self.pass.strides[0];
        with_word!(self.pass.order.dtype, W => self.pass.x.cast::<W>().add(offset).load().into())
    }
}
