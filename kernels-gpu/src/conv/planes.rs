//! Forward depthwise layers in two dimensions.
//!
//! A thread computes a run of outputs down one column, so an input that it has loaded serves all the
//! taps of a column of the filter. Its neighbours take the next columns, or with the channels last the
//! next channels, so loads and stores coalesce in either layout.

use warpsmith_device::math::fma;
use warpsmith_device::{Float, Global, bf16, f16, kernel, rolled, thread};
use warpsmith_tile::from_word;

use super::digits;
use super::view::{Layer, Point, Weight};
use crate::gemm::Spaced;
use crate::index::Divisor;

/// Threads in a block.
pub const THREADS: u32 = 128;

/// The parameters of [`conv_planes`]. Pairs are `[height, width]`, and every coordinate is below 2^30.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Params<T> {
    /// The tensors.
    pub layer: Layer<T>,
    /// The shape of the work.
    pub shape: Shape,
}

/// What [`Params`] knows of sizes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Shape {
    /// The sizes of the input.
    pub inputs: [u32; 2],
    /// Those of the filter.
    pub taps: [u32; 2],
    /// The padding before each axis.
    pub padding: [u32; 2],
    /// The stride along the width.
    pub stride: u32,
    /// The dilation along the width.
    pub dilation: u32,
    /// The rows of the output.
    pub height: u32,
    /// The output channels of a group.
    pub outputs: Divisor,
    /// A thread's index has these digits, the lowest first: the channel if it is last, the column, the
    /// run, and the channel if it is first. What is left is the image.
    pub digits: [Divisor; 4],
    /// Threads with work to do.
    pub threads: u32,
}

/// For a `STRIDE` and no dilation along the height. It takes `TAPS` rows of the filter at a time, for
/// which a `RUN` reads a `WINDOW` of inputs.
#[kernel(
    threads = THREADS, min_blocks = 5, tiers = [Sm75],
    for T in [f32, f16, bf16], for (TAPS, STRIDE, RUN, WINDOW) in [(3, 1, 16, 18), (7, 1, 16, 22), (3, 2, 8, 17)]
)]
pub fn conv_planes<
    T: Float,
    const TAPS: usize,
    const STRIDE: usize,
    const RUN: usize,
    const WINDOW: usize,
>(
    p: &Params<T>,
) {
    const { assert!(WINDOW == (RUN - 1) * STRIDE + TAPS) };
    if thread::index_1d() >= p.shape.threads.into() {
        return;
    }
    let ([channel_if_last, x, run, channel_if_first], image) =
        digits(&p.shape.digits, thread::index_1d() as u32);
    let (channel, y) = (channel_if_last + channel_if_first, run * RUN as u32);
    let (group, output) = p.shape.outputs.div_rem(channel);
    let task = Task {
        p,
        plane: p.layer.x.at(Point { image: image.into(), channel: group, y: 0, x: 0 }),
        weights: p.layer.weight.offset(group, output, 0, [0, 0]),
        corner: [
            (y * STRIDE as u32).wrapping_sub(p.shape.padding[0]),
            (x * p.shape.stride).wrapping_sub(p.shape.padding[1]),
        ],
    };

    let mut sums = task.sums::<TAPS, STRIDE, RUN, WINDOW>();
    // A non-finite weight spoils all the sums, also those where it met only the zeros of the padding.
    // They are taken again without them.
    if !sums[0].is_finite() {
        core::hint::cold_path();
        for i in rolled(0..RUN as u32) {
            let sum = task.sum_inside(i * STRIDE as u32);
            // Registers cannot be indexed, so the sums rotate into place.
            sums = core::array::from_fn(|i| if i + 1 < RUN { sums[i + 1] } else { sum });
        }
    }
    let first = Point { image: image.into(), channel, y: y.into(), x: x.into() };
    p.layer.output.write_in_column(first, (p.shape.height - y).min(RUN as u32), sums);
}

/// One thread's run of outputs.
struct Task<'a, T> {
    p: &'a Params<T>,
    plane: Global<T>,
    /// The offset of its filter.
    weights: u64,
    /// The input that the first output's first tap reads. One in the padding may have wrapped around.
    corner: [u32; 2],
}

impl<T: Float> Task<'_, T> {
    #[inline(always)]
    fn sums<const TAPS: usize, const STRIDE: usize, const RUN: usize, const WINDOW: usize>(
        &self,
    ) -> [f32; RUN] {
        let mut sums = [0.0; RUN];
        self.for_each_column(
            TAPS as u32,
            #[inline(always)]
            |taps, column| {
                let (count, inputs) =
                    (self.p.shape.taps[0] - taps[0], self.inputs::<WINDOW>([taps[0], column]));
                let weights = self.weights::<TAPS>(taps, count);
                for tap in 0..TAPS {
                    if (tap as u32) < count {
                        (0..RUN).for_each(|i| {
                            sums[i] = fma(weights[tap], inputs[i * STRIDE + tap], sums[i])
                        });
                    }
                }
            },
        );
        sums
    }

    /// The sum whose first tap reads so many rows further `down`, without the padding.
    #[inline(always)]
    fn sum_inside(&self, down: u32) -> f32 {
        let mut sum = 0.0;
        self.for_each_column(
            1,
            #[inline(always)]
            |taps, column| {
                if self.corner[0].wrapping_add(down + taps[0]) < self.p.shape.inputs[0] {
                    sum = fma(
                        self.weights::<1>(taps, 1)[0],
                        self.inputs::<1>([down + taps[0], column])[0],
                        sum,
                    );
                }
            },
        );
        sum
    }

    /// Visits the filter's columns in pieces of so many `rows`, unless they meet the padding. Each has
    /// its first tap, and the input's column.
    #[inline(always)]
    fn for_each_column(&self, rows: u32, mut visit: impl FnMut([u32; 2], u32)) {
        let shape = &self.p.shape;
        for piece in rolled(0..shape.taps[0].div_ceil(rows)) {
            for tap in rolled(0..shape.taps[1]) {
                let column = self.corner[1].wrapping_add(tap * shape.dilation);
                if column < shape.inputs[1] {
                    visit([piece * rows, tap], column);
                }
            }
        }
    }

    /// `count` weights of a column from a tap down, and then zeros.
    #[inline(always)]
    fn weights<const N: usize>(&self, [row, column]: [u32; 2], count: u32) -> [f32; N] {
        let Weight { values, strides: [.., by_y, by_x] } = self.p.layer.weight;
        values.weights::<T, N>(
            self.weights + u64::from(row) * by_y + u64::from(column) * by_x,
            by_y,
            count,
        )
    }

    /// A column's inputs from so many rows below the corner on, with zeros in the padding.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn inputs<const N: usize>(&self, [down, column]: [u32; 2]) -> [f32; N] {
        let ([.., by_y, by_x], top) = (self.p.layer.x.strides, self.corner[0].wrapping_add(down));
        let first =
            self.plane.add(u64::from(column) * by_x).add((top as i32 as u64).wrapping_mul(by_y));
        let (mut rows, mut values) = (Spaced::new(first, by_y), [0.0; N]);
        for i in 0..N {
            let is_inside = top.wrapping_add(i as u32) < self.p.shape.inputs[0];
            values[i] = from_word::<T>(rows.advance().load_word_if(is_inside)).to_f32();
        }
        self.p.layer.activate(&mut values);
        values
    }
}
