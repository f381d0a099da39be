//! The threads that share a line, and how they combine their values.

use bytemuck::Pod;
use warpsmith_device::{Shared, opaque, thread, warp};

use super::THREADS;

/// How a block splits into teams.
///
/// The members of a team are `spacing` threads apart, so that a warp reads neighbouring addresses
/// whether the lines lie along memory (a spacing of 1) or across it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Teams {
    size_bits: u32,
    spacing_bits: u32,
}

impl Teams {
    /// Teams of `size`. Both arguments are powers of two, with a product of at most the block's threads.
    #[inline(always)]
    pub fn new(size: u32, spacing: u32) -> Self {
        Self { size_bits: size.ilog2(), spacing_bits: spacing.ilog2() }
    }

    /// How many teams a block of [`THREADS`] has.
    #[inline(always)]
    pub fn count(&self) -> u32 {
        self.among(THREADS)
    }

    /// How many teams so many threads make.
    #[inline(always)]
    pub fn among(&self, threads: u32) -> u32 {
        threads >> self.size_bits
    }

    /// The calling thread's team.
    #[inline(always)]
    pub fn mine(&self) -> Team {
        self.of(thread::thread_idx())
    }

    /// As [`mine`](Self::mine), sharing no register with an earlier call.
    #[inline(always)]
    pub fn mine_afresh(&self) -> Team {
        self.of(opaque(thread::thread_idx()))
    }

    #[inline(always)]
    fn of(&self, thread: u32) -> Team {
        let (size, spacing) = (1 << self.size_bits, 1 << self.spacing_bits);
        let group = thread >> self.spacing_bits >> self.size_bits;
        Team {
            index: group * spacing + (thread & (spacing - 1)),
            member: (thread >> self.spacing_bits) & (size - 1),
            size,
            spacing,
        }
    }
}

/// One thread's view of its team.
#[derive(Clone, Copy, Debug)]
pub struct Team {
    /// The team's number in the block.
    pub index: u32,
    /// The thread's number in the team.
    pub member: u32,
    /// The number of members.
    pub size: u32,
    spacing: u32,
}

impl Team {
    /// Combines every member's `words`, up to three of four bytes, and gives each the same result, to the bit.
    ///
    /// The whole block calls it together. `combine` must be commutative.
    #[inline(always)]
    pub fn reduce<W: Pod, const N: usize>(
        &self,
        mut words: [W; N],
        combine: impl Fn([W; N], [W; N]) -> [W; N],
    ) -> [W; N] {
        if self.size == 1 {
            return words;
        }
        let reach = self.size * self.spacing;
        let mut distance = self.spacing;
        while distance < reach.min(warp::SIZE) {
            let mut theirs = words;
            for i in 0..N {
                theirs[i] = warp::shuffle_xor(words[i], distance);
            }
            words = combine(words, theirs);
            distance *= 2;
        }

        if distance < reach {
            let thread = thread::thread_idx();
            let slot = |thread: u32, i: usize| Shared::<W>::base().add(3 * thread + i as u32);
            let of = |thread: u32| core::array::from_fn(|i| slot(thread, i).load());
            for i in 0..N {
                slot(thread, i).store(words[i]);
            }
            thread::sync_threads();
            let first = thread & !(reach - distance);
            words = of(first);
            let mut offset = distance;
            while offset < reach {
                words = combine(words, of(first + offset));
                offset += distance;
            }
            thread::sync_threads();
        }
        words
    }

    /// As [`reduce`](Self::reduce), with less latency, for a team of neighbours. `in_warp` combines the words of so many
    /// neighbouring lanes.
    #[inline(always)]
    pub fn reduce_neighbours<const N: usize>(
        &self,
        words: [f32; N],
        in_warp: impl Fn([f32; N], u32) -> [f32; N],
    ) -> [f32; N] {
        let words = in_warp(words, self.size);
        if self.size <= warp::SIZE {
            return words;
        }
        let (thread, slot) = (thread::thread_idx(), |thread: u32, i: usize| {
            Shared::base().add(3 * thread + i as u32)
        });
        (0..N).for_each(|i| slot(thread, i).store(words[i]));
        thread::sync_threads();
        let other = (thread - self.member) + ((thread * warp::SIZE) & (self.size - 1));
        let words = core::array::from_fn(|i| slot(other, i).load());
        thread::sync_threads();
        in_warp(words, self.size / warp::SIZE)
    }

    /// [`reduce`](Self::reduce) for a single word.
    #[inline(always)]
    pub fn reduce_one<W: Pod>(&self, word: W, combine: impl Fn(W, W) -> W) -> W {
        self.reduce([word], |[a], [b]| [combine(a, b)])[0]
    }
}

/// Adds up the words of each so many neighbouring `lanes`, a power of two, as far as the warp goes.
#[inline(always)]
pub fn added_in_warp<const N: usize>(mut words: [f32; N], lanes: u32) -> [f32; N] {
    for distance in (0..warp::SIZE.ilog2()).map(|bit| 1 << bit) {
        for word in &mut words {
            let theirs = warp::shuffle_xor(*word, distance);
            *word += if distance < lanes { theirs } else { -0.0 };
        }
    }
    words
}
