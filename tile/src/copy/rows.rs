//! Between tiles and rows that lie anywhere in global memory.

use warpsmith_device::{Arch, Float, Global, Shared, cp_async, opaque, rolled, thread, warp};

use crate::{PerColumn, PerRow, RegisterLayout, RegisterTile, SharedTile, TensorCores, vector_len};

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
        /// Finding a row may take a load, so several are found before the first is copied.
        const BATCH: usize = 4;
        let ([rows, columns], own) = (self.shape(), thread::thread_idx() % threads);
        if !form.in_vectors {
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
            return;
        }

        let vectors = columns / vector_len::<T>();
        let turns = rows * vectors / threads;
        assert!(turns * threads == rows * vectors, "the threads cannot share the tile evenly");
        let place = |turn: u32| match threads.is_multiple_of(vectors) {
            true => [turn * (threads / vectors) + own / vectors, own % vectors * vector_len::<T>()],
            false => [
                (turn * threads + own) / vectors,
                (turn * threads + own) % vectors * vector_len::<T>(),
            ],
        };
        for batch in 0..turns.div_ceil(BATCH as u32) {
            let (start, mut sources) = (batch * BATCH as u32, [Global::NULL; BATCH]);
            let count = BATCH.min((turns - start) as usize);
            for i in 0..count {
                let [r, c] = place(start + i as u32);
                let from = row(r);
                sources[i] = if from.is_null() || first + c >= form.len {
                    Global::NULL
                } else {
                    from.add(first + c)
                };
            }
            let mut held = [[0u32; 4]; BATCH];
            for i in 0..count {
                let (to, from) = (self.at(place(start + i as u32)), sources[i]);
                if thread::tier() != Arch::Sm75 {
                    cp_async::copy::<T, 16>(to, from, if from.is_null() { 0 } else { 16 });
                } else if !from.is_null() {
                    held[i] = from.cast().load();
                }
            }
            for i in 0..if thread::tier() == Arch::Sm75 { count } else { 0 } {
                self.at(place(start + i as u32)).cast().store(held[i]);
            }
        }
    }

    /// As [`start_gather`](Self::start_gather), for one warp and 32 rows that are costly to find: each
    /// lane finds one. Their `len` elements are whole, aligned vectors.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn start_warp_gather(&self, len: u32, row: impl Fn(u32) -> Global<T>) {
        const STRIP: u32 = 8;
        assert!(self.shape()[0] == warp::SIZE, "the tile has not a row for each lane");
        let [low, high]: [u32; 2] = bytemuck::must_cast(row(warp::lane()).address());
        let form = RowForm { step: 1, len, in_vectors: true };
        for strip in rolled(0..warp::SIZE / STRIP) {
            self.rows(strip * STRIP, STRIP).start_gather(warp::SIZE, &form, 0, |row| {
                let from_lane = |word| warp::shuffle(word, strip * STRIP + row);
                Global::from_address(bytemuck::must_cast([from_lane(low), from_lane(high)]))
            });
        }
    }
}

impl<const ROWS: usize, const COLUMNS: usize> RegisterTile<ROWS, COLUMNS> {
    /// Rounds the first `len` columns to `T`, and writes row `r` at `row(r)` unless that is null. The
    /// rows are whole, aligned pairs of neighbours.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn store_rows<T: Float>(&self, len: u32, row: impl Fn(u32) -> Global<T>) {
        let (rows, columns) = (TensorCores::ROWS, TensorCores::COLUMNS);
        let (top, left) = (rows.first_afresh(), columns.first_afresh());
        for i in 0..Self::HELD_ROWS {
            let to = row(top + rows.past_first(i));
            let inside = opaque(if to.is_null() { 0 } else { len.saturating_sub(left) });
            for pair in 0..Self::HELD_COLUMNS / 2 {
                let past = columns.past_first(2 * pair);
                if past < inside {
                    to.add(left).add(past).store_array(self.rounded_pair(i, pair));
                }
            }
        }
    }

    /// As [`store_rows`](Self::store_rows), for rows that are whole, aligned vectors of halves.
    /// `COLUMNS` is a multiple of 32. The lanes of a row trade pairs until each has a vector.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn store_vector_rows<T: Float>(&self, len: u32, row: impl Fn(u32) -> Global<T>) {
        assert!(size_of::<T>() == 2 && COLUMNS.is_multiple_of(32), "the rows are not in vectors");
        let (rows, columns) = (TensorCores::ROWS, TensorCores::COLUMNS);
        let (top, turn) = (rows.first_afresh(), columns.first_afresh() / 2);
        let left = turn * vector_len::<T>();
        for i in 0..Self::HELD_ROWS {
            let to = row(top + rows.past_first(i));
            let inside = opaque(if to.is_null() { 0 } else { len.saturating_sub(left) });
            for part in 0..COLUMNS / 32 {
                let word = |pair| bytemuck::cast(self.rounded_pair::<T>(i, 4 * part + pair));
                let mut words: [u32; 4] = [word(0), word(1), word(2), word(3)];
                for (low, bit) in [(0, 1), (2, 1), (0, 2), (1, 2)].iter().copied() {
                    let ([a, b], is_low) = ([words[low], words[low + bit]], turn & bit as u32 == 0);
                    let traded = warp::shuffle_xor(if is_low { b } else { a }, bit as u32);
                    words[low] = if is_low { a } else { traded };
                    words[low + bit] = if is_low { traded } else { b };
                }
                if 32 * (part as u32) < inside {
                    to.add(left).add(32 * part as u32).cast().store(words);
                }
            }
        }
    }
}

impl<const ROWS: usize> PerRow<ROWS> {
    /// Writes entry `r`, and after it `other`'s, at `place(r)` unless that is null.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn store_beside(&self, other: &Self, place: impl Fn(u32) -> Global<[f32; 2]>) {
        let (rows, writes) = (TensorCores::ROWS, TensorCores::COLUMNS.first_afresh() == 0);
        for i in 0..rows.held(ROWS) {
            let to = place(rows.first_afresh() + rows.past_first(i));
            if writes && !to.is_null() {
                to.store([self.values[i], other.values[i]]);
            }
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
