//! Interpolation by threads that walk down the output, each with one vector of every row.
//!
//! A row here is what lies together in the output: a plane's, or with the channels last an image's. A
//! thread keeps what it has taken from the input's rows for as long as its outputs lie between them.

use bytemuck::Pod;
use warpsmith_device::{Float, Global, bf16, f16, kernel, rolled, thread};

use super::window::mixed;
use super::{Axis, THREADS};
use crate::index::Divisor;

/// An [`Axis`] whose numbers fit in 31 bits.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ShortAxis {
    last: u32,
    stride: u32,
    step: u32,
    lead: i32,
    divisor: Divisor,
    inverse: f32,
}

/// Where an output lies along one axis of the input.
#[derive(Clone, Copy, Default)]
struct Between {
    /// The offsets of its neighbours. They are the same if only the first counts.
    offsets: [u32; 2],
    weight: f32,
}

impl ShortAxis {
    /// `None` if the numbers of so many outputs are too large. `stride` times a length fits.
    pub fn new(axis: &Axis, outputs: usize) -> Option<Self> {
        let fits = |number: i64| i32::try_from(number).ok();
        fits((outputs as i64).checked_mul(axis.step)?.checked_add(axis.lead.abs())?)?;
        let divisor = fits(axis.divisor.get() as i64)? as u32;
        Some(ShortAxis {
            last: axis.len as u32 - 1,
            stride: axis.stride as u32,
            step: axis.step as u32,
            lead: axis.lead as i32,
            divisor: Divisor::new(divisor),
            inverse: 1.0 / divisor as f32,
        })
    }

    #[inline(always)]
    fn place(&self, output: u32) -> Between {
        let (input, rest) =
            self.divisor.div_rem(((output * self.step) as i32 - self.lead).max(0) as u32);
        let next = if rest == 0 || input == self.last { input } else { input + 1 };
        let weight = if next == input { 0.0 } else { rest as f32 * self.inverse };
        Between { offsets: [input * self.stride, next * self.stride], weight }
    }
}

/// The parameters of [`nearest`] and [`bilinear`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ResizeParams {
    /// The input. What one thread reads lies within 2^31 elements.
    pub x: Global<u8>,
    /// The output, which has no gaps. Its rows are whole vectors.
    pub y: Global<u8>,
    /// The height and the width.
    pub axes: [ShortAxis; 2],
    /// The elements between the input's images, and between its channels.
    pub strides: [u64; 2],
    /// The channels that are interleaved in a row.
    pub interleaved: Divisor,
    /// A thread's index has these digits, the lowest first: its vector of a row, its band of rows, and
    /// a channel that is not interleaved. What is left is the image.
    pub digits: [Divisor; 3],
    /// The rows of a band.
    pub band: u32,
    /// Those of a plane.
    pub height: u32,
    /// The threads with work.
    pub threads: u32,
}

/// One thread's part.
struct Walk<T, const N: usize> {
    x: Global<T>,
    y: Global<[T; N]>,
    columns: [Between; N],
    first_row: u32,
}

impl<T: Pod, const N: usize> Walk<T, N> {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn of_thread(p: &ResizeParams) -> Option<Self> {
        if thread::index_1d() >= p.threads.into() {
            return None;
        }
        let (rest, vector) = p.digits[0].div_rem(thread::index_1d() as u32);
        let (plane, band) = p.digits[1].div_rem(rest);
        let ((image, channel), first_row) = (p.digits[2].div_rem(plane), band * p.band);
        let mut columns = [Between::default(); N];
        for i in 0..N {
            let (column, channel) = p.interleaved.div_rem(vector * N as u32 + i as u32);
            let (Between { offsets: [a, b], weight }, past) =
                (p.axes[1].place(column), channel * p.strides[1] as u32);
            columns[i] = Between { offsets: [a + past, b + past], weight };
        }
        let rows_before = u64::from(plane) * u64::from(p.height) + u64::from(first_row);
        Some(Walk {
            x: p.x.cast().add(u64::from(image) * p.strides[0] + u64::from(channel) * p.strides[1]),
            y: p.y.cast().add(rows_before * u64::from(p.digits[0].get())).add(vector),
            columns,
            first_row,
        })
    }

    /// Writes what `make` gives for the place of each row.
    #[inline(always)]
    fn write_rows(&self, p: &ResizeParams, mut make: impl FnMut(Between) -> [T; N]) {
        let mut y = self.y;
        for row in rolled(self.first_row..p.height.min(self.first_row + p.band)) {
            y.store(make(p.axes[0].place(row)));
            y = y.add(p.digits[0].get());
        }
    }

    /// In the input's row at this offset, each column's first or second neighbour.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn neighbours(&self, row: u32, side: usize) -> [T; N] {
        let mut values = [T::zeroed(); N];
        (0..N).for_each(|i| {
            values[i] = self.x.add(row + self.columns[i].offsets[side]).load_readonly()
        });
        values
    }
}

/// Stands for a row that has not been read.
const NO_ROW: u32 = u32::MAX;

/// Copies `N` words at a time.
#[kernel(threads = THREADS, tiers = [Sm75], for (W, N) in [(u16, 8), (u32, 4)])]
pub fn nearest<W: Pod, const N: usize>(p: &ResizeParams) {
    let Some(walk) = Walk::<W, N>::of_thread(p) else { return };
    let (mut held_row, mut held) = (NO_ROW, [W::zeroed(); N]);
    walk.write_rows(
        p,
        #[inline(always)]
        |Between { offsets: [row, _], .. }| {
            if row != held_row {
                (held_row, held) = (row, walk.neighbours(row, 0));
            }
            held
        },
    );
}

/// Blends along the input's rows, and then between two of them.
#[kernel(threads = THREADS, tiers = [Sm75, Sm80], for (T, N) in [(f32, 4), (f16, 8), (bf16, 8)])]
pub fn bilinear<T: Float, const N: usize>(p: &ResizeParams) {
    let Some(walk) = Walk::<T, N>::of_thread(p) else { return };
    let (mut held_rows, mut held) = ([NO_ROW; 2], [[0.0; N]; 2]);
    walk.write_rows(
        p,
        #[inline(always)]
        |Between { offsets: rows, weight }| {
            if rows[0] != held_rows[0] {
                held[0] =
                    if rows[0] == held_rows[1] { held[1] } else { blended_row(&walk, rows[0]) };
                held_rows[0] = rows[0];
            }
            if weight == 0.0 {
                return T::narrow(held[0]);
            }
            if rows[1] != held_rows[1] {
                (held_rows[1], held[1]) = (rows[1], blended_row(&walk, rows[1]));
            }
            let mut values = held[0];
            (0..N).for_each(|i| values[i] = mixed(held[0][i], held[1][i], weight));
            T::narrow(values)
        },
    );
}

#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn blended_row<T: Float, const N: usize>(walk: &Walk<T, N>, row: u32) -> [f32; N] {
    let (before, after, mut values) = (walk.neighbours(row, 0), walk.neighbours(row, 1), [0.0; N]);
    for i in 0..N {
        let (before, weight) = (before[i].to_f32(), walk.columns[i].weight);
        values[i] = if weight == 0.0 { before } else { mixed(before, after[i].to_f32(), weight) };
    }
    values
}
