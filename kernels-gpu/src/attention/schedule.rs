//! The order of the work, and which block does which.
//!
//! Under a causal mask later rows see more keys, so the longest tiles should start first, in all
//! problems. But a problem's tiles should also run close together, while its keys are in L2. So the
//! problems come in *sections*, and a section's tiles in the order of their length.

use warpsmith_device::thread;

use crate::index::Divisor;

/// What a block does at a time.
pub(super) struct Item {
    pub problem: u32,
    pub row_tile: u32,
    pub split: u32,
    pub column_part: u32,
}

/// All the items of a launch.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    items: u32,
    row_tiles: u32,
    /// The problems of a whole section, and of the one after those.
    widths: [Divisor; 2],
    whole_sections: u32,
    section_tiles: Divisor,
    /// The items that share a tile's keys.
    pub(super) splits: Divisor,
    /// Those that share its columns of the output.
    column_parts: Divisor,
}

impl Schedule {
    /// For so many problems, tiles of rows in each, splits of a tile's keys, and parts of its columns.
    /// None is 0, and their product is below 2^31.
    pub fn new(
        [problems, row_tiles, splits, column_parts]: [u32; 4],
        section_problems: u32,
    ) -> Self {
        Schedule {
            items: problems * row_tiles * splits * column_parts,
            row_tiles,
            widths: [section_problems, (problems % section_problems).max(1)].map(Divisor::new),
            whole_sections: problems / section_problems,
            section_tiles: Divisor::new(section_problems * row_tiles),
            splits: Divisor::new(splits),
            column_parts: Divisor::new(column_parts),
        }
    }

    /// The item with this number. The last section ends on its shortest tiles, and those before it
    /// rise and fall in turn, so that neighbours are always of about one length.
    #[inline(always)]
    pub(super) fn item(&self, number: u32) -> Item {
        let (rest, column_part) = self.column_parts.div_rem(self.items - 1 - number);
        let (rest, split) = self.splits.div_rem(rest);
        let (section, place) = self.section_tiles.div_rem(rest);
        let [whole, rest] = &self.widths;
        let (rank, member) =
            if section < self.whole_sections { whole.div_rem(place) } else { rest.div_rem(place) };
        let row_tile = if section % 2 == 0 { rank } else { self.row_tiles - 1 - rank };
        Item { problem: section * whole.get() + member, row_tile, split, column_part }
    }

    /// The numbers of the calling block's items.
    #[inline(always)]
    pub(super) fn own_numbers(&self) -> impl Iterator<Item = u32> {
        self.numbers_of(thread::block_idx_x(), thread::grid_dim_x())
    }

    /// The items are dealt to and fro, which evens out lengths that change steadily.
    #[inline(always)]
    fn numbers_of(&self, block: u32, blocks: u32) -> impl Iterator<Item = u32> {
        let (mut next, mut leap) = (block, 2 * (blocks - block) - 1);
        core::iter::from_fn(move || {
            let number = next;
            (next, leap) = (next + leap, 2 * blocks - leap);
            (number < self.items).then_some(number)
        })
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_item_is_dealt_once() {
        for (sizes, section, blocks) in
            [([7, 5, 2, 3], 3, 4), ([5, 1, 1, 1], 1, 5), ([9, 4, 1, 1], 9, 7)]
        {
            let schedule = Schedule::new(sizes, section);
            let numbers = (0..blocks).flat_map(|block| schedule.numbers_of(block, blocks));
            let mut seen = BTreeSet::new();
            for Item { problem, row_tile, split, column_part } in numbers.map(|n| schedule.item(n))
            {
                let place = [problem, row_tile, split, column_part];
                assert!((0..4).all(|axis| place[axis] < sizes[axis]) && seen.insert(place));
            }
            assert_eq!(seen.len() as u32, sizes.iter().product::<u32>());
        }
    }

    #[test]
    fn causal_tiles_are_shared_evenly() {
        for (problems, tiles, section) in [(32, 8, 32), (32, 64, 11), (37, 40, 19), (128, 22, 26)] {
            let schedule = Schedule::new([problems, tiles, 1, 1], section);
            let steps = |block| {
                schedule.numbers_of(block, 132).map(|n| schedule.item(n).row_tile + 1).sum::<u32>()
            };
            let (most, all) =
                ((0..132).map(steps).max().unwrap(), (0..132).map(steps).sum::<u32>());
            assert!(most * 132 * 100 <= all * 104, "{problems} by {tiles}: {most} of {all}");
        }
    }
}
