//! The pools that halve a plane's width, which are most of those in models.

use warpsmith_device::math::{fma, max_nan};
use warpsmith_device::{Float, Global, bf16, f16, kernel, thread};

use super::{Method, THREADS};
use crate::index::Divisor;

/// The most rows of a window.
pub const HALVED_ROWS: usize = 3;

/// The parameters of [`halve`]. The input's rows are whole aligned vectors, and the output has no gaps.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct HalveParams {
    /// The input.
    pub x: Global<u8>,
    /// The output.
    pub y: Global<u8>,
    /// The elements between the input's planes.
    pub plane_stride: u64,
    /// Those between its rows.
    pub row_stride: u64,
    /// Any pool but the adaptive.
    pub method: Method,
    /// The vectors of an input row, and the rows of the output.
    pub digits: [Divisor; 2],
    /// The rows of the input.
    pub height: i32,
    /// Those of a window.
    pub rows: i32,
    /// Those between windows.
    pub step: i32,
    /// The padding above, and on the left. A window has two columns, and as many as that before them.
    pub padding: [i32; 2],
    /// The threads of all planes.
    pub threads: u32,
}

/// A thread's windows.
struct Patch<T, const N: usize> {
    rows: [[T; N]; HALVED_ROWS],
    /// The column before those.
    left: [T; HALVED_ROWS],
    overlaps: bool,
}

/// A thread makes `HALF` neighbouring outputs from a vector of `N` in each row.
#[kernel(threads = THREADS, min_blocks = 4, tiers = [Sm75], for (T, N, HALF) in [(f32, 4, 2), (f16, 8, 4), (bf16, 8, 4)])]
pub fn halve<T: Float, const N: usize, const HALF: usize>(p: &HalveParams) {
    let number = thread::block_idx_x() * THREADS + thread::thread_idx();
    if number >= p.threads {
        return;
    }
    let (line, vector) = p.digits[0].div_rem(number);
    let (plane, row) = p.digits[1].div_rem(line);
    let (top, overlaps) = (row as i32 * p.step - p.padding[0], p.padding[1] == 1);
    let (first, end) = (top.max(0), (top + p.rows).min(p.height));

    let x = p.x.cast::<T>().add(u64::from(plane) * p.plane_stride + u64::from(vector) * N as u64);
    let absent = T::from_f32(if p.method == Method::Max { f32::NEG_INFINITY } else { 0.0 });
    let mut patch =
        Patch { rows: [[absent; N]; HALVED_ROWS], left: [absent; HALVED_ROWS], overlaps };
    for i in 0..HALVED_ROWS {
        let (row, exists) =
            (x.add((first as u64 + i as u64) * p.row_stride), first + (i as i32) < end);
        if exists {
            patch.rows[i] = row.cast().load_readonly();
        }
        if exists & overlaps & (vector > 0) {
            patch.left[i] = row.stepped((size_of::<T>() as u64).wrapping_neg()).load_readonly();
        }
    }

    let results = if p.method == Method::Max {
        patch.reduce::<HALF>(f32::NEG_INFINITY, max_nan, max_nan)
    } else {
        let counts_padding = p.method == Method::PaddedMean;
        let rows =
            if counts_padding { p.rows.min(p.height + p.padding[0] - top) } else { end - first };
        let first_columns = if counts_padding | (vector > 0) { 2 + p.padding[1] } else { 2 };
        patch.means([rows * first_columns, rows * (2 + p.padding[1])])
    };
    p.y.cast().add(number).store(T::narrow(results));
}

impl<T: Float, const N: usize> Patch<T, N> {
    /// Down the columns, then across each window.
    #[inline(always)]
    fn reduce<const HALF: usize>(
        &self,
        identity: f32,
        absorb: impl Fn(f32, f32) -> f32,
        combine: impl Fn(f32, f32) -> f32,
    ) -> [f32; HALF] {
        let (mut columns, mut left, mut results) = ([identity; N], identity, [identity; HALF]);
        for row in 0..HALVED_ROWS {
            let values = T::widen(self.rows[row]);
            (0..N).for_each(|i| columns[i] = absorb(columns[i], values[i]));
            left = absorb(left, self.left[row].to_f32());
        }
        for i in 0..HALF {
            results[i] = combine(combine(columns[2 * i], columns[2 * i + 1]), left);
            left = if self.overlaps { columns[2 * i + 1] } else { identity };
        }
        results
    }

    /// The first window's mean is over the first of `counts`, and the others' over the second.
    #[inline(always)]
    fn means<const HALF: usize>(&self, counts: [i32; 2]) -> [f32; HALF] {
        /// A window's terms, scaled by this, cannot overflow their sum.
        const SAFE_SCALE: f32 = 1.0 / 16.0;
        let mut scale = 1.0;
        let mut means = [f32::NAN; HALF];
        loop {
            let sums = self.reduce::<HALF>(0.0, |sum, x| fma(x, scale, sum), |a, b| a + b);
            for i in 0..HALF {
                if !means[i].is_finite() {
                    means[i] = sums[i] / (counts[i.min(1)] as f32 * scale);
                }
            }
            if (scale == SAFE_SCALE) | means.iter().all(|mean| mean.is_finite()) {
                return means;
            }
            scale = SAFE_SCALE;
        }
    }
}
