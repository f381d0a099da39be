//! Which rows and keys a block takes.

use warpsmith_device::{Float, Global, Shared};
use warpsmith_tile::RegisterTile;

use super::params::{Cache, Params};
use super::schedule::Item;

/// The rows and the keys of an [`Item`].
pub(super) struct Work<'a> {
    pub p: &'a Params,
    pub problem: u32,
    pub column_part: u32,
    split: u32,
    pub cache: Cache,
    pub walk: Walk,
}

/// How a tile of rows goes back through its keys.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    pub steps: u32,
    /// Where the keys of the first step end.
    end: i32,
    /// The start and the end of those that every row sees.
    common: [i32; 2],
    pub first_row: u32,
    /// The live length of the batch row.
    pub length: i32,
}

impl<'a> Work<'a> {
    /// The item with this number, in steps of `step_keys` that end on a multiple of `grain`, a power of two.
    /// A length out of range counts as 0.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn new(p: &'a Params, number: u32, step_keys: u32, grain: u32) -> Self {
        let Item { problem, row_tile, split, column_part } = p.schedule.item(number);
        let ((batch, head), splits) = (p.key_heads.div_rem(problem), &p.schedule.splits);
        let length = match p.lengths.first.is_null() {
            true => p.keys as i32,
            false => p
                .lengths
                .get(u64::from(batch) * p.length_stride)
                .map_or(0, |given| given as u32 + p.length_lead) as i32,
        };
        let first_row = row_tile * p.tile_rows;
        let last_row = p.rows().min(first_row + p.tile_rows) - 1;
        let (first, last) = (p.seen(first_row, length), p.seen(last_row, length));

        let end = (last.end + grain as i32 - 1) & -(grain as i32);
        let all_steps = ((end - first.start).max(0) as u32).div_ceil(step_keys);
        let share = splits.quotient(all_steps + splits.get() - 1);
        let steps = all_steps.saturating_sub(split * share).min(share);
        let end = if steps == 0 { 0 } else { end - (split * share * step_keys) as i32 };
        let walk = Walk { steps, end, common: [last.start, first.end], first_row, length };
        Work {
            p,
            problem,
            column_part,
            split,
            cache: Cache { batch, head, start: first.start },
            walk,
        }
    }

    /// The first element of the query in the tile's row `row`; null past the problem's rows.
    #[inline(always)]
    pub fn query<T>(&self, row: u32) -> Global<T> {
        self.p.row_of(&self.p.q, self.problem, self.walk.first_row + row)
    }

    /// Where that row's results go, in the output or for the merge.
    #[inline(always)]
    pub fn destination<T: Float>(&self, row: u32) -> Global<u8> {
        let (p, row) = (self.p, self.walk.first_row + row);
        match p.is_split() && row < p.rows() {
            true => p.partial(self.problem * p.rows() + row, self.split).cast(),
            false => p.row_of::<T>(&p.out, self.problem, row).cast(),
        }
    }
}

impl Walk {
    /// The first of a step's `keys`. That of the last step may be negative. A walk of no steps ends
    /// at 0.
    #[inline(always)]
    pub fn first_key(&self, step: u32, keys: u32) -> i32 {
        self.end - ((step + 1) * keys) as i32
    }

    /// Sets to -∞ the scores of the keys that their rows do not see. The corner of `scores` is at a row
    /// of the tile, and a key.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn hide_unseen<const ROWS: usize, const KEYS: usize>(
        &self,
        p: &Params,
        scores: &mut RegisterTile<ROWS, KEYS>,
        (top, first_key): (u32, i32),
    ) {
        let keys = |row: u32| p.seen(self.first_row + top + row, self.length);
        if first_key < self.common[0] {
            scores.fill_beside(true, |row| keys(row).start - first_key, f32::NEG_INFINITY);
        }
        if first_key + KEYS as i32 > self.common[1] {
            scores.fill_beside(false, |row| keys(row).end - first_key, f32::NEG_INFINITY);
        }
    }

    /// Leaves it for other warps, at 32 aligned bytes.
    #[inline(always)]
    pub fn store(&self, to: Shared<i32>) {
        to.store_array([self.steps as i32, self.end, self.common[0], self.common[1]]);
        to.add(4).store_array([self.first_row as i32, self.length]);
    }

    /// The inverse of [`store`](Self::store).
    #[inline(always)]
    pub fn load(from: Shared<i32>) -> Self {
        let ([steps, end, start, stop], [first_row, length]) =
            (from.load_array(), from.add(4).load_array());
        Walk {
            steps: steps as u32,
            end,
            common: [start, stop],
            first_row: first_row as u32,
            length,
        }
    }
}
