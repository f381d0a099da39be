//! Results that go straight between registers and global memory, 16 bytes to a lane.
//!
//! The tensor cores give a lane two neighbouring columns. If four products each take every fourth
//! column of their right factor, it has eight.

use warpsmith_device::{Float, Global, rolled};

use crate::{GlobalTile, Octets, RegisterLayout, RegisterTile};

const RUN: usize = Octets::COLUMNS.run;

impl<const ROWS: usize, const COLUMNS: usize> RegisterTile<ROWS, COLUMNS, Octets> {
    /// The tile whose column `c` is column `c / 4` of part `c % 4`. No value changes lanes.
    #[inline(always)]
    pub fn interleaved<const PART: usize>(parts: &[RegisterTile<ROWS, PART>; 4]) -> Self {
        const { assert!(4 * PART == COLUMNS, "the parts do not make up the tile") };
        let mut tile = Self::ZERO;
        tile.update(|_, i, j| parts[j % 4].get(i, j / 4));
        tile
    }

    /// Passes this lane's octets to `f`, but for some past the first `rows`. The registers rotate past one
    /// copy of it, which suits a long function.
    #[inline(always)]
    pub fn map_octets_in_turn(&mut self, rows: u32, f: impl Fn(&mut [f32; RUN])) {
        let (in_row, octets) =
            (Self::HELD_COLUMNS / RUN, Self::HELD_ROWS * Self::HELD_COLUMNS / RUN);
        let place = |octet: usize, j: usize| (octet / in_row, octet % in_row * RUN + j);
        for turn in rolled(0..octets as u32) {
            let mut first = core::array::from_fn(|j| self.get(0, j));
            if Octets::ROWS.past_first(turn as usize / in_row) < rows {
                f(&mut first);
            }
            for octet in 0..octets {
                for j in 0..RUN {
                    let (to, from) = (place(octet, j), place(octet + 1, j));
                    let next = if octet + 1 < octets { self.get(from.0, from.1) } else { first[j] };
                    self.set(to.0, to.1, next);
                }
            }
        }
    }

    /// Reads halves from rows of whole, aligned eights.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn load<T: Float>(from: &GlobalTile<T>) -> Self {
        let mut tile = Self::ZERO;
        Self::for_each_octet(from, |i, first, at, is_inside| {
            let values = T::widen(at.load_if(is_inside));
            (0..RUN).for_each(|j| tile.set(i, first + j, values[j]));
        });
        tile
    }

    /// Rounds the tile to halves, and writes what lies inside such rows.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn store<T: Float>(&self, to: &GlobalTile<T>) {
        Self::for_each_octet(to, |i, first, at, is_inside| {
            at.store_if(is_inside, T::narrow(core::array::from_fn(|j| self.get(i, first + j))));
        });
    }

    /// Visits this lane's octets: the row and the first column of those that it holds, their place in
    /// `matrix`, and whether that exists.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn for_each_octet<T: Float>(
        matrix: &GlobalTile<T>,
        mut visit: impl FnMut(usize, usize, Global<[T; RUN]>, bool),
    ) {
        assert!(size_of::<T>() == 2, "the values are not halves");
        let (rows, columns) = (Octets::ROWS, Octets::COLUMNS);
        let own =
            matrix.with_contiguous_rows().moved([rows.first_afresh(), columns.first_afresh()]);
        let mut row = own.first;
        for i in 0..Self::HELD_ROWS {
            for first in (0..Self::HELD_COLUMNS / RUN).map(|octet| octet * RUN) {
                let past = [rows.past_first(i), columns.past_first(first)];
                let is_inside = (own.left[0] > past[0] as i32) & (own.left[1] > past[1] as i32);
                visit(i, first, row.add(past[1]).cast(), is_inside);
            }
            row =
                row.stepped(u64::from(rows.past_first(1)) * own.strides[0] * size_of::<T>() as u64);
        }
    }
}
