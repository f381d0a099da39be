//! A thread's aligned fours of results, in tensors that have the same strides and under 2^32 elements.

use warpsmith_device::{Float, opaque};

use super::Images;

/// What a thread reads or writes of a tensor at once.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    /// Aligned fours of a row.
    RowQuads,
    /// Aligned fours of channels.
    ChannelQuads,
    /// One element.
    Singles,
}

/// The quads of a thread.
pub(super) const QUADS: usize = 8;
/// Those that pass through the registers together.
pub(super) const BATCH: usize = 4;

/// Where they go.
pub(super) struct Places {
    pub offsets: [u32; QUADS],
    /// A bit for each that exists.
    pub wanted: u32,
}

impl Places {
    #[inline(always)]
    pub fn load<T: Float>(&self, residual: &Images<T>, batch: usize) -> [[T; 4]; BATCH] {
        let (wanted, mut quads) = (opaque(self.wanted), [[T::default(); 4]; BATCH]);
        for i in 0..BATCH {
            let quad = batch * BATCH + i;
            quads[i] = residual.first.add(self.offsets[quad]).cast().load_if(wanted & 1 << quad);
        }
        quads
    }

    #[inline(always)]
    pub fn store<T: Float>(&self, y: &Images<T>, batch: usize, values: &[[f32; 4]; BATCH]) {
        let wanted = opaque(self.wanted);
        for i in 0..BATCH {
            let quad = batch * BATCH + i;
            y.first
                .add(self.offsets[quad])
                .cast()
                .store_if(wanted & 1 << quad, T::narrow(values[i]));
        }
    }
}

#[inline(always)]
pub(super) fn widened<T: Float>([a, b, c, d]: [[T; 4]; BATCH]) -> [[f32; 4]; BATCH] {
    [T::widen(a), T::widen(b), T::widen(c), T::widen(d)]
}
