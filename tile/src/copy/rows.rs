//! Between tiles and rows that lie anywhere in global memory.

use core::ops::Range;

use warpsmith_device::{Arch, Float, Global, Shared, cp_async, opaque, rolled, thread, warp};

use crate::{
    PerColumn, PerRow, RegisterLayout, RegisterTile, SharedLayout, SharedTile, TensorCores,
    vector_len,
};

/// What the rows of a matrix have in common, wherever each starts.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RowForm {
    /// The distance between a row's elements.
    pub step: u64,
    /// How many it has.
    pub len: u32,
    /// Every row is made of whole, aligned vectors of 16 bytes.
    pub in_vectors: bool,
}

impl<T: Float> SharedLayout<T> {
    /// The row that the calling thread finds for [`SharedTile::start_found`]. It may lie past the last.
    #[inline(always)]
    pub fn row_to_find(self, threads: u32) -> u32 {
        let (own, lanes) = (opaque(thread::thread_idx()) % threads, self.lanes_of_a_row());
        let (pace, of_warp, lane) = (threads / lanes, warp::SIZE / lanes, own % warp::SIZE);
        lane / of_warp * pace + own / warp::SIZE * of_warp + lane % of_warp
    }

    /// The threads that share a row, a panel at a time.
    #[inline(always)]
    fn lanes_of_a_row(self) -> u32 {
        self.panel()[0] / vector_len::<T>()
    }
}

impl<T: Float> SharedTile<T> {
    /// Starts copying rows, from their column `first` on, into this row-major tile. Row `r` starts at
    /// `row(r)`. A null one, and what lies past the end of any, gives zeros.
    ///
    /// The callers are an aligned run of `threads`, which share the tile's vectors evenly. From
    /// sm_80 on, the copy belongs to the group that [`cp_async::commit`] closes next.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn start_gather(
        &self,
        threads: u32,
        form: &RowForm,
        first: u32,
        row: impl Fn(u32) -> Global<T>,
    ) {
        if form.in_vectors {
            return self.gather_vectors(threads, first..form.len, |_, r| {
                let from = row(r);
                (from, !from.is_null())
            });
        }
        let ([rows, columns], own) = (self.shape(), thread::thread_idx() % threads);
        for turn in rolled(0..rows * columns / threads) {
            let [r, c] = [(turn * threads + own) / columns, (turn * threads + own) % columns];
            let (from, column) = (row(r), first + c);
            let is_inside = !from.is_null() && column < form.len;
            self.at([r, c]).store(if is_inside {
                from.add(u64::from(column) * form.step).load()
            } else {
                T::zeroed()
            });
        }
    }

    /// As [`start_gather`](Self::start_gather), for at most `threads` rows that are costly to find: each
    /// is found by one thread. Their `len` elements are whole, aligned vectors.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn start_joint_gather(&self, threads: u32, len: u32, row: impl FnOnce(u32) -> Global<T>) {
        self.start_found(threads, len, self.find(threads, row));
    }

    /// The calling thread's [row](SharedLayout::row_to_find), or null.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn find(&self, threads: u32, row: impl FnOnce(u32) -> Global<T>) -> Global<T> {
        let own = self.layout.row_to_find(threads);
        if own < self.shape()[0] { row(own) } else { Global::NULL }
    }

    /// The same, once the thread has `found` its [row](SharedLayout::row_to_find).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn start_found(&self, threads: u32, len: u32, found: Global<T>) {
        assert!(self.shape()[0] <= threads, "the rows are more than the threads");
        let lanes = self.layout.lanes_of_a_row();
        let (finder, pace) = (opaque(warp::lane()) / lanes, warp::SIZE / lanes);
        let present = warp::ballot(!found.is_null()) >> finder;
        let [low, high]: [u32; 2] = bytemuck::must_cast(found.address());
        self.gather_vectors(threads, 0..len, |turn, _| {
            let from_finder = |word| warp::shuffle(word, turn * pace + finder);
            let address = bytemuck::must_cast([from_finder(low), from_finder(high)]);
            (Global::from_address(address), present >> (turn * pace) & 1 == 1)
        });
    }

    /// `row` gets the calling thread's turn, and the row that it takes in that. It says whether that exists.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    fn gather_vectors(
        &self,
        threads: u32,
        wanted: Range<u32>,
        row: impl Fn(u32, u32) -> (Global<T>, bool),
    ) {
        /// So many rows are found before the first is copied.
        const BATCH: usize = 4;
        let ([rows, columns], [width, _]) = (self.shape(), self.layout.panel());
        let (own, lanes) = (opaque(thread::thread_idx()) % threads, self.layout.lanes_of_a_row());
        let (pace, [top, left]) = (threads / lanes, [own / lanes, own % lanes * vector_len::<T>()]);
        assert!(rows.is_multiple_of(pace), "the threads cannot share the tile evenly");
        let (spot, first) = (self.spot([top, left]), wanted.start + left);
        for batch in 0..rows.div_ceil(pace * BATCH as u32) {
            let (start, mut sources) = (batch * BATCH as u32, [(Global::NULL, false); BATCH]);
            let count = BATCH.min((rows / pace - start) as usize);
            for i in 0..count {
                sources[i] = row(start + i as u32, top + (start + i as u32) * pace);
            }
            for panel in 0..columns / width {
                let to = |i: usize| spot.moved([(start + i as u32) * pace, panel * width]);
                let mut held = [[0u32; 4]; BATCH];
                for i in 0..count {
                    let from = sources[i]
                        .0
                        .stepped(u64::from(first) * size_of::<T>() as u64)
                        .add(panel * width);
                    let exists = sources[i].1 & (first + panel * width < wanted.end);
                    if thread::tier() != Arch::Sm75 {
                        cp_async::copy_vector_or_zeros(to(i), from, exists);
                    } else if exists {
                        held[i] = from.cast().load();
                    }
                }
                for i in 0..if thread::tier() == Arch::Sm75 { count } else { 0 } {
                    to(i).cast().store(held[i]);
                }
            }
        }
    }
}

