//! From global to shared memory through registers.

use bytemuck::Pod;
use warpsmith_device::dispatch::FloatType;
use warpsmith_device::{Float, Shared, thread};

use crate::{GlobalTile, SharedLayout, vector_len};

const MAX_HELD: usize = 32;

/// Copies tile after tile of a matrix with any strides and alignment into shared memory, on any tier.
///
/// Neighbouring threads read neighbours in memory, and each takes a run of elements across them.
pub struct ElementCopy<T> {
    /// From this thread's first element on.
    own: GlobalTile<T>,
    /// That element's place in the tile.
    first: [u32; 2],
    layout: SharedLayout<T>,
    len: u32,
    column_major: bool,
}

/// A thread's elements, on their way from [`ElementCopy::fetch`] to [`ElementCopy::deposit`].
#[derive(Clone, Copy)]
pub struct Fetched([u32; MAX_HELD]);

impl<T: Float> ElementCopy<T> {
    /// A copy by the block's first `threads` into a row-major layout, which gives each 8, 16 or 32
    /// elements. `column_major` says which way the matrix is best read; either is right.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn new(
        from: &GlobalTile<T>,
        column_major: bool,
        layout: SharedLayout<T>,
        threads: u32,
    ) -> Self {
        let ([rows, columns], thread) = (layout.shape(), thread::thread_idx());
        let len = rows * columns / threads;
        let is_even = matches!(len, 8 | 16 | 32) && (rows | columns).is_multiple_of(len);
        assert!(
            is_even && len * threads == rows * columns,
            "the threads cannot share the tile evenly"
        );
        assert!(!layout.transposed, "the layout is not row-major");
        let first = match column_major {
            true => [thread % rows, thread / rows * len],
            false => [thread / columns * len, thread % columns],
        };
        ElementCopy { own: from.moved(first), first, layout, len, column_major }
    }

    /// Starts reading the tile, with zeros past the matrix's edges.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn fetch(&self) -> Fetched {
        let run = if self.column_major { self.own } else { self.own.transposed() };
        let (mut words, mut from, inside) =
            ([0; MAX_HELD], self.own.first, run.inside_row(self.len));
        for i in 0..self.len {
            words[i as usize] = from.load_word_if(i < inside);
            from = from.add(run.strides[1]);
        }
        Fetched(words)
    }

    /// Waits for what was fetched, and writes it to the tile at `memory`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn deposit(&self, Fetched(words): &Fetched, memory: Shared<u8>) {
        let own = self.layout.at(memory).spot(self.first);
        if self.column_major {
            let word = |i: usize| match T::FLOAT_TYPE {
                FloatType::F16 | FloatType::BF16 => words[2 * i] | words[2 * i + 1] << 16,
                FloatType::F32 => words[i],
            };
            for vector in 0..self.len / vector_len::<T>() {
                let packed: [u32; 4] = core::array::from_fn(|i| word(4 * vector as usize + i));
                own.moved([0, vector * vector_len::<T>()]).cast().store(packed);
            }
        } else {
            for i in 0..self.len {
                own.moved([i, 0]).store(from_word(words[i as usize]));
            }
        }
    }

    /// Moves on in the matrix by so many rows and columns.
    #[inline(always)]
    pub fn advance(&mut self, by: [u32; 2]) {
        self.own = self.own.moved(by);
    }
}

/// The element in the low bits of a word from `Global::load_word_if`.
#[doc(hidden)]
#[inline(always)]
pub fn from_word<T: Pod>(word: u32) -> T {
    bytemuck::pod_read_unaligned(&word.to_le_bytes()[..size_of::<T>()])
}
