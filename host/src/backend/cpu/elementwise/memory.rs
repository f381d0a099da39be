//! Reading and writing ranges of positions of a strided tensor in host memory.

use std::ops::Range;
use std::ptr;

use bytemuck::Pod;
use half::slice::HalfFloatSliceExt;
use warpsmith_device::dispatch::ElementType;
use warpsmith_device::{Bool, DType, Float, bf16, f16, with_element, with_word};
use warpsmith_kernels::elementwise::{convert, convert_integers, low_bytes, widen_bytes};
use warpsmith_kernels::index::{Strided, WideDivisor};

use crate::backend::view::View;

/// A view as rows of evenly spaced elements. It holds raw addresses because threads write it side by
/// side, and because an operation in place reads it too.
pub(super) struct Memory {
    address: usize,
    dtype: DType,
    row_len: WideDivisor,
    step: usize,
    /// Where each row starts.
    rows: Strided<1>,
    dense: bool,
}

impl Memory {
    /// # Safety
    /// `view` is in host memory and outlives the result. The methods get positions inside the view,
    /// write only an output, and no position is used by two threads if either writes it.
    pub unsafe fn new(view: &View) -> Self {
        let layout = view.layout.merged();
        let (row_len, step) = layout.axes().next_back().unwrap_or((1, 1));
        let outer = layout.rank().saturating_sub(1);
        Memory {
            address: view.memory.address as usize,
            dtype: view.dtype,
            row_len: WideDivisor::new(row_len as u64),
            step,
            rows: Strided::new(&layout.shape()[..outer], [&layout.strides()[..outer]]),
            dense: outer == 0 && step == 1,
        }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Whether it is a plain array of `dtype`.
    pub fn is_dense(&self, dtype: DType) -> bool {
        self.dense && self.dtype == dtype
    }

    #[inline(always)]
    pub fn first<T>(&self) -> *mut T {
        debug_assert_eq!(size_of::<T>(), self.dtype.size());
        ptr::with_exposed_provenance_mut(self.address)
    }

    /// The floats at up to `N` positions, then zeros.
    #[inline(always)]
    pub fn read<const N: usize>(&self, positions: Range<usize>) -> [f32; N] {
        match self.dtype.element_type() {
            ElementType::F32 => self.gather(positions),
            ElementType::BF16 => bf16::widen(self.gather(positions)),
            ElementType::F16 => {
                let mut values = [0.0; N];
                self.gather::<f16, N>(positions).convert_to_f32_slice(&mut values);
                values
            }
            ElementType::Bool => {
                self.gather::<Bool, N>(positions).map(|flag| f32::from(flag.get()))
            }
            ElementType::I32 | ElementType::I64 | ElementType::U8 => {
                unreachable!("a program takes no integers")
            }
        }
    }

    /// As [`read`](Self::read), for integers and masks.
    pub fn read_integers<const N: usize>(&self, positions: Range<usize>) -> [i64; N] {
        match self.dtype.element_type() {
            ElementType::I64 => self.gather(positions),
            ElementType::I32 => self.gather::<i32, N>(positions).map(i64::from),
            ElementType::U8 | ElementType::Bool => {
                widen_bytes(&self.gather(positions), self.dtype == DType::Bool)
            }
            ElementType::F32 | ElementType::F16 | ElementType::BF16 => {
                unreachable!("these are floats")
            }
        }
    }

    /// As [`write`](Self::write).
    pub fn write_integers<const N: usize>(&self, positions: Range<usize>, values: &[i64; N]) {
        with_element!(self.dtype, U => self.scatter(positions, &convert_integers::<U, N>(values)))
    }

    /// Converts the first of `values`, one for each position, and writes them.
    #[inline(always)]
    pub fn write<const N: usize>(&self, positions: Range<usize>, values: [f32; N]) {
        match self.dtype.element_type() {
            ElementType::F32 => self.scatter(positions, &values),
            ElementType::BF16 => self.scatter(positions, &bf16::narrow(values)),
            ElementType::I32 => self.scatter(positions, &convert::<i32, N>(values)),
            ElementType::I64 => self.scatter(positions, &convert::<i64, N>(values)),
            ElementType::U8 => self.scatter(positions, &convert::<u8, N>(values)),
            ElementType::Bool => self.scatter(positions, &convert::<Bool, N>(values)),
            ElementType::F16 => {
                let mut halves = [f16::ZERO; N];
                halves.convert_from_f32_slice(&values);
                self.scatter(positions, &halves);
            }
        }
    }

    /// Writes the low bytes of `bits` to each position.
    pub fn fill(&self, positions: Range<usize>, bits: u64) {
        with_word!(self.dtype, W => self.fill_with::<W>(positions, low_bytes(bits)))
    }

    /// Copies from a tensor of the same type.
    pub fn copy_from(&self, source: &Self, positions: Range<usize>) {
        with_word!(self.dtype, W => self.copy_as::<W>(source, positions))
    }

    fn fill_with<T: Pod>(&self, positions: Range<usize>, value: T) {
        self.for_each_run(positions, |run, to| {
            // SAFETY: `for_each_run` stays inside the view.
            unsafe { copy_strided(to, self.step, &value, 0, run.len()) }
        });
    }

    fn copy_as<T: Pod>(&self, source: &Self, positions: Range<usize>) {
        self.for_each_run(positions, |outer, to: *mut T| {
            source.for_each_run(outer.clone(), |run, from| {
                let to = to.wrapping_add((run.start - outer.start) * self.step);
                // SAFETY: `for_each_run` stays inside each view, and `run` is a part of `outer`.
                unsafe { copy_strided(to, self.step, from, source.step, run.len()) }
            });
        });
    }

    /// The elements at up to `N` positions, then zeros.
    #[inline(always)]
    pub fn gather<T: Pod, const N: usize>(&self, positions: Range<usize>) -> [T; N] {
        if self.dense && positions.len() == N {
            // SAFETY: in a dense view a position is an offset.
            return unsafe { self.first::<T>().add(positions.start).cast::<[T; N]>().read() };
        }
        let mut values = [T::zeroed(); N];
        self.for_each_run(positions.clone(), |run, from| {
            let to = &mut values[run.start - positions.start..][..run.len()];
            // SAFETY: `for_each_run` stays inside the view.
            unsafe { copy_strided(to.as_mut_ptr(), 1, from, self.step, to.len()) }
        });
        values
    }

    /// Writes the first of `values`, one for each position.
    #[inline(always)]
    pub fn scatter<T: Pod, const N: usize>(&self, positions: Range<usize>, values: &[T; N]) {
        if self.dense && positions.len() == N {
            // SAFETY: in a dense view a position is an offset.
            return unsafe {
                self.first::<T>().add(positions.start).cast::<[T; N]>().write(*values)
            };
        }
        self.for_each_run(positions.clone(), |run, to| {
            let from = &values[run.start - positions.start..][..run.len()];
            // SAFETY: `for_each_run` stays inside the view.
            unsafe { copy_strided(to, self.step, from.as_ptr(), 1, from.len()) }
        });
    }

    /// Cuts `positions` at the ends of rows, and visits each part with its first element.
    #[inline(always)]
    fn for_each_run<T>(
        &self,
        positions: Range<usize>,
        mut visit: impl FnMut(Range<usize>, *mut T),
    ) {
        let mut start = positions.start;
        let (mut row, mut column) = self.row_len.div_rem(start as u64);
        while start < positions.end {
            let end = positions.end.min(start + (self.row_len.get() - column) as usize);
            let offset = self.rows.offsets(row)[0] as usize + column as usize * self.step;
            visit(start..end, self.first::<T>().wrapping_add(offset));
            (start, row, column) = (end, row + 1, 0);
        }
    }
}

/// # Safety
/// Each pointer is valid for `len` elements at its step, and the two do not overlap.
#[inline(always)]
unsafe fn copy_strided<T: Copy>(
    to: *mut T,
    to_step: usize,
    from: *const T,
    from_step: usize,
    len: usize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        match (to_step, from_step) {
            (1, 1) => ptr::copy_nonoverlapping(from, to, len),
            (1, 0) => {
                let value = *from;
                (0..len).for_each(|i| *to.add(i) = value);
            }
            _ => (0..len).for_each(|i| *to.add(i * to_step) = *from.add(i * from_step)),
        }
    }
}
