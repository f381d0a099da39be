//! Evenly spaced elements of global memory.

use bytemuck::Pod;
use warpsmith_device::{Float, Global};
use warpsmith_tile::from_word;

/// Evenly spaced elements. Each access moves on past those that it covers.
#[derive(Clone, Copy)]
pub struct Spaced<T> {
    next: Global<T>,
    step_bytes: u64,
}

/// A count that takes in a whole array, so that no access needs a test.
pub const ALL: u32 = u32::MAX;

impl<T: Float> Spaced<T> {
    /// The elements `step` apart from `first` on.
    #[inline(always)]
    pub fn new(first: Global<T>, step: u64) -> Self {
        Self::in_bytes(first, step.wrapping_mul(size_of::<T>() as u64))
    }

    /// As [`new`](Self::new), with a step in bytes.
    #[inline(always)]
    pub fn in_bytes(first: Global<T>, step_bytes: u64) -> Self {
        Self { next: first, step_bytes }
    }

    /// The elements `step` apart, from the next on.
    #[inline(always)]
    pub fn by(self, step: u64) -> Self {
        Self::new(self.next, step)
    }

    /// The same, worked out here and not where it is first used.
    #[inline(always)]
    pub fn pinned(self) -> Self {
        Self::in_bytes(self.next.pinned(), self.step_bytes)
    }

    /// Whether the elements can move 16 bytes at a time.
    #[inline(always)]
    pub fn is_vector(&self) -> bool {
        self.step_bytes == size_of::<T>() as u64 && self.next.address().is_multiple_of(16)
    }

    /// The next element's address.
    #[inline(always)]
    pub fn advance(&mut self) -> Global<T> {
        let current = self.next;
        self.next = current.stepped(self.step_bytes);
        current
    }

    /// The next `count` elements, then zeros.
    #[inline(always)]
    pub fn load<const N: usize>(&mut self, count: u32) -> [T; N] {
        self.load_as(count)
    }

    /// As [`load`](Self::load), with a `V` that starts at each element.
    #[inline(always)]
    pub fn load_as<V: Pod, const N: usize>(&mut self, count: u32) -> [V; N] {
        let mut values = [V::zeroed(); N];
        for i in 0..N {
            let from = self.advance().cast();
            if (i as u32) < count {
                values[i] = from.load_readonly();
            }
        }
        values
    }

    /// As [`load`](Self::load), with `WIDTH` values of `E` at each element, which become f32.
    #[inline(always)]
    pub fn load_widened<E: Float, const WIDTH: usize, const N: usize>(
        &mut self,
        count: u32,
    ) -> [[f32; WIDTH]; N] {
        let mut values = [[0.0; WIDTH]; N];
        if WIDTH == 1 {
            let mut words = [0; N];
            for i in 0..N {
                words[i] = self.advance().cast::<E>().load_word_if((i as u32) < count);
            }
            for i in 0..N {
                values[i][0] = from_word::<E>(words[i]).to_f32();
            }
        } else {
            let vectors: [[E; WIDTH]; N] = self.load_as(count);
            for i in 0..N {
                values[i] = E::widen(vectors[i]);
            }
        }
        values
    }

    /// Rounds the first `count` of `values` to `E`, and writes each at an element.
    #[inline(always)]
    pub fn store_narrowed<E: Float, const WIDTH: usize, const N: usize>(
        &mut self,
        count: u32,
        values: &[[f32; WIDTH]; N],
    ) {
        for i in 0..N {
            let (to, rounded) = (self.advance().cast(), E::narrow(values[i]));
            if (i as u32) < count {
                to.store(rounded);
            }
        }
    }
}