/// Where in global memory each row of a [`RegisterTile`] goes. Null stands for nowhere.
#[derive(Clone, Copy)]
pub struct RowAddresses<const ROWS: usize>([Global<u8>; ROWS]);

impl<const ROWS: usize> RowAddresses<ROWS> {
    /// No row goes anywhere.
    pub const NOWHERE: Self = RowAddresses([Global::NULL; ROWS]);

    /// Row `r` starts at `row(r)`.
    #[inline(always)]
    pub fn from_fn(row: impl Fn(u32) -> Global<u8>) -> Self {
        let (mut addresses, rows) = (Self::NOWHERE, TensorCores::ROWS);
        let top = rows.first_afresh();
        for i in 0..rows.held(ROWS) {
            addresses.0[i] = row(top + rows.past_first(i));
        }
        addresses
    }

    /// This lane's `i`th row from column `first` on, and how many of its elements lie before `end`.
    #[inline(always)]
    fn own<T>(&self, i: usize, first: u32, end: u32) -> (Global<T>, u32) {
        let inside = if self.0[i].is_null() { 0 } else { end.saturating_sub(first) };
        (self.0[i].cast().add(first), opaque(inside))
    }
}

impl<const ROWS: usize, const COLUMNS: usize> RegisterTile<ROWS, COLUMNS> {
    /// Rounds the tile to `T`, and writes its first columns to the `columns` of the rows. Those are
    /// whole, aligned pairs of neighbours.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn store_rows<T: Float>(&self, rows: &RowAddresses<ROWS>, columns: Range<u32>) {
        let left = columns.start + TensorCores::COLUMNS.first_afresh();
        for i in 0..Self::HELD_ROWS {
            let (to, inside) = rows.own::<T>(i, left, columns.end);
            for pair in 0..Self::HELD_COLUMNS / 2 {
                let past = TensorCores::COLUMNS.past_first(2 * pair);
                if past < inside {
                    to.add(past).store_array(self.rounded_pair(i, pair));
                }
            }
        }
    }

    /// As [`store_rows`](Self::store_rows), for columns that are whole, aligned vectors of halves.
    /// `COLUMNS` is a multiple of 32. The lanes of a row trade pairs until each has a vector.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn store_vector_rows<T: Float>(&self, rows: &RowAddresses<ROWS>, columns: Range<u32>) {
        assert!(size_of::<T>() == 2 && COLUMNS.is_multiple_of(32), "the rows are not in vectors");
        let turn = TensorCores::COLUMNS.first_afresh() / 2;
        for i in 0..Self::HELD_ROWS {
            let (to, inside) =
                rows.own::<T>(i, columns.start + turn * vector_len::<T>(), columns.end);
            for part in 0..COLUMNS / 32 {
                let word = |pair| bytemuck::cast(self.rounded_pair::<T>(i, 4 * part + pair));
                let mut words: [u32; 4] = [word(0), word(1), word(2), word(3)];
                for &(low, bit) in &[(0, 1), (2, 1), (0, 2), (1, 2)] {
                    let ([a, b], is_low) = ([words[low], words[low + bit]], turn & bit as u32 == 0);
                    let traded = warp::shuffle_xor(if is_low { b } else { a }, bit as u32);
                    words[low] = if is_low { a } else { traded };
                    words[low + bit] = if is_low { traded } else { b };
                }
                if 32 * (part as u32) < inside {
                    to.add(32 * part as u32).cast().store(words);
                }
            }
        }
    }
}

impl<const ROWS: usize> PerRow<ROWS> {
    /// Writes each entry, and after it `other`'s, at an even `column` of its row of f32.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn store_beside(&self, other: &Self, rows: &RowAddresses<ROWS>, column: u32) {
        let left = column + TensorCores::COLUMNS.first_afresh();
        for i in 0..TensorCores::ROWS.held(ROWS) {
            if let (to, 1..) = rows.own::<f32>(i, left, column + 2) {
                to.store_array([self.values[i], other.values[i]]);
            }
        }
    }

    /// Writes the entries as neighbours, where [`load`](Self::load) will find them.
    #[inline(always)]
    #[track_caller]
    pub fn store(&self, to: Shared<f32>) {
        let rows = TensorCores::ROWS;
        for i in 0..if TensorCores::COLUMNS.first() == 0 { rows.held(ROWS) } else { 0 } {
            to.add(rows.first() + rows.past_first(i)).store(self.values[i]);
        }
    }
}

impl<const COLUMNS: usize> PerColumn<COLUMNS> {
    /// Starts copying `len` values, and zeros after them, to where [`load`](Self::load) will find
    /// them. They are whole, aligned vectors, at most one for each lane of the calling warp. The copy
    /// belongs to the group that [`cp_async::commit`] closes next.
    #[inline(always)]
    #[track_caller]
    pub fn start_copy<T: Float>(to: Shared<T>, from: Global<T>, len: u32) {
        assert!(COLUMNS as u32 <= warp::SIZE * vector_len::<T>(), "the lanes are too few");
        let first = warp::lane() * vector_len::<T>();
        if first < COLUMNS as u32 {
            let bytes = if first < len { 16 } else { 0 };
            cp_async::copy::<T, 16>(to.add(first), from.add(first), bytes);
        }
    }
}
