//! A matmul's results in *quads*: vectors of four that are aligned in every tensor.
//!
//! The bias and the residual are asked for long before the sums exist, and wait in registers as they came.

use warpsmith_device::Float;
use warpsmith_device::math::fma;

use super::{Addresses, Epilogue, View, add, combine};
use crate::gemm::Spaced;
use crate::math::{Activation, each, relu};

/// The quads that a thread finishes at once.
pub const QUADS: usize = 4;

/// Where a thread's next quads go, and where what is added to them comes from.
pub struct Quads<T> {
    addresses: Addresses<T>,
    biases: Spaced<T>,
}

/// What is added to a thread's next quads. Only to use it is to wait for it.
pub struct Addends {
    biases: Bits,
    residuals: Bits,
}

/// Quads of f32, or of halves in the first two words of each.
struct Bits([[u32; 4]; QUADS]);

impl Bits {
    #[inline(always)]
    fn start<T: Float>(view: &impl View, from: &mut Spaced<T>, count: u32) -> Self {
        let count = if view.is_present() { count } else { 0 };
        let mut bits = [[0; 4]; QUADS];
        if view.holds_f32::<T>() {
            bits = from.load_as(count);
        } else {
            let halves: [[u32; 2]; QUADS] = from.load_as(count);
            for i in 0..QUADS {
                [bits[i][0], bits[i][1]] = halves[i];
            }
        }
        Self(bits)
    }

    /// Where there is no tensor, the -0 that changes no sum.
    #[inline(always)]
    fn widened<T: Float>(&self, view: &impl View) -> [[f32; 4]; QUADS] {
        let mut values = [[-0.0; 4]; QUADS];
        if view.holds_f32::<T>() {
            values = bytemuck::cast(self.0);
        } else if view.is_present() {
            for i in 0..QUADS {
                values[i] = T::widen(bytemuck::cast([self.0[i][0], self.0[i][1]]));
            }
        }
        values
    }
}

impl<V: View> Epilogue<V> {
    /// Works out a route of quads, here and now.
    #[inline(always)]
    pub fn quads_along<T: Float>(&self, route: V::Route) -> Quads<T> {
        let Addresses { out, residuals: [first, second] } = self.addresses(route);
        let addresses = Addresses { out: out.pinned(), residuals: [first.pinned(), second] };
        Quads { addresses, biases: self.bias.along(route).pinned() }
    }

    /// Asks for the addends of the next `count` quads, up to [`QUADS`].
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn start_addends<T: Float>(&self, at: &mut Quads<T>, count: u32) -> Addends {
        Addends {
            biases: Bits::start(&self.bias, &mut at.biases, count),
            residuals: Bits::start(&self.residuals[0], &mut at.addresses.residuals[0], count),
        }
    }

    /// Finishes and writes those quads. `gates` multiply them after the activation.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn write_quads<T: Float>(
        &self,
        at: &mut Quads<T>,
        count: u32,
        mut sums: [[f32; 4]; QUADS],
        gates: Option<[[f32; 4]; QUADS]>,
        addends: &Addends,
    ) {
        if self.activates() {
            let biases = addends.biases.widened::<T>(&self.bias);
            combine(&mut sums, &biases, |sum, bias| fma(sum, self.scale, bias));
            let values: &mut [f32; 4 * QUADS] = bytemuck::cast_mut(&mut sums);
            match self.activation {
                Activation::Identity => {}
                Activation::Relu => each(values, relu),
                _ => self.activate_rolled::<T, _>(0, values),
            }
        }
        if let Some(gates) = &gates {
            combine(&mut sums, gates, |value, gate| value * gate);
        }
        if self.residuals[0].is_present() {
            add(&mut sums, &addends.residuals.widened::<T>(&self.residuals[0]));
        }
        self.scale_and_rectify(&mut sums);
        self.store(&mut at.addresses, count, &sums);
    }
}
