//! Which inputs an output meets, and what it makes of them. Places are found in whole numbers, so
//! none depends on a rounding.

use warpsmith_device::math::{fma, max_nan};

use crate::index::{Strided, WideDivisor};

/// What an output makes of its window.
#[repr(u64)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// The greatest input, or NaN if there is one.
    Max,
    /// The mean of the inputs.
    Mean,
    /// The same, with the padding counted as zeros.
    PaddedMean,
    /// The mean of the inputs that the output's share of the plane touches.
    AdaptiveMean,
    /// The input at its place.
    Nearest,
    /// The blend of the inputs around its place.
    Linear,
}

/// One axis of a plane. Output `o` has its place at input `(o * step - lead) / divisor`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// The inputs.
    pub len: i64,
    /// The elements between them.
    pub stride: i64,
    /// See the formula.
    pub step: i64,
    /// See the formula; of a pool, the padding.
    pub lead: i64,
    /// See the formula; of a pool, 1.
    pub divisor: WideDivisor,
    /// The distance from a pool's first tap to just past its last.
    pub reach: i64,
    /// The distance between its taps.
    pub dilation: WideDivisor,
}

/// The inputs of a window along one axis.
#[derive(Clone, Copy)]
struct Span {
    first: i64,
    end: i64,
    /// The number that a mean divides by.
    count: i64,
}

impl Axis {
    /// The input at or before an output's place, and how far past it the place is.
    #[inline(always)]
    fn place(&self, output: i64) -> (i64, f32) {
        let (input, rest) = self.divisor.div_rem((output * self.step - self.lead).max(0) as u64);
        (input as i64, rest as f32 / self.divisor.get() as f32)
    }

    #[inline(always)]
    fn span(&self, output: i64, method: Method) -> Span {
        if method == Method::AdaptiveMean {
            let first = self.place(output).0;
            let end = self.divisor.quotient(((output + 1) * self.step - 1) as u64) as i64 + 1;
            return Span { first, end, count: end - first };
        }
        let start = output * self.step - self.lead;
        let padded_end = (start + self.reach).min(self.len + self.lead);
        let skipped = self.dilation.quotient((-start).max(0) as u64 + self.dilation.get() - 1);
        let (first, end) =
            (start + (skipped * self.dilation.get()) as i64, padded_end.min(self.len));
        Span {
            first,
            end,
            count: if method == Method::Mean { end - first } else { padded_end - start },
        }
    }

    #[inline(always)]
    fn for_each(&self, Span { mut first, end, .. }: Span, mut visit: impl FnMut(i64)) {
        while first < end {
            visit(first * self.stride);
            first += self.dilation.get() as i64;
        }
    }

    /// The same by threes, whose loads are in flight together. The last is filled up with its first.
    #[inline(always)]
    fn for_each_three(&self, Span { mut first, end, .. }: Span, mut visit: impl FnMut([i64; 3])) {
        let step = (self.dilation.get() as i64).min(self.len);
        while first < end {
            let offset = |steps: i64| {
                (if steps * step < end - first { first + steps * step } else { first })
                    * self.stride
            };
            visit([offset(0), offset(1), offset(2)]);
            first += (end - first).min(3 * step);
        }
    }

    /// The blend of `value` at the offsets of two neighbours. One with no weight is not read.
    #[inline(always)]
    fn blend(&self, output: i64, value: impl Fn(i64) -> f32) -> f32 {
        let (input, weight) = self.place(output);
        let before = value(input * self.stride);
        if weight == 0.0 || input + 1 == self.len {
            return before;
        }
        mixed(before, value((input + 1) * self.stride), weight)
    }
}

/// The value that lies `weight` of the way between two.
#[inline(always)]
pub(super) fn mixed(before: f32, after: f32, weight: f32) -> f32 {
    fma(weight, after, (1.0 - weight) * before)
}

/// A pooling or an interpolation.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Resampling {
    /// For each output in the order of memory: the offset of its plane in the input, its row and
    /// its column.
    pub outputs: Strided<3>,
    /// The height and the width.
    pub axes: [Axis; 2],
    /// What an output is.
    pub method: Method,
}

impl Resampling {
    /// The output at `position`, from the input that `read` gives at each offset.
    #[inline(always)]
    pub fn output(&self, position: u64, read: impl Fn(u64) -> f32) -> f32 {
        let ([plane, row, column], [down, across]) = (self.outputs.offsets(position), &self.axes);
        let (row, column, read) = (row as i64, column as i64, |at: i64| read(plane + at as u64));
        match self.method {
            Method::Nearest => {
                read(down.place(row).0 * down.stride + across.place(column).0 * across.stride)
            }
            Method::Linear => down.blend(row, |y| across.blend(column, |x| read(y + x))),
            Method::Max | Method::Mean | Method::PaddedMean | Method::AdaptiveMean => {
                self.pooled([row, column], |at| [read(at)])[0]
            }
        }
    }

    /// A pool's output at a row and a column of `N` planes, whose inputs `read` gives at each offset.
    #[inline(always)]
    pub(super) fn pooled<const N: usize>(
        &self,
        [row, column]: [i64; 2],
        read: impl Fn(i64) -> [f32; N],
    ) -> [f32; N] {
        let spans = [self.axes[0].span(row, self.method), self.axes[1].span(column, self.method)];
        if self.method != Method::Max {
            return self.means(spans, read);
        }
        let mut peaks = [f32::NEG_INFINITY; N];
        self.axes[0].for_each(
            spans[0],
            #[inline(always)]
            |y| {
                self.axes[1].for_each_three(
                    spans[1],
                    #[inline(always)]
                    |[a, b, c]| {
                        for values in &[read(y + a), read(y + b), read(y + c)] {
                            (0..N).for_each(|i| peaks[i] = max_nan(peaks[i], values[i]));
                        }
                    },
                )
            },
        );
        peaks
    }

    #[inline(always)]
    fn means<const N: usize>(&self, spans: [Span; 2], read: impl Fn(i64) -> [f32; N]) -> [f32; N] {
        /// Terms that are scaled by this cannot overflow their sum.
        const SAFE_SCALE: f32 = 1.0 / (1u128 << 64) as f32;
        let (mut sums, mut lost, mut safe_sums) = ([0.0; N], [0.0; N], [0.0; N]);
        self.for_each(
            spans,
            #[inline(always)]
            |at| {
                let values = read(at);
                for i in 0..N {
                    let term = values[i] + lost[i];
                    let next = sums[i] + term;
                    (sums[i], lost[i]) = (next, term - (next - sums[i]));
                    safe_sums[i] = fma(values[i], SAFE_SCALE, safe_sums[i]);
                }
            },
        );
        let count = (spans[0].count * spans[1].count) as f32;
        for i in 0..N {
            let (sum, growth) =
                if sums[i].is_finite() { (sums[i], 1.0) } else { (safe_sums[i], 1.0 / SAFE_SCALE) };
            sums[i] = sum / count * growth;
        }
        sums
    }

    #[inline(always)]
    fn for_each(&self, spans: [Span; 2], mut visit: impl FnMut(i64)) {
        self.axes[0].for_each(
            spans[0],
            #[inline(always)]
            |y| {
                self.axes[1].for_each(
                    spans[1],
                    #[inline(always)]
                    |x| visit(y + x),
                )
            },
        );
    }
}
