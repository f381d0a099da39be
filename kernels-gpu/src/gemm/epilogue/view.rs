//! The tensors that an epilogue reads and writes.

use warpsmith_device::{Float, Global};

use crate::gemm::Spaced;

/// A tensor with the shape of the results, as its family addresses it. It holds the kernel's own
/// type `T`, unless it says f32.
pub trait View: Copy {
    /// Evenly spaced results, by their indices: where they start, and which way they go.
    type Route: Copy;

    /// Stands for a tensor that is absent.
    const ABSENT: Self;

    /// Whether there is a tensor.
    fn is_present(&self) -> bool;

    /// Whether it holds f32 where `T` is a half.
    #[inline(always)]
    fn holds_f32<T>(&self) -> bool {
        false
    }

    /// Its elements along a route.
    fn along<T: Float>(&self, route: Self::Route) -> Spaced<T>;

    /// Reads the next `count` vectors of a route, then zeros.
    #[inline(always)]
    fn load<T: Float, const WIDTH: usize, const N: usize>(
        &self,
        from: &mut Spaced<T>,
        count: u32,
    ) -> [[f32; WIDTH]; N] {
        match self.holds_f32::<T>() {
            true => from.load_widened::<f32, WIDTH, N>(count),
            false => from.load_widened::<T, WIDTH, N>(count),
        }
    }

    /// Rounds and writes the next `count` vectors of a route.
    #[inline(always)]
    fn store<T: Float, const WIDTH: usize, const N: usize>(
        &self,
        to: &mut Spaced<T>,
        count: u32,
        values: &[[f32; WIDTH]; N],
    ) {
        match self.holds_f32::<T>() {
            true => to.store_narrowed::<f32, WIDTH, N>(count, values),
            false => to.store_narrowed::<T, WIDTH, N>(count, values),
        }
    }
}

/// A parameter with one value for each channel, of f32 or of the kernel's own type.
#[derive(Clone, Copy)]
pub struct PerChannel {
    /// The first value; null if the parameter is absent.
    pub first: Global<u8>,
    /// Elements between the values.
    pub stride: u64,
    /// Whether they are f32.
    pub is_f32: bool,
}

impl PerChannel {
    /// Stands for a parameter that is absent.
    pub const ABSENT: Self = PerChannel { first: Global::NULL, stride: 0, is_f32: false };

    #[inline(always)]
    pub(super) fn is_present(&self) -> bool {
        !self.first.is_null()
    }

    /// The value of a channel that exists.
    #[inline(always)]
    pub fn get<T: Float>(&self, channel: u32) -> f32 {
        let offset = u64::from(channel) * self.stride;
        match self.is_f32 {
            true => self.first.cast::<f32>().add(offset).load_readonly(),
            false => self.first.cast::<T>().add(offset).load_readonly().to_f32(),
        }
    }
}

/// The bias of a tile's results, from its first one on: whole, aligned vectors.
pub struct Bias<T> {
    /// The first value.
    pub first: Global<T>,
    /// The values that the output has left.
    pub len: u32,
}
