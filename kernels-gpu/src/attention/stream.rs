//! The keys and values of a block, as one stream of equal chunks through shared memory.
//!
//! A chunk is 128 bytes of each key of a step. A step has the chunks of its keys, and then those of
//! its values. So one loop serves every head size, and its stages need little memory.

use core::marker::PhantomData;

use warpsmith_device::{Arch, Float, Global, Shared, cp_async, rolled, thread};
use warpsmith_tile::{SharedLayout, SharedTile};

use super::work::Work;
use super::{Heads, THREADS};
use crate::index::{Divisor, Indices};

/// The keys of a step.
pub const STEP_KEYS: u32 = 64;

/// The width of a chunk.
pub const CHUNK_BYTES: u32 = 128;

/// A cache whose first axis is blocks of keys, and not the batch.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Paging {
    /// `[batch, blocks of a row]`; absent if the cache is not paged.
    pub table: Indices,
    /// Its strides.
    pub strides: [u64; 2],
    /// The keys of a block.
    pub block_len: Divisor,
}

/// The chunks of one block. All its threads make each call together.
pub(super) struct Stream<'a, T> {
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

/// The chunks in shared memory. Turing cannot copy in the background, so more would not help it.
#[inline(always)]
pub const fn stages(tier: Arch) -> u32 {
    if matches!(tier, Arch::Sm75) { 2 } else { 4 }
}

impl<'a, T: Float> Stream<'a, T> {
    const COLUMNS: u32 = CHUNK_BYTES / size_of::<T>() as u32;
    const CHUNK: SharedLayout<T> = SharedLayout::new(STEP_KEYS, Self::COLUMNS);

    /// Starts to fill the stages, at the start of shared memory. The values begin at `first_column`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn open(work: &'a Work<'a>, counts: [u32; 2], first_column: u32) -> Self {
        let mut stream = Stream {
            work,
            counts,
            first_column,
            step: work.steps.start,
            chunk: 0,
            fetched: 0,
            element: PhantomData,
        };
        for _ in rolled(1..stages(thread::tier())) {
            stream.fetch();
        }
        stream
    }

    /// The next chunk, which stays until the next call. Any copy that was started before
    /// [`open`](Self::open) has arrived too.
    #[inline(always)]
    pub fn next(&mut self) -> SharedTile<T> {
        if thread::tier() != Arch::Sm75 {
            cp_async::wait::<{ stages(Arch::Sm80) - 2 }>();
        }
        thread::sync_threads();
        self.fetch();
        Self::stage(self.fetched)
    }

    /// Waits for the copies of a block that has had no steps.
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

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn fetch(&mut self) {
        let (work, [key_chunks, value_chunks]) = (self.work, self.counts);
        if self.step < work.steps.end {
            let (tensor, column) = match self.chunk.checked_sub(key_chunks) {
                None => (work.p.k, self.chunk * Self::COLUMNS),
                Some(chunk) => (work.p.v, self.first_column + chunk * Self::COLUMNS),
            };
            let first_key = work.first_key(self.step);
            Self::stage(self.fetched).start_gather(THREADS, &tensor.form, column, |row| {
                self.row(&tensor, first_key + row as i32)
            });
        }
        if thread::tier() != Arch::Sm75 {
            cp_async::commit();
        }
        let is_last = self.chunk + 1 == key_chunks + value_chunks;
        self.chunk = if is_last { 0 } else { self.chunk + 1 };
        self.step += u32::from(is_last);
        self.fetched += 1;
    }

    /// Null for a key that no row sees, and for one in a block that does not exist.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn row(&self, tensor: &Heads, key: i32) -> Global<T> {
        let Work { p, batch, key_head, .. } = *self.work;
        let Paging { table, strides, block_len } = &p.paging;
        if key < self.work.keys.start {
            return Global::NULL;
        }
        if table.first.is_null() {
            return tensor.row([batch, key_head, key as u32]);
        }
        let (entry, slot) = block_len.div_rem(key as u32);
        let block = table.get(u64::from(batch) * strides[0] + u64::from(entry) * strides[1]);
        block.map_or(Global::NULL, |block| tensor.row([block as u32, key_head, slot]))
    }
}
