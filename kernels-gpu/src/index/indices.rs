//! Indices that a tensor holds, which may be anything.

use warpsmith_device::{Global, atomic};

/// A tensor of i32 or of i64, whose values must lie below a limit.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Indices {
    /// The first of them; null where they are optional, and absent.
    pub first: Global<u8>,
    /// Whether they are i64.
    pub wide: bool,
    /// The least value that is too large. It is not 0, so a report never is.
    pub limit: u64,
    /// Where a value out of range is reported.
    pub report: Global<i64>,
}

impl Indices {
    /// Stands for an absent optional argument.
    pub const NONE: Self =
        Self { first: Global::NULL, wide: false, limit: 1, report: Global::NULL };

    /// The value at `offset`, whatever it is.
    #[inline(always)]
    pub fn unchecked(&self, offset: u64) -> i64 {
        match self.wide {
            true => self.first.cast::<i64>().add(offset).load(),
            false => self.first.cast::<i32>().add(offset).load().into(),
        }
    }

    /// `value` if it is in range. If not, it is reported.
    #[inline(always)]
    pub fn check(&self, value: i64) -> Option<u64> {
        let is_valid = (value as u64) < self.limit;
        if !is_valid {
            atomic::report(self.report, value);
        }
        is_valid.then_some(value as u64)
    }

    /// The value at `offset`, [checked](Self::check).
    #[inline(always)]
    pub fn get(&self, offset: u64) -> Option<u64> {
        self.check(self.unchecked(offset))
    }
}
