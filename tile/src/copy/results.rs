//! From registers to shared or global memory.

use core::ops::Range;

use warpsmith_device::{Arch, Float, Shared, mma, opaque, thread, warp};

use crate::product::Side;
use crate::{
    GlobalTile, OperandTile, PaddedTile, RegisterTile, SharedTile, slice_depth, vector_len,
};
use crate::{RegisterLayout, TensorCores};

impl<const ROWS: usize, const COLUMNS: usize, L: RegisterLayout> RegisterTile<ROWS, COLUMNS, L> {
    /// Writes the tile to shared memory as it is.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn store_padded(&self, to: &PaddedTile) {
        let (own, run) = (
            to.moved([L::ROWS.first_afresh(), L::COLUMNS.first_afresh()]),
            L::COLUMNS.access_len(),
        );
        for i in 0..Self::HELD_ROWS {
            for turn in 0..Self::HELD_COLUMNS / run {
                let to = own.at([L::ROWS.past_first(i), L::COLUMNS.past_first(turn * run)]);
                let value = |j: usize| self.get(i, turn * run + j);
                match run {
                    1 => to.store(value(0)),
                    2 => to.store_array([value(0), value(1)]),
                    _ => to.store_array([value(0), value(1), value(2), value(3)]),
                }
            }
        }
    }

    /// Writes the tile to shared memory with its columns as rows.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn store_padded_transposed(&self, to: &PaddedTile) {
        let own = to.moved([L::COLUMNS.first_afresh(), L::ROWS.first_afresh()]);
        for j in 0..Self::HELD_COLUMNS {
            for i in 0..Self::HELD_ROWS {
                own.at([L::COLUMNS.past_first(j), L::ROWS.past_first(i)]).store(self.get(i, j));
            }
        }
    }
}

impl<const ROWS: usize, const COLUMNS: usize> RegisterTile<ROWS, COLUMNS> {
    /// Rounds the tile to `T`, and writes what lies inside `to`, whose rows are whole, aligned pairs
    /// of neighbours. With f32, each store fills whole 32-byte sectors.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn store<T: Float>(&self, to: &GlobalTile<T>) {
        let (rows, columns) = (TensorCores::ROWS, TensorCores::COLUMNS);
        let own = to.with_contiguous_rows().moved([rows.first_afresh(), columns.first_afresh()]);
        for i in 0..Self::HELD_ROWS {
            let row = own.moved([rows.past_first(i), 0]);
            let inside = opaque(row.inside_row(COLUMNS as u32));
            for pair in 0..Self::HELD_COLUMNS / 2 {
                let past = columns.past_first(2 * pair);
                if past < inside {
                    row.first.add(past).store_array(self.rounded_pair(i, pair));
                }
            }
        }
    }

    /// Writes the tile to the first `ROWS` by `COLUMNS` of `to`, which is row-major.
    #[inline(always)]
    #[track_caller]
    pub fn store_shared(&self, to: &SharedTile<f32>) {
        Self::for_each_pair(to, |i, pair, at| at.store_array(self.rounded_pair(i, pair)));
    }

    /// The inverse of [`store_shared`](Self::store_shared).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn load_shared(from: &SharedTile<f32>) -> Self {
        let mut tile = Self::ZERO;
        Self::for_each_pair(from, |i, pair, at| {
            let [left, right] = at.load_array();
            tile.set(i, 2 * pair, left);
            tile.set(i, 2 * pair + 1, right);
        });
        tile
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn for_each_pair(tile: &SharedTile<f32>, mut visit: impl FnMut(usize, usize, Shared<f32>)) {
        assert!(!tile.layout.transposed, "the tile is not row-major");
        let (rows, columns) = (TensorCores::ROWS, TensorCores::COLUMNS);
        let own = tile.spot([rows.first(), columns.first()]);
        for i in 0..Self::HELD_ROWS {
            for pair in 0..Self::HELD_COLUMNS / 2 {
                visit(i, pair, own.moved([rows.past_first(i), columns.past_first(2 * pair)]));
            }
        }
    }

    #[inline(always)]
    pub(super) fn rounded_pair<T: Float>(&self, i: usize, pair: usize) -> [T; 2] {
        T::narrow([self.get(i, 2 * pair), self.get(i, 2 * pair + 1)])
    }
}

impl<T: Float> SharedTile<T> {
    /// One warp writes what lies inside `to` of this row-major tile. The rows of `to` are whole,
    /// aligned vectors of 16 bytes.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn store_vectors(&self, to: &GlobalTile<T>) {
        let ([rows, columns], lane) = (self.shape(), opaque(warp::lane()));
        let in_row = columns / vector_len::<T>();
        assert!(warp::SIZE.is_multiple_of(in_row), "the lanes cannot share a row evenly");
        let first = [lane / in_row, lane % in_row * vector_len::<T>()];
        let own = to.with_contiguous_rows().moved(first);
        for turn in 0..rows * in_row / warp::SIZE {
            let down = turn * warp::SIZE / in_row;
            let (to, from) = (own.moved([down, 0]), self.at([first[0] + down, first[1]]));
            if to.inside_row(1) > 0 {
                to.first.cast().store(from.cast::<[u32; 4]>().load());
            }
        }
    }
}

impl<T: Float, const ROWS: usize, const COLUMNS: usize> OperandTile<T, ROWS, COLUMNS> {
    /// Writes its `rows` to `to`, which is row-major and one panel wide, and `down` rows further there.
    /// The others go to the 512 aligned bytes of `waste`. Needs sm_90a.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn store_some(&self, rows: Range<u32>, down: i32, to: &SharedTile<T>, waste: Shared<u8>) {
        let (lane, vector) = (warp::lane(), vector_len::<T>());
        for strip in 0..ROWS / 16 {
            let row = 16 * strip as u32 + lane % 16;
            let own = to.spot([row.wrapping_add_signed(down), lane / 16 * vector]);
            for slice in 0..Self::SLICES {
                let line = own.moved([0, slice_depth::<T>() * slice as u32]).cast();
                let line = if (row >= rows.start) & (row < rows.end) {
                    line
                } else {
                    waste.add(16 * lane).cast()
                };
                mma::store_matrices::<4, false>(line, self.block(strip, slice));
            }
        }
    }

    /// Writes the first `ROWS` by `COLUMNS` of `to`, which is row-major.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn store(&self, to: &SharedTile<T>) {
        assert!(!to.layout.transposed, "the tile is not row-major");
        let word = TensorCores::COLUMNS.first() / 2 * vector_len::<T>() / 4;
        for strip in 0..ROWS / 16 {
            for slice in 0..Self::SLICES {
                let block = self.block(strip, slice);
                let [top, left] = [16 * strip as u32, slice_depth::<T>() * slice as u32];
                if thread::tier() == Arch::Sm90a {
                    let line = to.block_spot(Side::Lhs).moved([top, left]);
                    mma::store_matrices::<4, false>(line.cast(), block);
                    continue;
                }
                let own = to.spot([TensorCores::ROWS.first(), word]);
                for quarter in 0..4 {
                    let corner = [top + quarter % 2 * 8, left + quarter / 2 * vector_len::<T>()];
                    own.moved(corner).cast().store(block[quarter as usize]);
                }
            }
        }
    }
}
