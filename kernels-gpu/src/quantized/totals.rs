//! From the sums of a product's splits or slices to its results.

use warpsmith_device::dispatch::FloatType;
use warpsmith_device::math::fma;
use warpsmith_device::{
    Float, Global, Param, bf16, f16, grid, kernel, rolled, thread, warm_parameters,
};

use super::{Floats, ProductParams, THREADS};

/// Places among the [tensors](ProductParams::tensors).
const OUTPUT: usize = 0;
const BIAS: usize = 1;
pub(super) const RESIDUAL: usize = 2;

/// The sums of `N` neighbours in a row, with the first weights and with those that gate them.
pub(super) struct Totals<const N: usize>([[f32; N]; 2]);

impl<const N: usize> Totals<N> {
    /// Adds up so many parts in their order, with the loads of a `BATCH` in flight. `load` gets a part and the weights.
    #[inline(always)]
    pub fn of<const BATCH: usize>(parts: u32, load: impl Fn(u32, u32) -> [f32; N]) -> Self {
        let mut totals = [[0.0; N]; 2];
        for batch in rolled(0..parts.div_ceil(BATCH as u32)) {
            let mut terms = [[[0.0; N]; 2]; BATCH];
            for i in 0..BATCH {
                let part = batch * BATCH as u32 + i as u32;
                if part < parts {
                    terms[i] = [load(part, 0), load(part, 1)];
                }
            }
            for term in &terms {
                (0..2 * N).for_each(|i| totals[i / N][i % N] += term[i / N][i % N]);
            }
        }
        Totals(totals)
    }

    /// Leaves them for [`join_slices`].
    #[inline(always)]
    pub fn leave(&self, p: &ProductParams, slice: u32, place: [u32; 2]) {
        partial(p, slice, 0, place).store_array(self.0[0]);
        if p.is_gated {
            partial(p, slice, 1, place).store_array(self.0[1]);
        }
    }

    /// Writes the results from a row and a column on, as far as there are any.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn finish(&self, p: &ProductParams, place: [u32; 2], early_residual: Option<u32>) {
        let run = |tensor: usize| Neighbours::<N>::of(p, tensor, place);
        let (mut values, [sums, gates]) = (run(BIAS).load(), self.0);
        let residuals = match early_residual {
            Some(bits) => [p.tensors[RESIDUAL].widen_or_nothing(bits); N],
            None => run(RESIDUAL).load(),
        };
        (0..N).for_each(|i| values[i] = fma(p.scale, sums[i], values[i]));
        p.activation.apply(&mut values);
        (0..N).for_each(|i| {
            values[i] = fma(values[i], if p.is_gated { gates[i] } else { 1.0 }, residuals[i])
        });
        run(OUTPUT).store(values);
    }
}

/// With no gate, both weights have the same place.
#[inline(always)]
fn partial(p: &ProductParams, slice: u32, weights: u32, [row, column]: [u32; 2]) -> Global<f32> {
    let gates = u32::from(p.is_gated);
    let line = ((slice * p.rows + row) << gates) + (weights & gates);
    p.partial.add(u64::from(line) * u64::from(p.columns.next_multiple_of(4))).add(column)
}

/// Up to `N` evenly spaced elements of the output, the bias or the residual.
pub(super) struct Neighbours<const N: usize> {
    first: Global<u8>,
    float: FloatType,
    offset: u64,
    step: u64,
    left: u32,
}

impl<const N: usize> Neighbours<N> {
    #[inline(always)]
    pub fn of(p: &ProductParams, tensor: usize, [row, column]: [u32; 2]) -> Self {
        let (Floats { first, float }, step) = (p.tensors[tensor], p.column_strides[tensor]);
        let start = Param::of(p, &p.row_offsets).at(row).at(tensor as u32).load();
        Neighbours {
            first,
            float,
            offset: start + u64::from(column) * step,
            step,
            left: p.columns - column,
        }
    }

    /// An absent tensor adds nothing.
    #[inline(always)]
    pub fn load(&self) -> [f32; N] {
        match self.float {
            _ if self.first.is_null() => [-0.0; N],
            FloatType::F32 => self.load_as::<f32>(),
            FloatType::F16 => self.load_as::<f16>(),
            FloatType::BF16 => self.load_as::<bf16>(),
        }
    }

    /// The bits of the first, if there is one. Only to use them is to wait for them.
    #[inline(always)]
    pub fn start_first(&self, exists: bool) -> u32 {
        let wanted = exists & !self.first.is_null();
        match self.float {
            FloatType::F32 => self.at::<f32>(0).load_word_if(wanted),
            FloatType::F16 | FloatType::BF16 => self.at::<u16>(0).load_word_if(wanted),
        }
    }

    #[inline(always)]
    fn store(&self, values: [f32; N]) {
        match self.float {
            FloatType::F32 => self.store_as::<f32>(values),
            FloatType::F16 => self.store_as::<f16>(values),
            FloatType::BF16 => self.store_as::<bf16>(values),
        }
    }

    #[inline(always)]
    fn load_as<T: Float>(&self) -> [f32; N] {
        let mut values = [T::zeroed(); N];
        (0..N).for_each(|i| values[i] = self.at(i).load());
        T::widen(values)
    }

    /// Past the end, they all go to the last element, which is written last.
    #[inline(always)]
    fn store_as<T: Float>(&self, values: [f32; N]) {
        let values = T::narrow(values);
        (0..N).rev().for_each(|i| self.at(i).store(values[i]));
    }

    #[inline(always)]
    fn at<T>(&self, index: usize) -> Global<T> {
        self.first
            .cast()
            .add(self.offset + u64::from((index as u32).min(self.left - 1)) * self.step)
    }
}

/// Each thread totals four neighbours over the slices. A row of blocks takes a row of results.
#[kernel(threads = THREADS, tiers = [Sm75, Sm90a])]
pub fn join_slices(p: &ProductParams) {
    grid::release_next();
    let place =
        [thread::block_idx_y(), 4 * (thread::block_idx_x() * THREADS + thread::thread_idx())];
    warm_parameters(p);
    grid::wait_for_previous();
    if place[1] < p.columns {
        let load = |slice, weights| partial(p, slice, weights, place).load_array();
        Totals::<4>::of::<8>(p.slices.get(), load).finish(p, place, None);
    }
}
