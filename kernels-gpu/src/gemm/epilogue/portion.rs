//! One thread's walk through a staged piece.

use warpsmith_device::{Float, Shared, opaque};

use super::{Addresses, Epilogue, Piece, Placement, View};
use crate::gemm::ALL;

/// The activated sums of a piece that one thread has yet to write. They are evenly spaced, both
/// there and in the output.
///
/// It goes in the longest batches that fit: none needs a test, and each waits for its loads once.
pub struct Portion<T, V> {
    epilogue: Epilogue<V>,
    from: Shared<f32>,
    step: u32,
    to: Addresses<T>,
    left: u32,
}

impl Piece {
    /// The `len` sums from `first` on, `step` rows and columns apart, that go along `route`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn portion<P: Placement>(
        &self,
        placement: &P,
        [first, step]: [[u32; 2]; 2],
        len: u32,
        route: <P::View as View>::Route,
    ) -> Portion<P::Element, P::View> {
        let (epilogue, from) = (placement.epilogue(), self.sums.at(first));
        let (step, to) = (self.sums.distance(step), epilogue.addresses(route));
        Portion { epilogue, from, step, to, left: len }
    }
}

impl<T: Float, V: View> Portion<T, V> {
    /// Writes them one by one, with at most `BATCH` in registers.
    #[inline(always)]
    pub fn write<const BATCH: usize>(mut self) {
        self.write_batches::<1, 1, BATCH>();
        if self.left > 0 {
            self.write_batches::<1, 1, 4>();
            self.write_batches::<1, 1, 1>();
        }
    }

    /// As [`write`](Self::write), but 16 at a time if they are aligned neighbours in every tensor.
    /// This alone takes every [`then`](Epilogue::then).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn write_vectors(mut self) {
        if !self.epilogue.then.is_short() {
            return self.write_activating();
        }
        let (Addresses { out, residuals }, views) = (self.to, &self.epilogue.residuals);
        let allows = |i: usize| !views[i].is_present() || residuals[i].is_vector();
        if out.is_vector() && allows(0) && allows(1) {
            self.respace(16);
            self.write_batches::<16, 16, 1>();
            self.respace(1);
        }
        self.write::<16>();
    }

    /// Writes each with the three sums to its right, which make an aligned vector in every tensor.
    /// No portion of the kernel is longer than `longest`.
    #[inline(always)]
    pub fn write_quads(mut self, longest: u32) {
        if size_of::<T>() == 2 && longest > 8 {
            self.write_batches::<4, 1, 8>();
        }
        self.write_batches::<4, 1, 4>();
        self.write_batches::<4, 1, 1>();
    }

    /// Writes them one by one, past a single copy of a long `then`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn write_activating(mut self) {
        while self.left > 0 {
            let (mut sums, count) = ([0.0; 4], self.left.min(4));
            for i in 0..4 {
                sums[i] = self.from.add((i as u32).min(count - 1) * self.step).load();
            }
            self.epilogue.finish_any(&mut self.to, count, sums);
            (self.from, self.left) = (self.from.add(4 * self.step), opaque(self.left - count));
        }
    }

    #[inline(always)]
    fn respace(&mut self, step: u64) {
        let Addresses { out, residuals: [first, second] } = self.to;
        self.to = Addresses { out: out.by(step), residuals: [first.by(step), second.by(step)] };
    }

    /// Writes `N` vectors of `WIDTH` results at a time, while so many are left. A vector takes
    /// `STEPS` of the portion: one for each result, or one for neighbours in a row.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn write_batches<const WIDTH: usize, const STEPS: usize, const N: usize>(&mut self) {
        let batch = (STEPS * N) as u32;
        while self.left >= batch {
            // Otherwise every multiple of the step would be kept in a register.
            let (mut sums, step) = ([[0.0; WIDTH]; N], opaque(self.step));
            for vector in &mut sums {
                for i in 0..STEPS {
                    match STEPS {
                        1 => *vector = self.from.load_array(),
                        _ => vector[i] = self.from.load(),
                    }
                    self.from = self.from.add(step);
                }
            }
            self.epilogue.finish(&mut self.to, ALL, sums);
            self.left = opaque(self.left - batch);
        }
    }
}
