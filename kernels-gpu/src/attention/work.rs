//! Which rows and keys a block takes.

use core::ops::Range;

use warpsmith_device::Global;
use warpsmith_tile::{RegisterTile, RowForm};

use super::schedule::Item;
use super::{Mask, Paging, Schedule, Scoring};
use crate::index::{Divisor, Indices};

/// A tensor of `[batch, heads, rows, columns]`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Heads {
    /// The first element.
    pub first: Global<u8>,
    /// The strides of the first three axes.
    pub strides: [u64; 3],
    /// The last axis.
    pub form: RowForm,
}

impl Heads {
    /// The first element of a row.
    #[inline(always)]
    pub(super) fn row<T>(&self, [batch, head, row]: [u32; 3]) -> Global<T> {
        let [a, b, c] = self.strides;
        self.first.cast().add(u64::from(batch) * a + u64::from(head) * b + u64::from(row) * c)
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
    /// With several splits, the unscaled results of each: `[problems, rows, splits, columns]`.
    pub partials: Global<f32>,
    /// Their peak and their sum: `[problems, rows, splits]`.
    pub statistics: Global<[f32; 2]>,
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
}

/// The rows and the keys of an [`Item`].
pub(super) struct Work<'a> {
    pub p: &'a Params,
    pub problem: u32,
    pub batch: u32,
    pub key_head: u32,
    pub rows: Range<u32>,
    pub column_part: u32,
    pub split: u32,
    length: i32,
    /// The keys that some row sees.
    pub keys: Range<i32>,
    /// Those that every row sees.
    common_keys: Range<i32>,
    /// Its steps, counted back from the last key.
    pub steps: Range<u32>,
    step_keys: u32,
}

impl<'a> Work<'a> {
    /// The item with this number, in steps of `step_keys`. A length out of range counts as 0.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn new(p: &'a Params, number: u32, step_keys: u32) -> Self {
        let Item { problem, row_tile, split, column_part } = p.schedule.item(number);
        let ((batch, key_head), splits) = (p.key_heads.div_rem(problem), &p.schedule.splits);
        let first_row = row_tile * p.tile_rows;
        let rows = first_row..p.rows().min(first_row + p.tile_rows);
        let length = match p.lengths.first.is_null() {
            true => p.keys as i32,
            false => p.lengths.get(u64::from(batch) * p.length_stride).unwrap_or(0) as i32,
        };

        let (first, last) = (seen(p, rows.start, length), seen(p, rows.end - 1, length));
        let all_steps = ((last.end - first.start).max(0) as u32).div_ceil(step_keys);
        let share = splits.quotient(all_steps + splits.get() - 1);
        let steps = all_steps.min(split * share)..all_steps.min((split + 1) * share);
        let (keys, common_keys) = (first.start..last.end, last.start..first.end);
        Work {
            p,
            problem,
            batch,
            key_head,
            rows,
            column_part,
            split,
            length,
            keys,
            common_keys,
            steps,
            step_keys,
        }
    }

    /// The same, but with one step, before the first key, in place of none.
    #[inline(always)]
    pub fn with_a_step(mut self) -> Self {
        if self.steps.is_empty() {
            (self.keys.end, self.steps) = (0, 0..1);
        }
        self
    }

    /// The first key of a step. That of the last step may be negative.
    #[inline(always)]
    pub fn first_key(&self, step: u32) -> i32 {
        self.keys.end - ((step + 1) * self.step_keys) as i32
    }

    /// The first element of the query in the tile's row `row`; null past its rows.
    #[inline(always)]
    pub fn query<T>(&self, row: u32) -> Global<T> {
        self.p.row_of(&self.p.q, self.problem, self.rows.start + row)
    }

    /// Sets to -∞ the scores of the keys that the tile's rows from `first_row` on do not see.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn hide_unseen<const ROWS: usize, const KEYS: usize>(
        &self,
        scores: &mut RegisterTile<ROWS, KEYS>,
        first_row: u32,
        step: u32,
    ) {
        let first_key = self.first_key(step);
        let keys = |row: u32| seen(self.p, self.rows.start + first_row + row, self.length);
        if first_key < self.common_keys.start {
            scores.fill_beside(true, |row| keys(row).start - first_key, f32::NEG_INFINITY);
        }
        if first_key + KEYS as i32 > self.common_keys.end {
            scores.fill_beside(false, |row| keys(row).end - first_key, f32::NEG_INFINITY);
        }
    }
}

/// The keys that a row sees. The queries are the last positions of the `length`.
#[inline(always)]
fn seen(p: &Params, row: u32, length: i32) -> Range<i32> {
    p.sight.keys(length - p.queries as i32 + p.group.quotient(row) as i32, length)
}
