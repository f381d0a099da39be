//! An attention as its kernels see it, and where each of its rows lies.

use core::ops::Range;

use warpsmith_device::{Float, Global};
use warpsmith_tile::RowForm;

use super::{Mask, Schedule, Scoring};
use crate::index::{Divisor, Indices};

/// A tensor of `[batch, heads, rows, columns]`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Heads {
    /// The first element.
    pub first: Global<u8>,
    /// The strides of the first three axes, in bytes.
    pub strides: [u64; 3],
    /// The last axis.
    pub form: RowForm,
}

impl Heads {
    /// The first element of a row.
    #[inline(always)]
    pub(super) fn row<T>(&self, [batch, head, row]: [u32; 3]) -> Global<T> {
        let [a, b, c] = self.strides;
        self.first.add(u64::from(batch) * a + u64::from(head) * b + u64::from(row) * c).cast()
    }
}

/// How far a query sees, to either side of its own position.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sight {
    /// To earlier keys.
    pub back: i32,
    /// To later ones.
    pub ahead: i32,
}

impl Sight {
    /// The most keys, and the most rows, of one head. A sight this far is unlimited.
    pub const LIMIT: i32 = 1 << 29;

    /// The keys, of `length`, that the query at `position` sees.
    #[inline(always)]
    pub fn keys(&self, position: i32, length: i32) -> Range<i32> {
        (position - self.back).max(0)..(position + self.ahead + 1).min(length)
    }
}

/// A cache whose first axis is blocks of keys, and not the batch.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Paging {
    /// `[batch, blocks of a row]`; absent if the cache is not paged.
    pub table: Indices,
    /// Its strides.
    pub strides: [u64; 2],
    /// The keys of a block.
    pub block_len: Divisor,
}

/// The parameters of every attention kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Params {
    /// The queries.
    pub q: Heads,
    /// The keys.
    pub k: Heads,
    /// The values.
    pub v: Heads,
    /// The output, whose rows are whole, aligned pairs.
    pub out: Heads,
    /// Where a batch row's keys are.
    pub paging: Paging,
    /// The live length of each batch row, which may be absent.
    pub lengths: Indices,
    /// Their stride.
    pub length_stride: u64,
    /// What is added to each: the queries, if they are those before the queries.
    pub length_lead: u32,
    /// The length where they are.
    pub keys: u32,
    /// The queries of a head.
    pub queries: u32,
    /// The heads that share a key head.
    pub group: Divisor,
    /// The key heads.
    pub key_heads: Divisor,
    /// What a query sees.
    pub sight: Sight,
    /// How a product becomes a score.
    pub scoring: Scoring,
    /// What is added to the scores.
    pub mask: Mask,
    /// The rows of a block.
    pub tile_rows: u32,
    /// The order of the work.
    pub schedule: Schedule,
    /// With several splits, what each leaves for the merge: `[problems, rows, splits, columns + 2]`. A
    /// row's weighted sums are followed by its peak and the sum of its weights.
    pub partials: Global<f32>,
    /// Whether the blocks are few, and their keys so few that latency is most of their time. It is not so with
    /// pages or a window.
    pub is_brief: bool,
    /// Whether no kernel that may still be running writes the lengths or the table.
    pub indices_are_settled: bool,
}

impl Params {
    /// The rows of a problem: one key head of one batch row.
    #[inline(always)]
    pub fn rows(&self) -> u32 {
        self.queries * self.group.get()
    }

    /// The batch row, the head and the query of a problem's row.
    #[inline(always)]
    pub(super) fn locate(&self, problem: u32, row: u32) -> [u32; 3] {
        let ((batch, key_head), (query, member)) =
            (self.key_heads.div_rem(problem), self.group.div_rem(row));
        [batch, key_head * self.group.get() + member, query]
    }

    /// The first element of a problem's row in the queries or the output; null past its rows.
    #[inline(always)]
    pub(super) fn row_of<T>(&self, tensor: &Heads, problem: u32, row: u32) -> Global<T> {
        if row < self.rows() { tensor.row(self.locate(problem, row)) } else { Global::NULL }
    }

    /// Whether the keys lie in blocks that a table lists.
    #[inline(always)]
    pub(super) fn is_paged(&self) -> bool {
        !self.paging.table.first.is_null()
    }

    /// Whether blocks share a row's keys, and leave their results to the merge.
    #[inline(always)]
    pub(super) fn is_split(&self) -> bool {
        self.schedule.splits.get() > 1
    }

    /// What a split leaves of a row, which is numbered across the problems.
    #[inline(always)]
    pub(super) fn partial(&self, row: u32, split: u32) -> Global<f32> {
        let number = row * self.schedule.splits.get() + split;
        self.partials.add(u64::from(number) * u64::from(self.out.form.len + 2))
    }

    /// The keys that a row sees. The queries are the last positions of the `length`.
    #[inline(always)]
    pub(super) fn seen(&self, row: u32, length: i32) -> Range<i32> {
        self.sight.keys(length - self.queries as i32 + self.group.quotient(row) as i32, length)
    }
}

/// One key head of one batch row, from some key on.
#[derive(Clone, Copy)]
pub(super) struct Cache {
    pub batch: u32,
    pub head: u32,
    /// No row sees an earlier key, whose block need not exist any more.
    pub start: i32,
}

impl Cache {
    /// The place of a key in the first three axes. There is none before the start, and in a block that
    /// does not exist.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn place(&self, p: &Params, key: i32) -> Option<[u32; 3]> {
        let Paging { table, strides, block_len } = &p.paging;
        let (mut outer, mut slot, mut exists) = (self.batch, key as u32, key >= self.start);
        if exists && p.is_paged() {
            let entry;
            (entry, slot) = block_len.div_rem(slot);
            let block = table.get(u64::from(outer) * strides[0] + u64::from(entry) * strides[1]);
            (outer, exists) = (block.unwrap_or(0) as u32, block.is_some());
        }
        exists.then_some([outer, self.head, slot])
    }

    /// The first element of a key or a value; null if it has no [`place`](Self::place).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn row<T: Float>(&self, p: &Params, is_value: bool, key: i32) -> Global<T> {
        match (self.place(p, key), is_value) {
            (None, _) => Global::NULL,
            (Some(place), false) => p.k.row(place),
            (Some(place), true) => p.v.row(place),
        }
    }
}
