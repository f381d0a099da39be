//! Attention, and the rotation of its queries and keys.

use warpsmith_kernels::attention::{Scoring, Sight};

use super::{Flaw, Precision};
use crate::tensor::Reading;

/// The largest head: its queries must fit in the smallest shared memory.
pub(crate) const MAX_HEAD_SIZE: usize = 512;

/// A checked call whose result is not empty.
pub(crate) struct Attending<'a> {
    /// `[batch, heads, queries, head size]`.
    pub q: Reading<'a>,
    /// `[batch, key heads, keys, head size]`; with a table, blocks and their keys in place of those two.
    pub k: Reading<'a>,
    pub v: Reading<'a>,
    /// `[batch, heads, queries, keys]`.
    pub mask: Option<Reading<'a>>,
    /// `[batch]`.
    pub lengths: Option<Reading<'a>>,
    /// What is added to each. It is the queries, if they are the positions of the first, and at most `keys`.
    pub length_lead: usize,
    /// `[batch, blocks of a row]`.
    pub table: Option<Reading<'a>>,
    /// The most keys that a batch row can have.
    pub keys: usize,
    pub sight: Sight,
    pub scoring: Scoring,
    pub precision: Precision,
}

impl Attending<'_> {
    /// The least of the `lengths` that is too large, and what is then wrong.
    pub fn length_rule(&self) -> (usize, Flaw) {
        let flaw = if self.length_lead > 0 { Flaw::QueryStart } else { Flaw::KeyLength };
        (self.keys + 1 - self.length_lead, flaw)
    }

    /// The query heads that share a key head.
    pub fn group(&self) -> usize {
        self.q.shape()[1] / self.k.shape()[1]
    }

    /// A problem is one key head of one batch row.
    pub fn problems(&self) -> usize {
        self.q.shape()[0] * self.k.shape()[1]
    }

    /// The queries of a problem, over its group of heads.
    pub fn rows(&self) -> usize {
        self.q.shape()[2] * self.group()
    }
}

/// A checked rotation that is not empty.
pub(crate) struct Rotation<'a> {
    /// `[batch, heads, length, head size]`.
    pub x: Reading<'a>,
    /// The cosines and the sines: `[positions, pairs]`, with contiguous rows.
    pub tables: [Reading<'a>; 2],
    /// `[batch, length]`.
    pub positions: Option<Reading<'a>>,
    /// Whether a row's place along the length is added to its position, or to 0.
    pub counts: bool,
    pub interleaved: bool,
}

impl Rotation<'_> {
    /// Those of the positions, along the batch and the length.
    pub fn position_strides(&self) -> [usize; 2] {
        self.positions.as_ref().map_or([0; 2], |at| [0, 1].map(|axis| at.layout.strides()[axis]))
    }
}
