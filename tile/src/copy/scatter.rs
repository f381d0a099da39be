//! From registers to any places in shared memory.

use warpsmith_device::{Float, Shared};

use crate::{RegisterLayout, RegisterTile, TensorCores};

/// Writes 16 rows of results to shared memory, from left to right and element by element, so that
/// each row may lie anywhere and need no alignment.
pub struct Scatter<T> {
    /// The next element of each of this lane's rows.
    next: [Shared<T>; 2],
    step: u32,
}

impl<T: Float> Scatter<T> {
    /// Row `r` starts at `row(r)`, and its columns are `step` elements apart.
    #[inline(always)]
    pub fn new(row: impl Fn(u32) -> Shared<T>, step: u32) -> Self {
        let (top, left) = (TensorCores::ROWS.first_afresh(), TensorCores::COLUMNS.first_afresh());
        let own = |i: usize| row(top + TensorCores::ROWS.past_first(i)).add(left * step);
        Scatter { next: [own(0), own(1)], step }
    }

    /// Rounds and writes the next 8 columns. All rows then leave a `gap` of so many elements.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn write(&mut self, columns: &RegisterTile<16, 8>, gap: u32) {
        for i in 0..2 {
            let [left, right] = columns.rounded_pair(i, 0);
            self.next[i].store(left);
            self.next[i].add(self.step).store(right);
        }
        let distance = 8 * self.step + gap;
        self.next = [self.next[0].add(distance), self.next[1].add(distance)];
    }
}
