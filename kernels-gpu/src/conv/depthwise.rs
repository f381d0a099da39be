//! Long depthwise rows in one dimension.
//!
//! The [`direct`](super::direct) kernel loads each input once for every tap, and the L1 cache takes
//! about three clocks for such a load. Here a block widens its stretch of the row into shared memory
//! once, which serves a tap in one clock and needs no test for the padding.

use warpsmith_device::math::fma;
use warpsmith_device::{Float, Shared, bf16, f16, kernel, rolled, thread};

use super::direct::Axis;
use super::view::{Layer, Point};
use crate::gemm::ALL;
use crate::index::Divisor;

/// Threads in a block.
pub const THREADS: u32 = 128;
/// Outputs that a thread computes, in runs.
pub const THREAD_OUTPUTS: u32 = 32;

const RUN: usize = 16;
/// Loads that a thread has in flight: a whole window at stride 2, with its halo.
const BATCH: usize = 17;

/// The parameters of [`conv_depthwise`].
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Params<T> {
    /// The tensors. The input is not empty.
    pub layer: Layer<T>,
    /// The spatial axis.
    pub axis: Axis,
    /// Outputs in a row.
    pub width: u64,
    /// Threads that have outputs: a multiple of the phases, and the distance within their runs.
    pub team: u32,
    /// The distance between the inputs that one tap reads for a run.
    pub spacing: u32,
    /// Inputs that a block reads, each an f32 in shared memory.
    pub window: u32,
    /// A block's index has these digits, the lowest first: the stretch of the row, the output
    /// channel of the group, and the group. What is left is the image.
    pub digits: [Divisor; 3],
}

/// Each group has one input channel.
#[kernel(threads = THREADS, min_blocks = 5, tiers = [Sm75, Sm80], for T in [f32, f16, bf16])]
pub fn conv_depthwise<T: Float>(p: &Params<T>) {
    let (rest, stretch) = p.digits[0].div_rem(thread::block_idx_x());
    let (rest, output) = p.digits[1].div_rem(rest);
    let (image, group) = p.digits[2].div_rem(rest);
    let first_output = u64::from(stretch) * u64::from(THREAD_OUTPUTS * p.team);
    let first_input = p.axis.anchor(first_output).0 + p.axis.reach[0];
    stage(p, Point { image: image.into(), channel: group, y: 0, x: 0 }, first_input);
    thread::sync_threads();

    let (channel, mut x) =
        (group * p.digits[1].get() + output, first_output + u64::from(thread::thread_idx()));
    let first_tap = p.axis.first_tap(x);
    let window = Shared::<f32>::base();
    let mut inputs = window.add((first_tap.input - first_input) as u32);
    let weights = p.layer.weight.offset(group, output, 0, [0, 0]);
    for _ in rolled(0..THREAD_OUTPUTS / RUN as u32) {
        if thread::thread_idx() >= p.team || x >= p.width {
            return;
        }
        // With the spacings of strides 1 and 2 as constants, the loads need no address arithmetic.
        let tap = first_tap.index;
        let mut sums = match p.spacing {
            64 => convolve(p, weights, tap, inputs, 64),
            128 => convolve(p, weights, tap, inputs, 128),
            256 => convolve(p, weights, tap, inputs, 256),
            spacing => convolve(p, weights, tap, inputs, spacing),
        };
        // A non-finite weight spoils all its sums, also those where it met only the zeros of the
        // padding. Those are taken again without them.
        if !sums[0].is_finite() {
            core::hint::cold_path();
            let (inside, first) = (Inside::of(p, first_input), window.address());
            for i in rolled(0..RUN as u32) {
                let index = (inputs.address() - first) / 4 + i * p.spacing;
                let sum = sum_inside(p, weights, tap, index, inside);
                // Registers cannot be indexed, so the sums rotate into place.
                sums = core::array::from_fn(|i| if i + 1 < RUN { sums[i + 1] } else { sum });
            }
        }
        p.layer.output.write_in_row(
            Point { image: image.into(), channel, y: 0, x },
            p.team.into(),
            p.width,
            sums,
        );
        x += u64::from(RUN as u32 * p.team);
        inputs = inputs.add(RUN as u32 * p.spacing);
    }
}

/// The part of a block's window that lies inside the row.
#[derive(Clone, Copy)]
struct Inside {
    start: u32,
    len: u32,
}

impl Inside {
    /// Of the window that starts at input `first`.
    #[inline(always)]
    fn of<T>(p: &Params<T>, first: i64) -> Self {
        let clamp = |input: i64| (input - first).clamp(0, p.window.into()) as u32;
        Self { start: clamp(0), len: clamp(p.axis.inputs as i64) - clamp(0) }
    }

    #[inline(always)]
    fn has(self, index: u32) -> bool {
        index.wrapping_sub(self.start) < self.len
    }
}

/// The sums of a run from this `tap` on, of the filter at offset `weights`.
#[inline(always)]
fn convolve<T: Float>(
    p: &Params<T>,
    weights: u64,
    mut tap: u32,
    mut inputs: Shared<f32>,
    spacing: u32,
) -> [f32; RUN] {
    let mut sums = [0.0; RUN];
    while tap < p.axis.taps {
        let weight = weight(p, weights, tap);
        for i in 0..RUN {
            sums[i] = fma(weight, inputs.add(i as u32 * spacing).load(), sums[i]);
        }
        (inputs, tap) = (inputs.add(p.axis.input_step as u32), tap + p.axis.tap_step);
    }
    sums
}

/// One of the sums of [`convolve`], from the window's element `index` on, without the padding.
#[inline(always)]
fn sum_inside<T: Float>(
    p: &Params<T>,
    weights: u64,
    mut tap: u32,
    mut index: u32,
    inside: Inside,
) -> f32 {
    let mut sum = 0.0;
    while tap < p.axis.taps {
        if inside.has(index) {
            sum = fma(weight(p, weights, tap), Shared::<f32>::base().add(index).load(), sum);
        }
        (index, tap) = (index.wrapping_add_signed(p.axis.input_step), tap + p.axis.tap_step);
    }
    sum
}

#[inline(always)]
fn weight<T: Float>(p: &Params<T>, weights: u64, tap: u32) -> f32 {
    p.layer.weight.values.weights::<T, 1>(
        weights + u64::from(tap) * p.layer.weight.strides[4],
        0,
        ALL,
    )[0]
}

/// Fills the window with the inputs of `row` from `first` on; zeros outside it.
#[inline(always)]
fn stage<T: Float>(p: &Params<T>, row: Point, first: i64) {
    let inside = Inside::of(p, first);
    let (row, step) = (p.layer.x.at(row), p.layer.x.strides[3]);
    let mut index = thread::thread_idx();
    let mut from = row.add(((first + i64::from(index)) as u64).wrapping_mul(step));
    while index < p.window {
        let mut values = [0.0; BATCH];
        for i in 0..BATCH {
            // The padding is read elsewhere and then dropped, which takes no branch.
            let source = if inside.has(index + i as u32 * THREADS) { from } else { row };
            values[i] = source.load_readonly().to_f32();
            from = from.add(step.wrapping_mul(THREADS.into()));
        }
        p.layer.activate(&mut values);
        for i in 0..BATCH {
            if index < p.window {
                Shared::base().add(index).store(if inside.has(index) { values[i] } else { 0.0 });
            }
            index += THREADS;
        }
    }
}
