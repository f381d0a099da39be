//! The keys and values of a block, as one stream of equal chunks through shared memory.
//!
//! A chunk is 128 bytes of each key of a step. A step has the chunks of its keys, and then those of
//! its values. So one loop serves every head size, and its stages need little memory. Each thread
//! finds one row of a step and lists it, so that copying a chunk takes few instructions, paged or not.

use core::marker::PhantomData;

use warpsmith_device::{Arch, Float, Global, Shared, cp_async, opaque, rolled, thread};
use warpsmith_tile::{SharedLayout, SharedTile};

use super::THREADS;
use super::params::Cache;
use super::work::Work;

/// The keys of a step.
pub const STEP_KEYS: u32 = THREADS / 2;

/// The width of a chunk.
pub const CHUNK_BYTES: u32 = 128;

/// The lists of addresses. Chunks are fetched up to two steps ahead, and the queries start in the last.
const LISTS: u32 = 4;

/// The chunks in shared memory. Turing cannot copy in the background, so more would not help it.
#[inline(always)]
const fn stages(tier: Arch) -> u32 {
    if matches!(tier, Arch::Sm75) { 2 } else { 4 }
}

/// The shared memory of the stages and the lists, which comes first.
#[inline(always)]
pub const fn stream_bytes(tier: Arch) -> u32 {
    stages(tier) * STEP_KEYS * CHUNK_BYTES + LISTS * THREADS * size_of::<u64>() as u32
}

/// The chunks of one block. All its threads make each call together.
///
/// `ALIGNED` says that the rows are whole, aligned vectors.
pub(super) struct Stream<'a, T, const ALIGNED: bool> {
    work: &'a Work<'a>,
    /// The chunks of a step's keys, and of its values.
    counts: [u32; 2],
    first_column: u32,
    /// The step and the chunk that are fetched next.
    step: u32,
    chunk: u32,
    fetched: u32,
    element: PhantomData<T>,
}

impl<'a, T: Float, const ALIGNED: bool> Stream<'a, T, ALIGNED> {
    const COLUMNS: u32 = CHUNK_BYTES / size_of::<T>() as u32;
    const CHUNK: SharedLayout<T> = SharedLayout::new(STEP_KEYS, Self::COLUMNS);

    /// Lets `load_queries` start its copies, given where each row of the tile is, and starts to fill the
    /// stages. The values begin at `first_column`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn open(
        work: &'a Work<'a>,
        counts: [u32; 2],
        first_column: u32,
        load_queries: impl FnOnce(List),
    ) -> Self {
        let mut stream = Stream {
            work,
            counts,
            first_column,
            step: 0,
            chunk: 0,
            fetched: 0,
            element: PhantomData,
        };
        List::of(LISTS - 1).enter(work.query::<T>(thread::thread_idx()));
        for step in rolled(0..2) {
            stream.list(step);
        }
        thread::sync_threads();
        load_queries(List::of(LISTS - 1));
        for _ in 1..stages(thread::tier()) {
            stream.fetch();
        }
        stream
    }

    /// Comes before the chunks of `step`.
    #[inline(always)]
    pub fn begin(&self, step: u32) {
        self.list(step + 2);
    }

    /// Lets `multiply` use the next chunk; the queries have arrived too.
    #[inline(always)]
    pub fn with_next(&mut self, multiply: impl FnOnce(SharedTile<T>)) {
        if thread::tier() != Arch::Sm75 {
            cp_async::wait::<{ stages(Arch::Sm80) - 2 }>();
        }
        thread::sync_threads();
        let chunk = Self::stage(self.fetched + 1);
        // Only a fetch with no branch can hide among the products. Any other had better start early.
        if ALIGNED {
            multiply(chunk);
            self.fetch();
        } else {
            self.fetch();
            multiply(chunk);
        }
    }

    /// Waits for the copies that nothing has used.
    #[inline(always)]
    pub fn close(self) {
        if thread::tier() != Arch::Sm75 {
            cp_async::wait::<0>();
        }
    }

    #[inline(always)]
    fn stage(number: u32) -> SharedTile<T> {
        Self::CHUNK.at(Shared::base().add(number % stages(thread::tier()) * Self::CHUNK.bytes()))
    }

    /// Lists the keys of a step, and then its values. Past the last step they are null.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn list(&self, step: u32) {
        let (Work { p, cache, walk, .. }, own) = (self.work, opaque(thread::thread_idx()));
        let cache = Cache { batch: opaque(cache.batch), head: opaque(cache.head), ..*cache };
        let key = if step < walk.steps {
            walk.first_key(step, STEP_KEYS) + (own % STEP_KEYS) as i32
        } else {
            -1
        };
        List::of(step).enter(cache.row::<T>(p, own >= STEP_KEYS, key));
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn fetch(&mut self) {
        let (p, [key_chunks, value_chunks], list) = (self.work.p, self.counts, List::of(self.step));
        let (mut form, first, column) = match self.chunk.checked_sub(key_chunks) {
            None => (p.k.form, 0, self.chunk * Self::COLUMNS),
            Some(chunk) => (p.v.form, STEP_KEYS, self.first_column + chunk * Self::COLUMNS),
        };
        form.in_vectors |= ALIGNED;
        Self::stage(self.fetched).start_gather(THREADS, &form, column, |row| list.row(first + row));
        if thread::tier() != Arch::Sm75 {
            cp_async::commit();
        }
        let is_last = self.chunk + 1 == key_chunks + value_chunks;
        self.chunk = if is_last { 0 } else { self.chunk + 1 };
        self.step += u32::from(is_last);
        self.fetched += 1;
    }
}

/// The addresses of as many rows as a block has threads.
#[derive(Clone, Copy)]
pub(super) struct List(Shared<u64>);

impl List {
    #[inline(always)]
    fn of(step: u32) -> Self {
        let first = Shared::<u8>::base().add(stages(thread::tier()) * STEP_KEYS * CHUNK_BYTES);
        List(first.cast().add(step % LISTS * THREADS))
    }

    /// Gives the calling thread's row.
    #[inline(always)]
    fn enter<T>(self, row: Global<T>) {
        self.0.add(thread::thread_idx()).store(row.address());
    }

    #[inline(always)]
    pub fn row<T>(self, row: u32) -> Global<T> {
        Global::from_address(self.0.add(row).load())
    }
}
